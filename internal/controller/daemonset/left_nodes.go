package daemonset

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// This file decides which nodes a rollout goes on without. Under stock, a node that is down or full uses up
// maxUnavailable for ever. Here such a node is left out, but only if its pods prove that the release did not cause its
// state. Every other unavailable node counts, so a bad release still stops at maxUnavailable.

// evidenceMargin is how long a pod must have been unready before its deletion, for the deletion not to be the cause.
// It allows for timestamps in whole seconds, and for the clocks of kubelets.
const evidenceMargin = 10 * time.Second

// release is what the rules need to know of a rollout, besides its goal. The zero value leaves no node out.
type release struct {
	// began is when the newest of the revisions was created. The latest template's rollout began no earlier.
	began time.Time
	// toStable is set if the pods are moving to the stable revision, or are there.
	toStable bool
	// revisions counts the revisions, because the deletion of one changes what is known of its pods.
	revisions int
}

func (r release) leavesNodes() bool { return !r.began.IsZero() }

// releaseOf returns the zero release for a DaemonSet that has no rollout, or whose user replaces the pods.
func releaseOf(set *daemonSet, revisions history.History, steps *rollout.Rollout) release {
	if steps == nil || set.rollingUpdate == nil {
		return release{}
	}
	r := release{toStable: steps.Aborted || steps.Stable == revisions.Latest.Name, revisions: len(revisions.All)}
	for _, revision := range revisions.All {
		r.began = effect.Latest(r.began, revision.CreationTimestamp.UTC())
	}
	return r
}

// setRelease stores the release, and invalidates every node if it has changed.
func (nc *nodeStatusCache) setRelease(revisions history.History, steps *rollout.Rollout) {
	nc.room.revisions = revisions
	if current := releaseOf(nc.set, revisions, steps); current != nc.release {
		nc.release = current
		nc.invalidateAll()
	}
}

// incoming returns the template that pods are moving to.
func (nc *nodeStatusCache) incoming() *template {
	if nc.goal.Aborted {
		return nc.set.stable
	}
	return nc.set.latest
}

// createdByRelease reports whether the present rollout, or its abort, created the pod.
func (nc *nodeStatusCache) createdByRelease(pod *cluster.Pod) bool {
	return nc.incoming().matchesPod(pod) && !pod.Created.Time().Before(nc.release.began)
}

// mayHaveHarmedNode reports whether the release created the pod, or deleted it while it was ready. Stopping a pod can
// take its node down too, as with a network plugin. A return to the stable revision is not blamed for that, because the
// pod that it stops is the likelier cause.
func (nc *nodeStatusCache) mayHaveHarmedNode(pod *cluster.Pod) bool {
	if nc.createdByRelease(pod) {
		return true
	}
	if pod.Deletion == nil || nc.release.toStable {
		return false
	}
	deletedAt := pod.Deletion.Deadline.Add(-pod.Deletion.Grace)
	wasUnready := !pod.Ready && !pod.ReadyChanged.Time().Add(evidenceMargin).After(deletedAt)
	return !wasUnready && !deletedAt.Before(nc.release.began)
}

// leaveOut changes the status of a node that is down or full, if the rollout can go on without it.
func (nc *nodeStatusCache) leaveOut(status *nodeStatus, entry *nodeEntry, node *corev1.Node, now time.Time) {
	status.counts.updatable = status.counts.eligibleForLatest
	wanted := nc.templateFor(entry)
	irrelevant := status.counts.eligibleForLatest == 0 && !wanted.eligibilityOf(node).allowsExistingPod()
	if !nc.release.leavesNodes() || irrelevant {
		return
	}
	ready := cluster.NodeCondition(node, corev1.NodeReady)
	if ready != nil && ready.Status != corev1.ConditionTrue {
		nc.leaveOutIfDown(status, entry, ready, now)
	} else if len(entry.pods) <= 1 && status.counts.eligibleForLatest > 0 {
		nc.leaveOutIfFull(status, entry, node, now)
	}
	if status.left != "" && status.counts.desired == 0 && len(entry.pods) == 0 {
		// The node is no candidate for a canary, and otherwise has nothing to do with this DaemonSet.
		status.left = ""
	}
}

