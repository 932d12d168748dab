package daemonset

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Inherit implements controller.Heir.
func (c *Controller) Inherit(original controller.Controller) {
	from := original.(*Controller)
	c.predecessors.Inherit(from.predecessors)
	for uid, cache := range from.caches {
		c.caches[uid] = cache.fork(c.view)
	}
}

// fork returns a cache for a fork of the view. It copies only the entries that are in one of the lists. Any other is
// copied when it is first invalidated.
func (nc *nodeStatusCache) fork(view *cluster.View) *nodeStatusCache {
	fork := *nc
	fork.view = view
	fork.entries = nc.entries.Fork()
	fork.podsByRevision = maps.Clone(nc.podsByRevision)
	fork.left = maps.Clone(nc.left)
	fork.harmed = maps.Clone(nc.harmed)
	fork.failingPods = maps.Clone(nc.failingPods)
	fork.room = roomForecast{view: view, revisions: nc.room.revisions, shapes: maps.Clone(nc.room.shapes)}

	own := func(entry *nodeEntry) *nodeEntry {
		// A list may still have the entry of a node that has gone.
		return cmp.Or(fork.entries.Edit(entry.node, (*nodeEntry).clone), entry.clone())
	}
	ownAll := func(entries []*nodeEntry) (owned []*nodeEntry) {
		for _, entry := range entries {
			owned = append(owned, own(entry))
		}
		return owned
	}
	for action, entries := range nc.byAction {
		fork.byAction[action] = ownAll(entries)
	}
	fork.stale = ownAll(nc.stale)
	fork.rechecks = nil
	for _, r := range nc.rechecks {
		fork.rechecks = append(fork.rechecks, recheck{at: r.at, entry: own(r.entry)})
	}
	fork.written = map[string]*nodeEntry{}
	for pod, entry := range nc.written {
		fork.written[pod] = own(entry)
	}
	return &fork
}

func (e *nodeEntry) clone() *nodeEntry {
	cloned := *e
	cloned.pods = slices.Clone(e.pods)
	return &cloned
}
