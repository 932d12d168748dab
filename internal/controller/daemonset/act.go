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

// maxChanges is how many nodes one decision acts on.
const maxChanges = 250

const (
	firstHold = time.Second
	lastHold  = 15 * time.Minute
	// backoffMemory is how long after its end a node's last hold still counts.
	backoffMemory = lastHold
)

// backoff spaces out the replacement of pods that keep failing on one node.
type backoff struct {
	failures int
	until    time.Time
}

func (b backoff) after(now time.Time) backoff {
	if now.Sub(b.until) > backoffMemory {
		b.failures = 0
	}
	return backoff{b.failures + 1, now.Add(controller.Backoff(firstHold, lastHold, b.failures+1))}
}

// act adds the writes for the chores, and for as much of the update as its limit allows.
func (l *ledger) act(d *effect.Decision, in controller.Input) {
	room := maxChanges
	take := func(t task, limit int) []*entry {
		count := max(min(len(l.byTask[t]), limit, room), 0)
		room -= count
		return l.byTask[t][:count]
	}
	set, namer := l.daemon.DaemonSet, workload.NewNamer(&l.view.Pods, in.Rand)
	var strays []*cluster.Pod
	var creates, deletes []effect.Write
	chores, budget := take(chore, room), l.limit()-int(l.sums.spent)
	superseded := take(supersede, budget)
	for _, entries := range [][]*entry{chores, superseded, take(update, budget-len(superseded)), take(retire, int(l.sums.serving-l.sums.desired))} {
		for _, e := range entries {
			strays = append(strays, e.verdict.release...)
			for _, pod := range e.verdict.remove {
				deletes = append(deletes, workload.DeletePod(set, pod))
				l.noteEnding(d, e, pod, in.Now)
			}
			if e.verdict.create || (e.verdict.task == update || e.verdict.task == supersede) && l.daemon.surges {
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
func (l *ledger) limit() int { return l.daemon.limit(int(l.sums.desired)) }

func (d *daemon) limit(desired int) int {
	switch {
	case d.limits == nil:
		return 0
	case d.surges:
		return workload.Amount(d.limits.MaxSurge, desired, workload.RoundUp)
	}
	return max(workload.Amount(d.limits.MaxUnavailable, desired, workload.RoundUp), 1)
}

// waiting is the reason of a decision that has nothing to write.
func (l *ledger) waiting() effect.Reason {
	switch {
	case l.sums.suitLatest == 0:
		return effect.Reason{Code: effect.NoNodeSuits}
	case len(l.byTask[update])+len(l.byTask[supersede]) > 0:
		field := "maxUnavailable"
		if l.daemon.surges {
			field = "maxSurge"
		}
		return effect.Reason{Code: effect.LimitReached, Detail: fmt.Sprintf("%s of %d", field, l.limit())}
	}
	return effect.Reason{}
}

// noteEnding reports a pod that ended by itself, and holds back the next that fails.
func (l *ledger) noteEnding(d *effect.Decision, e *entry, pod *cluster.Pod, now time.Time) {
	found := func(how, remedy string) string {
		return fmt.Sprintf("Found %s daemon pod %s/%s on node %s, will try to %s it", how, pod.GetNamespace(), pod.Name, e.node, remedy)
	}
	switch pod.Phase {
	case corev1.PodFailed:
		e.backoff = e.backoff.after(now)
		l.touch(e.node)
		d.Events = append(d.Events, effect.Warning(l.daemon.DaemonSet, "FailedDaemonPod", found("failed", "kill")))
	case corev1.PodSucceeded:
		d.Events = append(d.Events, effect.Normal(l.daemon.DaemonSet, "SucceededDaemonPod", found("succeeded", "delete")))
	default:
	}
}

// prune keeps revisionHistoryLimit old revisions, of which those in use are some.
func (l *ledger) prune(revisions history.History) []effect.Write {
	inUse := func(r *history.Revision) bool { return l.podsByRevision[r.PodLabel] > 0 || r.Name == l.goal.Stable }
	keep := int(ptr.Deref(l.daemon.Spec.RevisionHistoryLimit, 10))
	for _, revision := range revisions.All {
		if revision != revisions.Latest && inUse(revision) {
			keep--
		}
	}
	return revisions.Prune(keep, inUse)
}
