package daemonset

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/overlay"
	"github.com/muster-k8s/muster/scheduler"
)

// nodeStatusCache holds one DaemonSet's nodeStatus for every node, so that a reconcile evaluates only the nodes
// that have changed. Watch events invalidate entries, and refresh brings them up to date.
type nodeStatusCache struct {
	set  *daemonSet
	view *cluster.View

	// entries is keyed by node name. A deleted node keeps its entry for as long as it has pods.
	entries overlay.Map[string, *nodeEntry]
	// totals is the sum of the entries' counts.
	totals counts
	// byAction lists the entries that need each action. Those that need noAction are not listed.
	byAction [actionCount][]*nodeEntry
	// stale lists the entries that the next refresh must evaluate.
	stale []*nodeEntry
	// rechecks lists the entries that will become stale without any watch event, earliest first.
	rechecks []recheck
	// podsByRevision counts pods by their controller-revision-hash label.
	podsByRevision map[string]int
	// written has the entry of each pod that the last reconcile created or deleted, by the pod's name.
	written map[string]*nodeEntry
	// refusals counts the writes of pods that have been refused.
	refusals int

	// goal is the rollout goal for which the entries are evaluated.
	goal rollout.Goal
	// canaries is the set of node digests in goal.Canaries.
	canaries map[string]bool
	// waitsForFirstCanary keeps the canary nodes that have no canary yet on the stable template.
	waitsForFirstCanary bool
	// release and room decide which nodes the rollout leaves out, and left has those nodes by name.
	release release
	room    roomForecast
	left    map[string]rollout.LeftReason
	// harmed has the names of the nodes whose status is mayBeHarmed.
	harmed map[string]bool
	// failingPods are the pods of the latest revision that are crash-looping or cannot pull an image.
	failingPods map[*cluster.Pod]bool
	// progress records when a pod of the latest revision last became available.
	progress rollout.PodHealth
	// oldProgress does the same for the pods of all other revisions.
	oldProgress rollout.PodHealth
}

// nodeEntry is what the cache holds for one node.
type nodeEntry struct {
	node string
	// pods are the DaemonSet's pods that are bound to the node or were created for it.
	pods   []*cluster.Pod
	status nodeStatus
	// index is the entry's position in byAction[status.action].
	index int
	// lastRefusal is the value of refusals after the node's last one. It is zero again once the node needs no write.
	lastRefusal int
	// stale is true while the entry is in the cache's stale list.
	stale   bool
	backoff failedPodBackoff
	// lastAvailablePod is the last pod on the node that counted as rollout progress.
	lastAvailablePod types.UID
	// lastAvailableOldPod is the same for the pods of other revisions than the latest.
	lastAvailableOldPod types.UID
}

// recheck is a time at which an entry must be evaluated again.
type recheck struct {
	at    time.Time
	entry *nodeEntry
}

// newNodeStatusCache returns a cache in which every node is stale.
func newNodeStatusCache(set *daemonSet, view *cluster.View) *nodeStatusCache {
	nc := &nodeStatusCache{
		set:            set,
		view:           view,
		podsByRevision: map[string]int{},
		written:        map[string]*nodeEntry{},
		failingPods:    map[*cluster.Pod]bool{},
		left:           map[string]rollout.LeftReason{},
		harmed:         map[string]bool{},
		room:           roomForecast{view: view, shapes: map[*corev1.PodTemplateSpec]*scheduler.Shape{}},
	}
	nc.invalidateAll()
	for _, pod := range view.Pods.ControlledBy(set.DaemonSet) {
		nc.addPod(pod)
	}
	return nc
}

func (nc *nodeStatusCache) invalidateAll() {
	for _, node := range nc.view.Nodes.All() {
		nc.invalidate(node.Name)
	}
}

// invalidate makes the next refresh evaluate the node. It returns the node's entry, which it creates if necessary.
func (nc *nodeStatusCache) invalidate(nodeName string) *nodeEntry {
	entry := nc.entries.Edit(nodeName, (*nodeEntry).clone)
	if entry == nil {
		entry = &nodeEntry{node: nodeName}
		nc.entries.Set(nodeName, entry)
	}
	if !entry.stale {
		entry.stale = true
		nc.stale = append(nc.stale, entry)
	}
	return entry
}

