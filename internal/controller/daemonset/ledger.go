package daemonset

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// ledger holds a daemon's verdict on every node, the sums of those, and a list of the
// nodes with each task.
type ledger struct {
	daemon *daemon
	view   *cluster.View

	entries map[string]*entry
	sums    sums
	byTask  [taskCount][]*entry
	// stale are to be judged again, and reviews will be, in the order of their times.
	stale   []*entry
	reviews []review
	// podsByRevision counts pods by their revision label.
	podsByRevision map[string]int

	goal rollout.Goal
	// canaries has the digests of the nodes that the goal names.
	canaries map[string]bool
	// troubled are the latest pods that may be failing, and health sums up the others.
	troubled map[*cluster.Pod]bool
	health   rollout.Health
}

type entry struct {
	node    string
	pods    []*cluster.Pod
	verdict verdict
	place   int // in the list of its task
	stale   bool
	backoff backoff
	// credited is the last pod that counted as progress.
	credited types.UID
}

type review struct {
	at    time.Time
	entry *entry
}

func newLedger(d *daemon, view *cluster.View) *ledger {
	l := &ledger{daemon: d, view: view, entries: map[string]*entry{}, podsByRevision: map[string]int{}, troubled: map[*cluster.Pod]bool{}}
	l.touchAll()
	for _, pod := range view.Pods.ControlledBy(d.DaemonSet) {
		l.addPod(pod)
	}
	return l
}

func (l *ledger) touchAll() {
	for _, node := range l.view.Nodes.All() {
		l.touch(node.Name)
	}
}

// touch has a node judged again.
func (l *ledger) touch(node string) *entry {
	e := l.entries[node]
	if e == nil {
		e = &entry{node: node}
		l.entries[node] = e
	}
	if !e.stale {
		e.stale, l.stale = true, append(l.stale, e)
	}
	return e
}

func (l *ledger) addPod(pod *cluster.Pod) {
	l.podsByRevision[history.RevisionOf(pod)]++
	if rollout.Troubled(pod) && l.daemon.latest.made(pod) {
		l.troubled[pod] = true
	}
	if node := nodeOf(pod); node != "" {
		e := l.touch(node)
		e.pods = append(e.pods, pod)
	}
}

func (l *ledger) removePod(pod *cluster.Pod) {
	l.podsByRevision[history.RevisionOf(pod)]--
	delete(l.troubled, pod)
	if node := nodeOf(pod); node != "" {
		e := l.touch(node)
		e.pods = slices.DeleteFunc(e.pods, func(other *cluster.Pod) bool { return other == pod })
	}
}

// review judges the nodes that have changed, and those whose time has come.
func (l *ledger) review(now time.Time) {
	for ; len(l.reviews) > 0 && !l.reviews[0].at.After(now); l.reviews = l.reviews[1:] {
		l.touch(l.reviews[0].entry.node)
	}
	for _, e := range l.stale {
		node := l.view.Node(e.node)
		l.record(e, l.daemon.judge(node, l.templateFor(e), e.pods, e.backoff.until, now))
		l.noteProgress(e, now)
		if e.stale = false; node == nil && len(e.pods) == 0 {
			delete(l.entries, e.node)
		}
	}
	l.stale = l.stale[:0]
}

func (l *ledger) record(e *entry, v verdict) {
	l.sums.add(e.verdict.sums, -1)
	l.sums.add(v.sums, 1)
	if old := e.verdict.task; old != v.task && old != noTask {
		list := l.byTask[old]
		last := list[len(list)-1]
		list[e.place], last.place = last, e.place
		l.byTask[old] = list[:len(list)-1]
	}
	if e.verdict.task != v.task && v.task != noTask {
		e.place, l.byTask[v.task] = len(l.byTask[v.task]), append(l.byTask[v.task], e)
	}
	if !v.reviewAt.IsZero() && !v.reviewAt.Equal(e.verdict.reviewAt) {
		i, _ := slices.BinarySearchFunc(l.reviews, v.reviewAt.Add(1), func(r review, at time.Time) int { return r.at.Compare(at) })
		l.reviews = slices.Insert(l.reviews, i, review{v.reviewAt, e})
	}
	e.verdict = v
}

func (l *ledger) nextReview() time.Time {
	if len(l.reviews) == 0 {
		return time.Time{}
	}
	return l.reviews[0].at
}
