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

// entry is the work kept for one shape, true as of a position in the node log.
type entry struct {
	key cacheKey
	*evaluation
	ranking ranking

	epoch, stamp, position uint64
	// sound is false while the entry is in use, so that a plugin's panic leaves nothing
	// half done for the next pod.
	sound bool
	// diagnosis is why no node fits, until a node changes.
	diagnosis *diagnosis
}

// cache keeps the most recently used entries.
type cache struct {
	byKey map[cacheKey]*list.Element
	byUse list.List
}

// usable reports whether the entry can be brought up to date from the log.
func (e *entry) usable(nodes *nodeTable, stamp uint64) bool {
	return e.sound && e.epoch == nodes.epoch && e.stamp == stamp && e.position >= nodes.logStart
}

// open returns the key's entry, up to date. The caller sets sound when it has done.
func (c *cache) open(key cacheKey, profile *Profile, stamp uint64, nodes *nodeTable, s *scratch) *entry {
	e := c.slot(key)
	usable := e.usable(nodes, stamp)
	e.sound = false
	if !usable || e.position != nodes.position() || e.undeclared {
		e.diagnosis = nil
	}
	switch {
	case !usable:
		if e.evaluation = evaluate(profile, key.shape, nodes, key.scored); key.ranked {
			e.ranking.reset(e.evaluation, nodes, s)
		}
	case !key.ranked && !slices.ContainsFunc(e.trackers, looksFurther):
		if e.refresh(nodes); len(e.trackers) > 0 {
			nodes.changedFor(key.shape, e.position, e.track)
		}
	default:
		e.refresh(nodes)
		nodes.changedSince(e.position, func(node *scheduler.Node) {
			if e.track(node); key.ranked {
				e.ranking.update(e.evaluation, nodes, node)
			}
		})
	}
	e.epoch, e.stamp, e.position = nodes.epoch, stamp, nodes.position()
	return e
}

func (c *cache) slot(key cacheKey) *entry {
	element := c.byKey[key]
	switch {
	case element != nil:
		c.byUse.MoveToFront(element)
		return element.Value.(*entry)
	case len(c.byKey) < cacheSize, len(c.byKey) < sampledCacheSize && key.scored && !key.ranked:
		element = c.byUse.PushFront(&entry{})
	default:
		element = c.byUse.Back()
		c.byUse.MoveToFront(element)
		delete(c.byKey, element.Value.(*entry).key)
	}
	c.byKey[key] = element
	e := element.Value.(*entry)
	e.key, e.sound = key, false
	return e
}

func looksFurther(tracker scheduler.Tracker) bool {
	_, bound := tracker.(NamespaceBound)
	return !bound
}