func (nc *nodeStatusCache) addPod(pod *cluster.Pod) {
	nc.podsByRevision[history.RevisionLabel(pod)]++
	if rollout.IsPodFailing(pod) && nc.set.latest.matchesPod(pod) {
		nc.failingPods[pod] = true
	}
	if nodeName := targetNode(pod); nodeName != "" {
		entry := nc.invalidate(nodeName)
		entry.pods = append(entry.pods, pod)
	}
}

// removePod undoes addPod. It must be given the same pointer.
func (nc *nodeStatusCache) removePod(pod *cluster.Pod) {
	nc.podsByRevision[history.RevisionLabel(pod)]--
	delete(nc.failingPods, pod)
	if nodeName := targetNode(pod); nodeName != "" {
		entry := nc.invalidate(nodeName)
		entry.pods = slices.DeleteFunc(entry.pods, func(other *cluster.Pod) bool { return other == pod })
	}
}

// refresh evaluates the nodes that are stale or due for a recheck.
func (nc *nodeStatusCache) refresh(now time.Time) {
	for len(nc.rechecks) > 0 && !nc.rechecks[0].at.After(now) {
		nc.invalidate(nc.rechecks[0].entry.node)
		nc.rechecks = nc.rechecks[1:]
	}
	for _, entry := range nc.stale {
		node := nc.view.Node(entry.node)
		status := nc.set.evaluateNode(node, nc.templateFor(entry), entry.pods, entry.backoff.until, now)
		nc.leaveOut(&status, entry, node, now)
		nc.setStatus(entry, status)
		nc.recordProgress(entry, now)
		entry.stale = false
		if node == nil && len(entry.pods) == 0 {
			nc.entries.Delete(entry.node)
		}
	}
	nc.stale = nc.stale[:0]
}

// setStatus replaces the entry's status, and keeps totals, byAction, rechecks, left and harmed consistent with it.
func (nc *nodeStatusCache) setStatus(entry *nodeEntry, status nodeStatus) {
	nc.totals.add(entry.status.counts, -1)
	nc.totals.add(status.counts, 1)
	if status.action != entry.status.action {
		nc.moveEntry(entry, entry.status.action, status.action)
	}
	if !status.recheckAt.IsZero() && !status.recheckAt.Equal(entry.status.recheckAt) {
		nc.addRecheck(entry, status.recheckAt)
	}
	if status.action == noAction {
		entry.lastRefusal = 0
	}
	delete(nc.left, entry.node)
	if status.left != "" {
		nc.left[entry.node] = status.left
	}
	delete(nc.harmed, entry.node)
	if status.mayBeHarmed {
		nc.harmed[entry.node] = true
	}
	entry.status = status
}

// moveEntry moves an entry between two lists of byAction, in constant time.
func (nc *nodeStatusCache) moveEntry(entry *nodeEntry, from, to action) {
	if from != noAction {
		list := nc.byAction[from]
		last := list[len(list)-1]
		last.index = entry.index
		list[entry.index] = last
		nc.byAction[from] = list[:len(list)-1]
	}
	if to != noAction {
		entry.index = len(nc.byAction[to])
		nc.byAction[to] = append(nc.byAction[to], entry)
	}
}

func (nc *nodeStatusCache) addRecheck(entry *nodeEntry, at time.Time) {
	// Searching for the next nanosecond places the new recheck after any others with the same time.
	compare := func(r recheck, target time.Time) int { return r.at.Compare(target) }
	i, _ := slices.BinarySearchFunc(nc.rechecks, at.Add(time.Nanosecond), compare)
	nc.rechecks = slices.Insert(nc.rechecks, i, recheck{at: at, entry: entry})
}

// nextRecheck returns the time of the earliest recheck, or the zero time if there is none.
func (nc *nodeStatusCache) nextRecheck() time.Time {
	if len(nc.rechecks) == 0 {
		return time.Time{}
	}
	return nc.rechecks[0].at
}

// hasPendingUpdates reports whether any node needs the update budget to replace its pod.
func (nc *nodeStatusCache) hasPendingUpdates() bool {
	return len(nc.byAction[updatePod]) > 0 || len(nc.byAction[updateSupersededCanary]) > 0
}