func (nc *nodeStatusCache) leaveOutIfDown(status *nodeStatus, entry *nodeEntry, ready *corev1.NodeCondition, now time.Time) {
	downSince := ready.LastTransitionTime.Time
	wasDownBefore := downSince.Before(nc.release.began)
	// A node without any pod may be between its old pod and its new one.
	untouched := len(entry.pods) > 0 && !slices.ContainsFunc(entry.pods, nc.mayHaveHarmedNode)
	if !wasDownBefore && !untouched {
		if len(entry.pods) > 0 {
			// With maxSurge, a node that has only its new pod would otherwise count as done.
			status.counts.budgetUsed = 1
			status.mayBeHarmed = true
		}
		return
	}
	if ready.Status == corev1.ConditionUnknown {
		// No kubelet would stop the pod or start another, so it is replaced when the node is back.
		nc.keepOnlyPod(status, entry)
		status.counts.budgetUsed = 0
		status.markLeft(rollout.NodeUnreachable)
		return
	}
	nc.leaveOutNotReady(status, entry, wasDownBefore, now)
}

// leaveOutNotReady takes a node whose kubelet is alive. The release may be what mends it, so its pod is still replaced.
func (nc *nodeStatusCache) leaveOutNotReady(status *nodeStatus, entry *nodeEntry, wasDownBefore bool, now time.Time) {
	if !wasDownBefore {
		// The pod stays until its deletion can later be told from one that took the node down.
		pod := entry.pods[0]
		replaceAt := pod.ReadyChanged.Time().Add(evidenceMargin)
		if pod.Ready || now.Before(replaceAt) {
			nc.keepOnlyPod(status, entry)
		}
		if now.Before(replaceAt) {
			status.recheckAt = effect.Earliest(status.recheckAt, replaceAt)
		}
	}
	if status.action == updatePod || status.action == updateSupersededCanary {
		status.action = updateOnNotReadyNode
	}
	c := &status.counts
	c.notReadyBudgetUsed = c.budgetUsed
	c.budgetUsed = 0
	c.notReadyBefore = workload.CountIf(wasDownBefore && c.eligibleForLatest > 0)
	c.updatable = 0
	if c.notReadyBefore == 0 || nc.goal.UpdateAll || !nc.isCanary(entry.node) {
		status.markLeft(rollout.NodeNotReady)
	}
}

// leaveOutIfFull takes a node that is up, and has at most one pod.
func (nc *nodeStatusCache) leaveOutIfFull(status *nodeStatus, entry *nodeEntry, node *corev1.Node, now time.Time) {
	latest, wanted := nc.set.latest, nc.templateFor(entry)
	var pod *cluster.Pod
	if len(entry.pods) > 0 {
		pod = entry.pods[0]
	}
	switch {
	case pod == nil || !pod.Active():
		// The node gets the wanted pod in any case. If that is a stable one, the node must not become a canary meanwhile.
		status.dependsOnRoom = wanted != latest
		if status.dependsOnRoom && !nc.room.fits(latest, node, pod, false) {
			status.markLeft(rollout.NodeFull)
		}
	case nc.incoming().matchesPod(pod):
		nc.leaveOutIfUnschedulable(status, pod)
	case !latest.matchesPod(pod):
		nc.leaveOutIfOldPodMustStay(status, entry, node, now)
	}
}

// leaveOutIfOldPodMustStay takes a node whose only pod is active, and of neither the latest template nor the incoming one.
func (nc *nodeStatusCache) leaveOutIfOldPodMustStay(status *nodeStatus, entry *nodeEntry, node *corev1.Node, now time.Time) {
	pod, wanted := entry.pods[0], nc.templateFor(entry)
	status.dependsOnRoom = true
	staysBeside := nc.set.surges && pod.Available(time.Duration(nc.set.Spec.MinReadySeconds)*time.Second, now)
	fitsLatest := nc.room.fits(nc.set.latest, node, pod, staysBeside)
	mustStay := !fitsLatest
	if wanted != nc.set.latest {
		mustStay = !wanted.matchesPod(pod) && !nc.room.fits(wanted, node, pod, staysBeside)
	}
	if mustStay {
		nc.keepOnlyPod(status, entry)
	}
	if mustStay || isUnschedulable(pod) {
		status.counts.budgetUsed = 0
		status.counts.newStableUnscheduled = workload.CountIf(wanted.matchesPod(pod) && !pod.Created.Time().Before(nc.release.began))
	}
	if mustStay || !fitsLatest {
		status.markLeft(rollout.NodeFull)
	}
}

