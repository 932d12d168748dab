package daemonset

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// nodeStatusCache holds a daemon's verdict on every node, the sums of those, and a list of the
// nodes with each task.
type nodeStatusCache struct {
	set  *daemonSet
	view *cluster.View

	entries  map[string]*nodeEntry
	totals   counts
	byAction [actionCount][]*nodeEntry
	// stale are to be judged again, and reviews will be, in the order of their times.
	stale    []*nodeEntry
	rechecks []recheck
	// podsByRevision counts pods by their revision label.
	podsByRevision map[string]int

	goal rollout.Goal
	// canaries has the digests of the nodes that the goal names.
	canaries map[string]bool
	// troubled are the latest pods that may be failing, and health sums up the others.
	troubled map[*cluster.Pod]bool
	health   rollout.Health
}

type nodeEntry struct {
	node    string
	pods    []*cluster.Pod
	status  nodeStatus
	index   int // in the list of its task
	stale   bool
	backoff failedPodBackoff
	// lastAvailablePod is the last pod that counted as progress.
	lastAvailablePod types.UID
}

type recheck struct {
	at    time.Time
	entry *nodeEntry
}

func newNodeStatusCache(d *daemonSet, view *cluster.View) *nodeStatusCache {
	l := &nodeStatusCache{set: d, view: view, entries: map[string]*nodeEntry{}, podsByRevision: map[string]int{}, troubled: map[*cluster.Pod]bool{}}
	l.invalidateAll()
	for _, pod := range view.Pods.ControlledBy(d.DaemonSet) {
		l.addPod(pod)
	}
	return l
}

func (l *nodeStatusCache) invalidateAll() {
	for _, node := range l.view.Nodes.All() {
		l.invalidate(node.Name)
	}
}

// invalidate has a node judged again.
func (l *nodeStatusCache) invalidate(node string) *nodeEntry {
	e := l.entries[node]
	if e == nil {
		e = &nodeEntry{node: node}
		l.entries[node] = e
	}
	if !e.stale {
		e.stale, l.stale = true, append(l.stale, e)
	}
	return e
}

func (l *nodeStatusCache) addPod(pod *cluster.Pod) {
	l.podsByRevision[history.RevisionOf(pod)]++
	if rollout.Troubled(pod) && l.set.latest.matchesPod(pod) {
		l.troubled[pod] = true
	}
	if node := targetNode(pod); node != "" {
		e := l.invalidate(node)
		e.pods = append(e.pods, pod)
	}
}

func (l *nodeStatusCache) removePod(pod *cluster.Pod) {
	l.podsByRevision[history.RevisionOf(pod)]--
	delete(l.troubled, pod)
	if node := targetNode(pod); node != "" {
		e := l.invalidate(node)
		e.pods = slices.DeleteFunc(e.pods, func(other *cluster.Pod) bool { return other == pod })
	}
}

// refresh judges the nodes that have changed, and those whose time has come.
func (l *nodeStatusCache) refresh(now time.Time) {
	for ; len(l.rechecks) > 0 && !l.rechecks[0].at.After(now); l.rechecks = l.rechecks[1:] {
		l.invalidate(l.rechecks[0].entry.node)
	}
	for _, e := range l.stale {
		node := l.view.Node(e.node)
		l.record(e, l.set.evaluateNode(node, l.templateFor(e), e.pods, e.backoff.until, now))
		l.recordProgress(e, now)
		if e.stale = false; node == nil && len(e.pods) == 0 {
			delete(l.entries, e.node)
		}
	}
	l.stale = l.stale[:0]
}

func (l *nodeStatusCache) record(e *nodeEntry, v nodeStatus) {
	l.totals.add(e.status.counts, -1)
	l.totals.add(v.counts, 1)
	if old := e.status.action; old != v.action && old != noAction {
		list := l.byAction[old]
		last := list[len(list)-1]
		list[e.index], last.index = last, e.index
		l.byAction[old] = list[:len(list)-1]
	}
	if e.status.action != v.action && v.action != noAction {
		e.index, l.byAction[v.action] = len(l.byAction[v.action]), append(l.byAction[v.action], e)
	}
	if !v.recheckAt.IsZero() && !v.recheckAt.Equal(e.status.recheckAt) {
		i, _ := slices.BinarySearchFunc(l.rechecks, v.recheckAt.Add(1), func(r recheck, at time.Time) int { return r.at.Compare(at) })
		l.rechecks = slices.Insert(l.rechecks, i, recheck{v.recheckAt, e})
	}
	e.status = v
}

func (l *nodeStatusCache) nextRecheck() time.Time {
	if len(l.rechecks) == 0 {
		return time.Time{}
	}
	return l.rechecks[0].at
}
