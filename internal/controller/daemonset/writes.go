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

// maxNodesPerReconcile is how many nodes one decision acts on.
const maxNodesPerReconcile = 250

const (
	initialBackoff = time.Second
	maxBackoff     = 15 * time.Minute
	// backoffExpiry is how long after its end a node's last hold still counts.
	backoffExpiry = maxBackoff
)

// failedPodBackoff spaces out the replacement of pods that keep failing on one node.
type failedPodBackoff struct {
	failures int
	until    time.Time
}

func (b failedPodBackoff) after(now time.Time) failedPodBackoff {
	if now.Sub(b.until) > backoffExpiry {
		b.failures = 0
	}
	return failedPodBackoff{b.failures + 1, now.Add(controller.Backoff(initialBackoff, maxBackoff, b.failures+1))}
}

// addPodWrites adds the writes for the chores, and for as much of the update as its limit allows.
func (l *nodeStatusCache) addPodWrites(d *effect.Decision, in controller.Input) {
	room := maxNodesPerReconcile
	take := func(t action, limit int) []*nodeEntry {
		count := max(min(len(l.byAction[t]), limit, room), 0)
		room -= count
		return l.byAction[t][:count]
	}
	set, namer := l.set.DaemonSet, workload.NewNamer(&l.view.Pods, in.Rand)
	var strays []*cluster.Pod
	var creates, deletes []effect.Write
	chores, budget := take(syncPods, room), l.limit()-int(l.totals.budgetUsed)
	superseded := take(updateSupersededCanary, budget)
	for _, entries := range [][]*nodeEntry{chores, superseded, take(updatePod, budget-len(superseded)), take(deleteMisscheduled, int(l.totals.withAvailablePod-l.totals.desired))} {
		for _, e := range entries {
			strays = append(strays, e.status.release...)
			for _, pod := range e.status.remove {
				deletes = append(deletes, workload.DeletePod(set, pod))
				l.recordFinishedPod(d, e, pod, in.Now)
			}
			if e.status.create || (e.status.action == updatePod || e.status.action == updateSupersededCanary) && l.set.surges {
				pod := l.templateFor(e).newPod(set, e.node)
				namer.Name(pod)
				creates = append(creates, workload.CreatePod(set, pod))
			}
		}
	}
	workload.Release(d, set, strays)
	// Deletes go first, since a refused create must not hold up what may make room for it.
	d.Then(deletes...)
	d.SlowStart(creates)
}

// limit is how many nodes the update may have unavailable or, with a surge, doubled.
func (l *nodeStatusCache) limit() int { return l.set.updateBudget(int(l.totals.desired)) }

func (d *daemonSet) updateBudget(desired int) int {
	switch {
	case d.rollingUpdate == nil:
		return 0
	case d.surges:
		return workload.Amount(d.rollingUpdate.MaxSurge, desired, workload.RoundUp)
	}
	return max(workload.Amount(d.rollingUpdate.MaxUnavailable, desired, workload.RoundUp), 1)
}

// waitingReason is the reason of a decision that has nothing to write.
func (l *nodeStatusCache) waitingReason() effect.Reason {
	switch {
	case l.totals.eligibleForLatest == 0:
		return effect.Reason{Code: effect.NoNodeSuits}
	case len(l.byAction[updatePod])+len(l.byAction[updateSupersededCanary]) > 0:
		field := "maxUnavailable"
		if l.set.surges {
			field = "maxSurge"
		}
		return effect.Reason{Code: effect.LimitReached, Detail: fmt.Sprintf("%s of %d", field, l.limit())}
	}
	return effect.Reason{}
}

// recordFinishedPod reports a pod that ended by itself, and holds back the next that fails.
func (l *nodeStatusCache) recordFinishedPod(d *effect.Decision, e *nodeEntry, pod *cluster.Pod, now time.Time) {
	found := func(how, remedy string) string {
		return fmt.Sprintf("Found %s daemon pod %s/%s on node %s, will try to %s it", how, pod.GetNamespace(), pod.Name, e.node, remedy)
	}
	switch pod.Phase {
	case corev1.PodFailed:
		e.backoff = e.backoff.after(now)
		l.invalidate(e.node)
		d.Events = append(d.Events, effect.Warning(l.set.DaemonSet, "FailedDaemonPod", found("failed", "kill")))
	case corev1.PodSucceeded:
		d.Events = append(d.Events, effect.Normal(l.set.DaemonSet, "SucceededDaemonPod", found("succeeded", "delete")))
	default:
	}
}

// pruneRevisions keeps revisionHistoryLimit old revisions, of which those in use are some.
func (l *nodeStatusCache) pruneRevisions(revisions history.History) []effect.Write {
	inUse := func(r *history.Revision) bool { return l.podsByRevision[r.PodLabel] > 0 || r.Name == l.goal.Stable }
	keep := int(ptr.Deref(l.set.Spec.RevisionHistoryLimit, 10))
	for _, revision := range revisions.All {
		if revision != revisions.Latest && inUse(revision) {
			keep--
		}
	}
	return revisions.Prune(keep, inUse)
}
