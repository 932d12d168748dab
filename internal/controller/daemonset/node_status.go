package daemonset

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// nodeStatus is the result of evaluating one node for one DaemonSet: the writes that the node needs, and what it
// contributes to the totals.
type nodeStatus struct {
	// action says when the writes below may be made.
	action action
	// create is true if the node needs a new pod regardless of the update budget.
	create bool
	// remove lists the pods to delete. It is empty for an update with maxSurge, which starts by creating a pod.
	remove []*cluster.Pod
	// release lists the pods that the DaemonSet's selector does not match.
	release []*cluster.Pod

	// left is why the rollout goes on without the node, or "" if it does not. See left_nodes.go.
	left rollout.LeftReason
	// mayBeHarmed is true if the node is down, and the release may be the cause.
	mayBeHarmed bool
	// dependsOnRoom is true if the status can change with the other pods on the node.
	dependsOnRoom bool

	counts counts
	// recheckAt is when the status will change without any watch event, because minReadySeconds or a backoff
	// ends. It is zero if there is no such time.
	recheckAt time.Time
}

// action groups nodes by the limit that applies to their writes.
type action uint8

const (
	noAction action = iota
	// syncPods creates a missing pod, or deletes or releases unwanted ones. The update budget does not limit it.
	syncPods
	// updatePod replaces an available old pod, when maxUnavailable or maxSurge allows.
	updatePod
	// updateSupersededCanary is updatePod for a canary of an earlier release. These nodes get the budget first.
	updateSupersededCanary
	// updateOnNotReadyNode is updatePod for a node that was NotReady before the rollout. These nodes get the budget
	// last, because their pods may never stop or start.
	updateOnNotReadyNode
	// deleteMisscheduled deletes an available old pod from a node that cannot get a surge pod, because of a
	// NoSchedule taint. It waits until more nodes than desired have an available pod.
	deleteMisscheduled

	actionCount
)

// counts holds the numbers for one node, or their sum over all nodes.
type counts struct {
	// These count nodes for the status fields desiredNumberScheduled, currentNumberScheduled, numberMisscheduled,
	// numberReady, numberAvailable and updatedNumberScheduled.
	desired, current, misscheduled, ready, available, updated int32
	// budgetUsed counts the nodes that use up maxUnavailable because they have no available pod, or that use up
	// maxSurge because they have two pods.
	budgetUsed int32
	// withAvailablePod counts the nodes that have an available pod, even a misscheduled one. It is maintained only
	// with maxSurge.
	withAvailablePod int32

	// These count the nodes that are eligible for each template, whichever template they are meant to run.
	eligibleForLatest, eligibleForStable int32
	// canaries counts the nodes that are meant to run the latest template and are eligible for it.
	canaries int32
	// These count the active pods on eligible nodes by revision. Superseded pods are neither latest nor stable.
	latest, latestAvailable, stable, superseded int32
	// latestUnschedulable counts the latest pods among those for which their node has no room.
	latestUnschedulable int32
	// latestMissing counts the nodes that wait for a latest pod to be created, with no other revision's pod in its way.
	latestMissing int32
	// stableUnplaced counts the nodes whose stable pod is missing or unschedulable.
	stableUnplaced int32

	// updatable counts the nodes of eligibleForLatest that are neither down nor full, or that the release is blamed for.
	updatable int32
	// notReadyBefore counts the nodes of eligibleForLatest that have reported NotReady since before the release.
	notReadyBefore int32
	// notReadyBudgetUsed is budgetUsed for the NotReady nodes that the release is not blamed for. It limits only
	// updateOnNotReadyNode.
	notReadyBudgetUsed int32
	// left counts the desired nodes that are left out, and leftUnavailable those of them without an available pod.
	// leftFull counts the nodes that are left out for lack of room.
	left, leftUnavailable, leftFull int32
	// newStableUnscheduled counts the unschedulable stable pods that were created during the release. Each may have
	// replaced a superseded canary, so they use up the budget for as long as there are more of those to replace.
	newStableUnscheduled int32
}