// isUnschedulable reports false for a pod that has a scheduling gate, or for which preemption is making room.
func isUnschedulable(pod *cluster.Pod) bool {
	return rollout.IsUnschedulable(pod) && pod.Unscheduled.Reason == corev1.PodReasonUnschedulable && pod.NominatedNode == ""
}

// leaveOutIfUnschedulable takes a node whose only pod is of the incoming template.
func (nc *nodeStatusCache) leaveOutIfUnschedulable(status *nodeStatus, pod *cluster.Pod) {
	switch {
	case !isUnschedulable(pod):
	case !nc.createdByRelease(pod):
		status.counts.budgetUsed = 0
		status.markLeft(rollout.NodeFull)
	case nc.set.stable == nil:
		// A first release has no other revision to return to, so it can become stable without this node. The pod
		// still uses up the budget, because it may have replaced one that was available.
		status.markLeft(rollout.NodeFull)
	}
}

// keepOnlyPod undoes the update of a node that has a single pod, unless that pod is aborted or may not stay there.
func (nc *nodeStatusCache) keepOnlyPod(status *nodeStatus, entry *nodeEntry) {
	mayStay := nc.templateFor(entry).eligibilityOf(nc.view.Node(entry.node)).allowsExistingPod()
	if !mayStay || len(entry.pods) != 1 || !entry.pods[0].Active() || len(status.release) > 0 {
		return
	}
	if nc.goal.Aborted && nc.set.latest.matchesPod(entry.pods[0]) {
		return
	}
	status.action = noAction
	status.create = false
	status.remove = nil
}

// markLeft takes the node out of the counts by which the rollout advances. The DaemonSet's status still counts it.
func (s *nodeStatus) markLeft(reason rollout.LeftReason) {
	s.left = reason
	c := &s.counts
	c.left = c.desired
	c.leftUnavailable = c.desired - c.available
	c.leftFull = workload.CountIf(reason == rollout.NodeFull)
	c.updatable = 0
	c.canaries = 0
	c.latest = 0
	c.latestAvailable = 0
	c.latestUnschedulable = 0
	c.latestMissing = 0
	c.stable = 0
	c.stableUnplaced = 0
	c.superseded = 0
}

// triesNotReadyNodes reports whether the nodes that were not ready before the release can be canaries. They can if
// they outnumber the others, because the stable revision is then the likely cause, and the release its fix.
func (nc *nodeStatusCache) triesNotReadyNodes() bool {
	return !nc.goal.UpdateAll && nc.totals.notReadyBefore > nc.totals.updatable
}

// updatableNodes counts the nodes that can be canaries or, after the last step, that the rollout waits for.
func (nc *nodeStatusCache) updatableNodes() int32 {
	if nc.triesNotReadyNodes() {
		return nc.totals.updatable + nc.totals.notReadyBefore
	}
	return nc.totals.updatable
}

// leftNodes describes the nodes that are left out. It describes none while a step has other nodes to choose from, so
// that a long pause causes no writes as nodes fill up and empty.
func (nc *nodeStatusCache) leftNodes() rollout.LeftNodes {
	if len(nc.left) == 0 || nc.goal.Aborted || !nc.goal.UpdateAll && nc.totals.canaries < nc.updatableNodes() {
		return rollout.LeftNodes{}
	}
	left := rollout.LeftNodes{Count: len(nc.left), Desired: int(nc.totals.left), Unavailable: int(nc.totals.leftUnavailable)}
	for _, name := range slices.Sorted(maps.Keys(nc.left))[:min(left.Count, rollout.MaxNamedNodes)] {
		left.Nodes = append(left.Nodes, rollout.LeftNode{Name: name, Reason: nc.left[name]})
	}
	return left
}

// firstHarmedNode returns the name of a node that the release may have taken down, or "".
func (nc *nodeStatusCache) firstHarmedNode() string {
	if len(nc.harmed) == 0 {
		return ""
	}
	return slices.Min(slices.Collect(maps.Keys(nc.harmed)))
}

// readinessOrRoomDiffers reports whether two versions of a node differ in anything that leaveOut reads.
func readinessOrRoomDiffers(old, node *corev1.Node) bool {
	before, after := cluster.NodeCondition(old, corev1.NodeReady), cluster.NodeCondition(node, corev1.NodeReady)
	sameReadiness := before == after ||
		before != nil && after != nil && before.Status == after.Status && before.LastTransitionTime.Equal(&after.LastTransitionTime)
	return !sameReadiness || !maps.EqualFunc(old.Status.Allocatable, node.Status.Allocatable, resource.Quantity.Equal)
}
