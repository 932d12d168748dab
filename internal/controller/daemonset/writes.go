package daemonset

import (
	"fmt"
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

// nodesToChange returns the nodes whose writes the limits allow in this reconcile, as groups in order of priority.
func (nc *nodeStatusCache) nodesToChange() [4][]*nodeEntry {
	remaining := maxNodesPerReconcile
	take := func(needed action, limit int) []*nodeEntry {
		count := max(min(len(nc.byAction[needed]), limit, remaining), 0)
		remaining -= count
		return nc.byAction[needed][:count]
	}
	budgetLeft := nc.updateBudget() - int(nc.totals.budgetUsed)
	surplusAvailable := int(nc.totals.withAvailablePod - nc.totals.desired)

	toSync := take(syncPods, maxNodesPerReconcile)
	superseded := take(updateSupersededCanary, budgetLeft)
	toUpdate := take(updatePod, budgetLeft-len(superseded))
	misscheduled := take(deleteMisscheduled, surplusAvailable)
	return [...][]*nodeEntry{toSync, superseded, toUpdate, misscheduled}
}

// addPodWrites adds the writes that release, delete and create pods.
func (nc *nodeStatusCache) addPodWrites(d *effect.Decision, in controller.Input) {
	set := nc.set.DaemonSet
	namer := workload.NewPodNamer(&nc.view.Pods, in.Rand)
	var toRelease []*cluster.Pod
	var creates, deletes []effect.Write
	for _, entries := range nc.nodesToChange() {
		for _, entry := range entries {
			status := &entry.status
			toRelease = append(toRelease, status.release...)
			for _, pod := range status.remove {
				deletes = append(deletes, workload.DeletePod(set, pod))
				nc.recordFinishedPod(d, entry, pod, in.Now)
			}
			isUpdate := status.action == updatePod || status.action == updateSupersededCanary
			needsSurgePod := isUpdate && nc.set.surges
			if status.create || needsSurgePod {
				pod := nc.templateFor(entry).newPod(set, entry.node)
				namer.SetName(pod)
				creates = append(creates, workload.CreatePod(set, pod))
			}
		}
	}
	workload.Release(d, set, toRelease)
	// Deletes go before creates, because a failed stage cancels the later ones. A create that a quota rejects must
	// not block the deletes that would free the quota.
	d.Then(deletes...)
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