// add adds the other counts if sign is 1, and subtracts them if it is -1.
func (c *counts) add(other counts, sign int32) {
	c.desired += sign * other.desired
	c.current += sign * other.current
	c.misscheduled += sign * other.misscheduled
	c.ready += sign * other.ready
	c.available += sign * other.available
	c.updated += sign * other.updated
	c.budgetUsed += sign * other.budgetUsed
	c.withAvailablePod += sign * other.withAvailablePod
	c.eligibleForLatest += sign * other.eligibleForLatest
	c.eligibleForStable += sign * other.eligibleForStable
	c.canaries += sign * other.canaries
	c.latest += sign * other.latest
	c.latestAvailable += sign * other.latestAvailable
	c.stable += sign * other.stable
	c.superseded += sign * other.superseded
	c.latestUnschedulable += sign * other.latestUnschedulable
	c.latestMissing += sign * other.latestMissing
	c.stableUnplaced += sign * other.stableUnplaced
	c.updatable += sign * other.updatable
	c.notReadyBefore += sign * other.notReadyBefore
	c.notReadyBudgetUsed += sign * other.notReadyBudgetUsed
	c.left += sign * other.left
	c.leftUnavailable += sign * other.leftUnavailable
	c.leftFull += sign * other.leftFull
	c.newStableUnscheduled += sign * other.newStableUnscheduled
}

// nodeEvaluation holds the state of one call of evaluateNode.
type nodeEvaluation struct {
	// nodeStatus is the result so far.
	nodeStatus

	set *daemonSet
	// wanted is the template that the node is meant to run, and eligibility is the node's eligibility for it.
	wanted       *template
	eligibility  eligibility
	availability workload.Availability
	// inBackoff is true if the node keeps a failed pod because its backoff has not ended.
	inBackoff bool
}

