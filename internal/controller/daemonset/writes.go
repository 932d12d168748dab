package daemonset

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	// maxNodesPerReconcile limits the burst of pod writes from one reconcile.
	maxNodesPerReconcile = 250

	defaultRevisionHistoryLimit = 10
)

// nodesToChange returns the nodes whose writes the limits allow in this reconcile, in order of priority.
func (nc *nodeStatusCache) nodesToChange() []*nodeEntry {
	var chosen []*nodeEntry
	take := func(limit int, groups ...[]*nodeEntry) {
		chosen = append(chosen, firstInLine(min(limit, maxNodesPerReconcile-len(chosen)), groups...)...)
	}
	budgetLeft := nc.updateBudget() - int(nc.totals.budgetUsed)
	if len(nc.byAction[updateSupersededCanary]) > 0 {
		budgetLeft -= int(nc.totals.newStableUnscheduled)
	}
	surplusAvailable := int(nc.totals.withAvailablePod - nc.totals.desired)

	take(maxNodesPerReconcile, nc.byAction[syncPods])
	take(budgetLeft, nc.byAction[updateSupersededCanary], nc.byAction[updatePod])
	if !nc.hasPendingUpdates() {
		take(budgetLeft-int(nc.totals.notReadyBudgetUsed), nc.byAction[updateOnNotReadyNode])
	}
	take(surplusAvailable, nc.byAction[deleteMisscheduled])
	slices.SortStableFunc(chosen, byLastRefusal)
	return chosen
}

// addPodWrites adds the writes that release, delete and create pods.
func (nc *nodeStatusCache) addPodWrites(d *effect.Decision, in controller.Input) {
	set := nc.set.DaemonSet
	namer := workload.NewPodNamer(&nc.view.Pods, in.Rand)
	var toRelease []*cluster.Pod
	var creates, deletes []effect.Write
	clear(nc.written)
	for _, entry := range nc.nodesToChange() {
		status := &entry.status
		toRelease = append(toRelease, status.release...)
		for _, pod := range status.remove {
			deletes = append(deletes, workload.DeletePod(set, pod))
			nc.written[pod.Name] = entry
			nc.recordFinishedPod(d, entry, pod, in.Now)
		}
		isUpdate := status.action == updatePod || status.action == updateSupersededCanary || status.action == updateOnNotReadyNode
		needsSurgePod := isUpdate && nc.set.surges
		if status.create || needsSurgePod {
			pod := nc.templateFor(entry).newPod(set, entry.node)
			namer.SetName(pod)
			creates = append(creates, workload.CreatePod(set, pod))
			nc.written[pod.Name] = entry
		}
	}
	workload.Release(d, set, toRelease)
	// Deletes go before creates, because a refused create cancels the later stages. A create that a quota rejects must
	// not block the deletes that would free the quota. No node has a create that depends on a delete.
	d.ThenIndependent(deletes...)
	d.SlowStart(creates)
}

// recordFinishedPod is called for each pod that is being deleted. If the pod has failed or succeeded, it adds an
// event. A failure also extends the node's backoff.
func (nc *nodeStatusCache) recordFinishedPod(d *effect.Decision, entry *nodeEntry, pod *cluster.Pod, now time.Time) {
	message := func(phase, verb string) string {
		return fmt.Sprintf("Found %s daemon pod %s/%s on node %s, will try to %s it",
			phase, pod.GetNamespace(), pod.Name, entry.node, verb)
	}
	switch pod.Phase {
	case corev1.PodFailed:
		entry.backoff.recordFailure(now)
		nc.invalidate(entry.node)
		d.Events = append(d.Events, effect.Warning(nc.set.DaemonSet, "FailedDaemonPod", message("failed", "kill")))
	case corev1.PodSucceeded:
		d.Events = append(d.Events, effect.Normal(nc.set.DaemonSet, "SucceededDaemonPod", message("succeeded", "delete")))
	default:
	}
}

// pruneRevisions returns the deletes that enforce revisionHistoryLimit. An old revision that has pods or is the
// stable revision counts towards the limit, but is never deleted.
func (nc *nodeStatusCache) pruneRevisions(revisions history.History) []effect.Write {
	inUse := func(revision *history.Revision) bool {
		return nc.podsByRevision[revision.PodLabel] > 0 || revision.Name == nc.goal.Stable
	}
	unusedToKeep := int(ptr.Deref(nc.set.Spec.RevisionHistoryLimit, defaultRevisionHistoryLimit))
	for _, revision := range revisions.All {
		if revision != revisions.Latest && inUse(revision) {
			unusedToKeep--
		}
	}
	return revisions.Prune(unusedToKeep, inUse)
}
