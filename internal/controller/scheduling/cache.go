package scheduling

import (
	"container/list"
	"slices"

	"github.com/muster-k8s/muster/scheduler"
)

// cacheSize is how many shapes keep their work. Each takes some 25 bytes a node.
const cacheSize = 256

// sampledCacheSize is that for a profile that scores a sample, and so keeps no ranking.
const sampledCacheSize = 2048

type cacheKey struct {
	shape *scheduler.Shape
	// scored is false for pinned pods, which have one node to look at, and ranked also for those that look at a sample.
	scored, ranked bool
}

// cacheEntry is the work kept for one shape, true as of a position in the node log.
type cacheEntry struct {
	key cacheKey
	*shapePlugins
	ranking ranking

	epoch, stamp, logPosition uint64
	// consistent is false while the entry is in use, so that a plugin's panic leaves nothing
	// half done for the next pod.
	consistent bool
	// diagnosis is why no node fits, until a node changes.
	diagnosis *diagnosis
}

// shapeCache keeps the most recently used entries.
type shapeCache struct {
	byKey map[cacheKey]*list.Element
	byUse list.List
}

// canCatchUp reports whether the entry can be brought up to date from the log.
func (e *cacheEntry) canCatchUp(nodes *nodeTable, stamp uint64) bool {
	return e.consistent && e.epoch == nodes.epoch && e.stamp == stamp && e.logPosition >= nodes.logStart
}

// open returns the key's entry, up to date. The caller sets sound when it has done.
func (c *shapeCache) open(key cacheKey, profile *Profile, stamp uint64, nodes *nodeTable, s *scratch) *cacheEntry {
	e := c.entryFor(key)
	usable := e.canCatchUp(nodes, stamp)
	e.consistent = false
	if !usable || e.logPosition != nodes.logEnd() || e.hasClusterScope {
		e.diagnosis = nil
	}
	switch {
	case !usable:
		if e.shapePlugins = newShapePlugins(profile, key.shape, nodes, key.scored); key.ranked {
			e.ranking.reset(e.shapePlugins, nodes, s)
		}
	case !key.ranked && !slices.ContainsFunc(e.trackers, tracksAllNamespaces):
		if e.refreshClusterScoped(nodes); len(e.trackers) > 0 {
			nodes.changedInNamespaceSince(key.shape, e.logPosition, e.track)
		}
	default:
		e.refreshClusterScoped(nodes)
		nodes.changedSince(e.logPosition, func(node *scheduler.Node) {
			if e.track(node); key.ranked {
				e.ranking.update(e.shapePlugins, nodes, node)
			}
		})
	}
	e.epoch, e.stamp, e.logPosition = nodes.epoch, stamp, nodes.logEnd()
	return e
}

func (c *shapeCache) entryFor(key cacheKey) *cacheEntry {
	element := c.byKey[key]
	switch {
	case element != nil:
		c.byUse.MoveToFront(element)
		return element.Value.(*cacheEntry)
	case len(c.byKey) < cacheSize, len(c.byKey) < sampledCacheSize && key.scored && !key.ranked:
		element = c.byUse.PushFront(&cacheEntry{})
	default:
		element = c.byUse.Back()
		c.byUse.MoveToFront(element)
		delete(c.byKey, element.Value.(*cacheEntry).key)
	}
	c.byKey[key] = element
	e := element.Value.(*cacheEntry)
	e.key, e.consistent = key, false
	return e
}

func tracksAllNamespaces(tracker scheduler.Tracker) bool {
	_, bound := tracker.(NamespaceBound)
	return !bound
}