// evaluateNode returns the status of a node that is meant to run the wanted template. The node is nil if it does
// not exist. The result depends on no other node, which is what allows it to be cached.
func (s *daemonSet) evaluateNode(
	node *corev1.Node, wanted *template, ownedPods []*cluster.Pod, backoffUntil, now time.Time,
) nodeStatus {
	e := nodeEvaluation{
		set:          s,
		wanted:       wanted,
		eligibility:  wanted.eligibilityOf(node),
		availability: *workload.NewAvailability(s.Spec.MinReadySeconds, now),
	}
	var pods []*cluster.Pod
	for _, pod := range ownedPods {
		// A finished pod that has been deleted is ignored, although a finalizer may keep it in the API.
		if !s.selector.Matches(labels.Set(pod.GetLabels())) {
			e.release = append(e.release, pod)
		} else if !pod.Finished() || pod.Deletion == nil {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, boundThenOldest)

	if wanted.deleted && e.eligibility == ineligible {
		// The eligibility is only a guess, so it removes no pod.
		e.eligibility = keepsExistingPod
	}
	e.countNode(node, pods)
	e.countUnplaced(pods)
	active := e.removeUnwantedPods(pods, backoffUntil, now)
	if e.eligibility.allowsExistingPod() {
		if s.surges {
			e.evaluateWithSurge(active)
		} else {
			e.evaluateWithoutSurge(active, len(pods) > 0)
		}
	}
	if wanted.deleted && !slices.ContainsFunc(active, wanted.matchesPod) {
		e.keepActivePods()
	}
	e.action = e.finalAction()
	e.recheckAt = effect.Earliest(e.recheckAt, e.availability.Next)
	return e.nodeStatus
}

// boundThenOldest orders the pods of one node. The first pod represents the node in the DaemonSet's status, and
// duplicates after it are deleted.
func boundThenOldest(a, b *cluster.Pod) int {
	unboundLast := cmp.Compare(workload.CountIf(a.NodeName == ""), workload.CountIf(b.NodeName == ""))
	return cmp.Or(unboundLast, cluster.ByAge(a, b))
}

// countNode fills in the counts that do not depend on the update strategy.
func (e *nodeEvaluation) countNode(node *corev1.Node, pods []*cluster.Pod) {
	c := &e.counts
	c.eligibleForLatest = workload.CountIf(e.set.latest.eligibilityOf(node) == eligible)
	c.eligibleForStable = workload.CountIf(e.set.stable.eligibilityOf(node) == eligible)
	if e.eligibility != eligible {
		c.misscheduled = workload.CountIf(e.eligibility != nodeMissing && len(pods) > 0)
		return
	}
	c.desired = 1
	c.canaries = workload.CountIf(e.wanted == e.set.latest)
	if len(pods) == 0 {
		return
	}
	c.current = 1
	c.ready = workload.CountIf(pods[0].Ready)
	c.available = workload.CountIf(e.availability.IsAvailable(pods[0]))
	c.updated = workload.CountIf(e.set.latest.matchesPod(pods[0]))
	for _, pod := range pods {
		if !pod.Active() {
			continue
		}
		switch {
		case e.set.latest.matchesPod(pod):
			c.latest++
			c.latestAvailable += workload.CountIf(e.availability.IsAvailable(pod))
		case e.set.stable.matchesPod(pod):
			c.stable++
		default:
			c.superseded++
		}
	}
}

// countUnplaced fills in the counts from which a rollout learns whose pods it is waiting for.
func (e *nodeEvaluation) countUnplaced(pods []*cluster.Pod) {
	if e.eligibility != eligible {
		return
	}
	c := &e.counts
	missing := !slices.ContainsFunc(pods, func(pod *cluster.Pod) bool { return pod.Active() || !e.wanted.matchesPod(pod) })
	c.latestMissing = workload.CountIf(missing && e.wanted == e.set.latest)
	c.stableUnplaced = workload.CountIf(missing && e.wanted == e.set.stable)
	for _, pod := range pods {
		switch {
		case !rollout.IsUnschedulable(pod):
		case e.set.latest.matchesPod(pod):
			c.latestUnschedulable++
		case e.set.stable.matchesPod(pod):
			c.stableUnplaced = 1
		}
	}
}

// keepActivePods undoes the update of a node whose wanted pod cannot be created.
func (e *nodeEvaluation) keepActivePods() {
	e.action = noAction
	e.create = false
	e.remove = slices.DeleteFunc(slices.Clone(e.remove), (*cluster.Pod).Active)
}

// removeUnwantedPods adds to remove the pods that have finished or may not stay on the node. It returns the active
// pods that may stay, in their given order.
func (e *nodeEvaluation) removeUnwantedPods(pods []*cluster.Pod, backoffUntil, now time.Time) (active []*cluster.Pod) {
	mayStay := e.eligibility.allowsExistingPod()
	for _, pod := range pods {
		switch {
		case pod.Deletion != nil:
			// The pod is already terminating.
		case e.eligibility == nodeMissing && pod.NodeName != "":
			// The pod garbage collector deletes pods that are bound to a deleted node.
		case mayStay && pod.Phase == corev1.PodFailed && now.Before(backoffUntil):
			e.inBackoff = true
			e.recheckAt = backoffUntil
		case !mayStay || pod.Finished():
			e.remove = append(e.remove, pod)
		default:
			active = append(active, pod)
		}
	}
	return active
}

// needsCleanup reports whether any pod is to be deleted or released so far. An update waits until that is done.
func (e *nodeEvaluation) needsCleanup() bool { return len(e.remove) > 0 || len(e.release) > 0 }

// finalAction returns the action for the node's writes, given the one that the update strategy has set, if any.
func (e *nodeEvaluation) finalAction() action {
	switch {
	case len(e.release) > 0:
		return syncPods
	case e.action == noAction && (e.create || len(e.remove) > 0):
		return syncPods
	case e.action == updatePod && e.set.stable != nil && e.counts.superseded > 0:
		return updateSupersededCanary
	}
	return e.action
}
