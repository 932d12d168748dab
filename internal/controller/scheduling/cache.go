package scheduling

import (
	"container/list"
	"slices"

	"github.com/muster-k8s/muster/scheduler"
)

const (
	// cacheSize is the number of shapes whose results are cached. Each takes about 25 bytes per node.
	cacheSize = 256
	// sampledCacheSize is the limit for shapes that score only a sample of the nodes. Their entries are much
	// smaller, because they have no ranking.
	sampledCacheSize = 2048
)

type cacheKey struct {
	shape *scheduler.Shape
	// scored is false for pods that are pinned to one node, which need no scorers.
	scored bool
	// ranked is true if all nodes are scored, and false for pinned pods or if percentageOfNodesToScore asks for a
	// sample. Only a ranked entry maintains its ranking.
	ranked bool
}

// cacheEntry holds the results that are cached for one shape.
type cacheEntry struct {
	key cacheKey
	*shapePlugins
	ranking ranking

	// The results were correct at this nodeTable.epoch, this activeProfile.stamp and this position in the change log.
	epoch, stamp, logPosition uint64
	// consistent is false while an attempt is using the entry. If a plugin panics, it stays false, so that the
	// next pod rebuilds the entry instead of using half-updated results.
	consistent bool
	// diagnosis, if not nil, says why the shape fits on no node. It is dropped when any node changes.
	diagnosis *diagnosis
}

// shapeCache is a least-recently-used cache of entries.
type shapeCache struct {
	byKey map[cacheKey]*list.Element
	// byUse holds each *cacheEntry, with the most recently used in front.
	byUse list.List
}

// canCatchUp reports whether replaying the change log can bring the entry up to date. Otherwise it must be
// rebuilt.
func (e *cacheEntry) canCatchUp(nodes *nodeTable, stamp uint64) bool {
	return e.consistent && e.epoch == nodes.epoch && e.stamp == stamp && e.logPosition >= nodes.logStart
}

// open returns an up-to-date entry for the key. The caller must set consistent when it has finished with the
// entry.
func (c *shapeCache) open(key cacheKey, profile *Profile, stamp uint64, nodes *nodeTable, s *scratch) *cacheEntry {
	entry := c.entryFor(key)
	canCatchUp := entry.canCatchUp(nodes, stamp)
	entry.consistent = false
	if canCatchUp {
		entry.catchUp(nodes)
	} else {
		entry.rebuild(profile, nodes, s)
	}
	entry.epoch = nodes.epoch
	entry.stamp = stamp
	entry.logPosition = nodes.logEnd()
	return entry
}

// rebuild computes the entry's results from scratch, which involves every node.
func (e *cacheEntry) rebuild(profile *Profile, nodes *nodeTable, s *scratch) {
	e.diagnosis = nil
	e.shapePlugins = newShapePlugins(profile, e.key.shape, nodes, e.key.scored)
	if e.key.ranked {
		e.ranking.reset(e.shapePlugins, nodes, s)
	}
}

// catchUp updates the entry's results for the nodes that have changed since it was last used.
func (e *cacheEntry) catchUp(nodes *nodeTable) {
	if e.logPosition != nodes.logEnd() || e.hasClusterScope {
		e.diagnosis = nil
	}
	e.refreshClusterScoped(nodes)

	if !e.key.ranked && !slices.ContainsFunc(e.trackers, tracksAllNamespaces) {
		// There is no ranking to update, and the trackers ignore the pods of other namespaces.
		if len(e.trackers) > 0 {
			nodes.changedInNamespaceSince(e.key.shape, e.logPosition, e.track)
		}
		return
	}
	nodes.changedSince(e.logPosition, func(node *scheduler.Node) {
		e.track(node)
		if e.key.ranked {
			e.ranking.update(e.shapePlugins, nodes, node)
		}
	})
}

// entryFor returns the key's entry, which may be out of date. If the key is new and the cache is full, it
// takes over the least recently used entry, so that the memory of that entry's ranking is reused.
func (c *shapeCache) entryFor(key cacheKey) *cacheEntry {
	element := c.byKey[key]
	if element != nil {
		c.byUse.MoveToFront(element)
		return element.Value.(*cacheEntry)
	}

	limit := cacheSize
	if key.scored && !key.ranked {
		limit = sampledCacheSize
	}
	if len(c.byKey) < limit {
		element = c.byUse.PushFront(&cacheEntry{})
	} else {
		element = c.byUse.Back()
		c.byUse.MoveToFront(element)
		delete(c.byKey, element.Value.(*cacheEntry).key)
	}
	c.byKey[key] = element
	entry := element.Value.(*cacheEntry)
	entry.key = key
	entry.consistent = false
	return entry
}

func tracksAllNamespaces(tracker scheduler.Tracker) bool {
	_, bound := tracker.(NamespaceBound)
	return !bound
}
