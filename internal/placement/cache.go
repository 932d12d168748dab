package placement

import (
	"container/list"

	"github.com/muster-k8s/muster/scheduler"
)

// cacheSize is how many shapes keep their work. Each takes some 50 bytes a node.
const cacheSize = 256

type cacheKey struct {
	shape *scheduler.Shape
	// ranked is false for pinned pods, which have one node to look at.
	ranked bool
}

// entry is the work kept for one shape, true as of a position in the node log.
type entry struct {
	key cacheKey
	*evaluation
	ranking ranking

	epoch, stamp, position uint64
	// diagnosis is why no node fits, until a node changes.
	diagnosis *Diagnosis
}

// cache keeps the most recently used entries.
type cache struct {
	byKey map[cacheKey]*list.Element
	byUse list.List
}

// usable reports whether the entry can be brought up to date from the log.
func (e *entry) usable(nodes *nodeTable, stamp uint64) bool {
	return e.evaluation != nil && e.epoch == nodes.epoch && e.stamp == stamp && e.position >= nodes.logStart
}

// get returns the key's entry, up to date.
func (c *cache) get(key cacheKey, profile *Profile, stamp uint64, nodes *nodeTable) *entry {
	e := c.slot(key)
	if !e.usable(nodes, stamp) {
		e.evaluation = nil // so that a plugin's panic leaves nothing half made
		evaluation := evaluate(profile, key.shape, nodes, key.ranked)
		if key.ranked {
			e.ranking.reset(evaluation, nodes)
		}
		e.evaluation, e.epoch, e.stamp, e.position, e.diagnosis = evaluation, nodes.epoch, stamp, nodes.position(), nil
		return e
	}
	evaluation := e.evaluation
	e.evaluation = nil
	evaluation.refresh(nodes)
	if e.position != nodes.position() || evaluation.undeclared {
		e.diagnosis = nil
	}
	nodes.changedSince(e.position, func(node *scheduler.Node) {
		evaluation.track(node)
		if key.ranked {
			e.ranking.update(evaluation, nodes, node)
		}
	})
	e.evaluation, e.position = evaluation, nodes.position()
	return e
}

func (c *cache) slot(key cacheKey) *entry {
	element := c.byKey[key]
	switch {
	case element != nil:
		c.byUse.MoveToFront(element)
		return element.Value.(*entry)
	case len(c.byKey) < cacheSize:
		element = c.byUse.PushFront(&entry{})
	default:
		element = c.byUse.Back()
		c.byUse.MoveToFront(element)
		delete(c.byKey, element.Value.(*entry).key)
	}
	c.byKey[key] = element
	e := element.Value.(*entry)
	e.key, e.evaluation = key, nil
	return e
}
