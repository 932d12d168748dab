package statefulset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// maxPodChanges is the most pods that one reconcile creates, and also the most that it deletes.
const maxPodChanges = 500

// isOrderedReady reports whether podManagementPolicy is OrderedReady, which is the default.
func (r *reconciler) isOrderedReady() bool {
	return r.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

// reconcilePods adds the writes to pods and claims. Under OrderedReady, no pod is created or deleted while anything
// needs repair.
func (r *reconciler) reconcilePods(d *effect.Decision, in controller.Input) {
	repairs, underRepair := r.repairIdentityAndClaims(d)
	d.ThenIndependent(repairs...)
	switch {
	case !r.isOrderedReady():
		r.reconcileParallel(d, underRepair, in)
	case len(repairs) == 0:
		r.reconcileOrderedReady(d)
	}
}

// reconcileOrderedReady implements the OrderedReady policy. It scales up, then scales down, and then updates.
// Each of these starts only when the one before has nothing left to do or to wait for.
func (r *reconciler) reconcileOrderedReady(d *effect.Decision) {
	if failed := r.failedCanaries(); len(failed) > 0 {
		r.deletePods(d, failed)
		return
	}
	allHealthy := r.scaleUpInOrder(d)
	if !allHealthy {
		return
	}
	if len(r.condemned) > 0 {
		r.scaleDownInOrder(d)
		return
	}
	r.deletePods(d, r.podsToUpdate())
}

// scaleUpInOrder finds the lowest ordinal that lacks a healthy pod, and creates, replaces or waits for that pod.
// It returns true if every ordinal already has a healthy pod.
func (r *reconciler) scaleUpInOrder(d *effect.Decision) (allHealthy bool) {
	missing := r.missingOrdinals(1)
	for _, pod := range r.replicas {
		if len(missing) > 0 && missing[0] < pod.ordinal {
			break
		}
		if r.isHealthy(pod) {
			continue
		}
		if r.mustReplace(pod) {
			r.deletePods(d, []ordinalPod{pod})
		} else {
			d.Waiting = waitingFor(pod)
		}
		return false
	}
	r.createPods(d, missing)
	return len(missing) == 0
}

// scaleDownInOrder deletes the condemned pod with the highest ordinal, or waits until it can be deleted or has
// gone. There must be a condemned pod.
func (r *reconciler) scaleDownInOrder(d *effect.Decision) {
	last := len(r.condemned) - 1
	highest := r.condemned[last]
	firstUnhealthy := slices.IndexFunc(r.condemned, func(pod ordinalPod) bool { return !r.isHealthy(pod) })
	switch {
	case highest.Deletion != nil:
		d.Waiting = waitingFor(highest)
	case !r.isHealthy(highest) && firstUnhealthy < last:
		// An unhealthy pod is deleted only if no lower pod is unhealthy too, because the lower pod
		// may be the cause.
		d.Waiting = waitingFor(r.condemned[firstUnhealthy])
	default:
		r.deletePods(d, []ordinalPod{highest})
	}
}

// waitingFor returns the reason from which "muster why" learns which pod blocks an OrderedReady StatefulSet.
func waitingFor(pod ordinalPod) effect.Reason {
	if pod.Deletion != nil {
		return effect.Reason{Code: effect.PodsTerminating, On: pod.Ref()}
	}
	return effect.Reason{Code: effect.PodsUnavailable, On: pod.Ref()}
}

// reconcileParallel implements the Parallel policy, under which scaling waits for no pod. Updates still respect
// maxUnavailable. A pod under repair is not deleted, because its claims may still have the wrong owner.
func (r *reconciler) reconcileParallel(d *effect.Decision, underRepair map[int]bool, in controller.Input) {
	broken := filterPods(r.replicas, r.mustReplace)
	condemned := filterPods(r.condemned, func(pod ordinalPod) bool { return pod.Deletion == nil })
	slices.Reverse(condemned)
	unwanted := slices.Concat(broken, condemned, r.podsToUpdate())
	r.deleteIndependently(d, filterPods(unwanted, func(pod ordinalPod) bool { return !underRepair[pod.ordinal] }))

	pending := 0
	for _, pod := range r.replicas {
		if pod.Pending() {
			pending++
		}
	}
	missing := startAfterRefusal(r.missingOrdinals(maxPodChanges), in)
	allowed := workload.AllowedCreates(d, r.StatefulSet, r.gates, len(missing), pending)
	r.createPods(d, missing[:allowed])
}

// startAfterRefusal rotates the sorted ordinals, so that one whose pod or claim was just refused comes last. Slow start
// stops at the first refusal, and would otherwise never get past that ordinal.
func startAfterRefusal(ordinals []int, in controller.Input) []int {
	for _, failure := range in.Failures {
		_, refused, _ := splitOrdinal(failure.Write.Ref.Name)
		i, found := slices.BinarySearch(ordinals, refused)
		if found && failure.Refused && failure.Write.Verb == effect.VerbCreate {
			return slices.Concat(ordinals[i+1:], ordinals[:i+1])
		}
	}
	return ordinals
}

// missingOrdinals returns the lowest ordinals that have no pod, up to limit of them. A terminating pod still
// occupies its ordinal, because its containers may be running.
func (r *reconciler) missingOrdinals(limit int) []int {
	var missing []int
	remaining := r.replicas
	for ordinal := r.startOrdinal; ordinal < r.endOrdinal && len(missing) < limit; ordinal++ {
		if len(remaining) > 0 && remaining[0].ordinal == ordinal {
			remaining = remaining[1:]
		} else {
			missing = append(missing, ordinal)
		}
	}
	return missing
}

// deletePods deletes pods with slow start.
//
// If whenScaled is Delete, it first makes each condemned pod the owner of its claims. In the opposite order, a
// crash between the two writes would leave the claims behind, with no pod through which to find them.
func (r *reconciler) deletePods(d *effect.Decision, pods []ordinalPod) {
	var transfers, deletes []effect.Write
	for _, pod := range pods[:min(len(pods), maxPodChanges)] {
		transfers = append(transfers, r.transferClaimsToPod(d, pod)...)
		deletes = append(deletes, r.withPodEvents(effect.Delete(pod.Pod), verbDelete, pod.Name))
	}
	d.Then(transfers...)
	d.SlowStart(deletes)
}

// deleteIndependently is deletePods for Parallel, where a write that is refused for one pod must not hold up another.
// A pod that has yet to own its claims is deleted by a later reconcile, once it does.
func (r *reconciler) deleteIndependently(d *effect.Decision, pods []ordinalPod) {
	var writes []effect.Write
	for _, pod := range pods[:min(len(pods), maxPodChanges)] {
		transfers := r.transferClaimsToPod(d, pod)
		writes = append(writes, transfers...)
		if len(transfers) == 0 {
			writes = append(writes, r.withPodEvents(effect.Delete(pod.Pod), verbDelete, pod.Name))
		}
	}
	d.ThenIndependent(writes...)
}

// createPods creates pods with slow start, in batches of 1, 2, 4 and so on. The claims of each batch are created
// before its pods. An ordinal is skipped if another pod has its name, if one of its claims is stale, or if its
// revision has been deleted.
func (r *reconciler) createPods(d *effect.Decision, ordinals []int) {
	var claimCreates, podCreates []effect.Write
	batchSize := 1
	for i, ordinal := range ordinals {
		name := r.podName(ordinal)
		claims, blocker := r.missingClaims(ordinal)
		if other := r.view.Pods.Get(r.Namespace, name); other != nil {
			blocker = effect.Reason{Code: effect.NameTaken, On: other.Ref()}
		}
		if !r.canCreate(ordinal) {
			blocker = effect.Reason{Code: effect.RevisionDeleted}
		}
		if blocker.Code != "" {
			d.Waiting = blocker
			r.warnCreateBlocked(d, blocker, name)
		} else {
			claimCreates = append(claimCreates, claims...)
			podCreates = append(podCreates, r.withPodEvents(effect.Create(r.newPod(ordinal)), verbCreate, name))
		}
		if len(podCreates) == batchSize || i == len(ordinals)-1 {
			d.Then(claimCreates...)
			d.Then(podCreates...)
			claimCreates = nil
			podCreates = nil
			batchSize *= 2
		}
	}
}

// warnCreateBlocked records a FailedCreate event for a pod that was skipped. No request is sent for such a pod,
// so nothing else would show why it is missing.
func (r *reconciler) warnCreateBlocked(d *effect.Decision, blocker effect.Reason, podName string) {
	_, failure := r.podEvents(verbCreate, podName)
	switch blocker.Code {
	case effect.NameTaken:
		failure.Message += "a pod of that name exists, and is not this set's"
	case effect.RevisionDeleted:
		failure.Message += "controllerrevision " + r.current.Name + " has been deleted"
	default:
		failure.Message += "pvc " + blocker.On.Name + " is being deleted"
	}
	d.Events = append(d.Events, failure)
}
