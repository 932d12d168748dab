package plugins

import (
	"maps"
	"slices"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// domainCounts holds a count for each node, and their sum for each topology domain of one label. Nodes without
// the label are in no domain, and their counts are always zero.
type domainCounts struct {
	*scheduler.Topology
	byNode, byDomain sparseCounts
	total            int64
	// nonZero is the number of nodes whose count is not zero.
	nonZero int
}

func newDomainCounts(topology *scheduler.Topology) domainCounts {
	return domainCounts{
		Topology: topology,
		byNode:   newSparseCounts(len(topology.Domain)),
		byDomain: newSparseCounts(len(topology.Size)),
	}
}

func (d *domainCounts) hasLabel(node *scheduler.Node) bool {
	return d.Domain[node.Index] != scheduler.NoDomain
}

// set replaces the node's count.
func (d *domainCounts) set(node *scheduler.Node, count int32) {
	if count == 0 && d.nonZero == 0 {
		return // This is the usual case for a new shape, and it avoids reading the per-node arrays.
	}
	change := count - d.byNode.at(node.Index)
	if change == 0 || !d.hasLabel(node) {
		return
	}
	if count == 0 {
		d.nonZero--
	} else if change == count {
		d.nonZero++ // The count was zero before.
	}
	d.byNode.add(node.Index, change)
	d.byDomain.add(d.Domain[node.Index], change)
	d.total += int64(change)
}

// inDomainOf returns the sum over the node's domain, or zero if it has none.
func (d *domainCounts) inDomainOf(node *scheduler.Node) int32 {
	if !d.hasLabel(node) {
		return 0
	}
	return d.byDomain.at(d.Domain[node.Index])
}

// isOnlyNodeInDomain is normally true of every node for the label kubernetes.io/hostname.
func (d *domainCounts) isOnlyNodeInDomain(node *scheduler.Node) bool {
	return d.hasLabel(node) && d.Size[d.Domain[node.Index]] == 1
}

// class returns a value for scheduler.Tracker's Class. Nodes of one domain share a class, because they always have
// the same sum. So do nodes that each make up a whole domain and have equal counts, because such a node's sum changes
// only when that node is tracked. The lowest bit keeps the two kinds of class apart.
func (d *domainCounts) class(node *scheduler.Node) uint64 {
	if d.isOnlyNodeInDomain(node) {
		return uint64(d.byNode.at(node.Index))<<1 | 1
	}
	return uint64(d.Domain[node.Index]) << 1
}

// topologyCounts has domainCounts for each of a few topology keys. To track a node, call add for what is on the
// node, and then commit.
type topologyCounts []keyCounts

type keyCounts struct {
	domainCounts
	topologyKey string
	// pending is what has been added for the node being tracked.
	pending int32
}

// newTopologyCounts covers the topology keys of the terms, and the keys of moreKeys.
func newTopologyCounts(nodes scheduler.Cluster, terms []affinityTerm, moreKeys map[string]int) topologyCounts {
	keys := slices.Collect(maps.Keys(moreKeys))
	for _, term := range terms {
		keys = append(keys, term.topologyKey)
	}
	slices.Sort(keys)
	var counts topologyCounts
	for _, key := range slices.Compact(keys) {
		counts = append(counts, keyCounts{domainCounts: newDomainCounts(nodes.Topology(key)), topologyKey: key})
	}
	return counts
}

// forKey returns the counts for a topology key, which must be one of those that are covered.
func (t topologyCounts) forKey(key string) *keyCounts {
	i := slices.IndexFunc(t, func(counts keyCounts) bool { return counts.topologyKey == key })
	return &t[i]
}

func (t topologyCounts) add(key string, amount int32) {
	for i := range t {
		if t[i].topologyKey == key {
			t[i].pending += amount
		}
	}
}

// commit sets the node's counts to what has been added since the last commit.
func (t topologyCounts) commit(node *scheduler.Node) {
	for i := range t {
		t[i].set(node, t[i].pending)
		t[i].pending = 0
	}
}

// inDomainOf returns the sum over the node's domains for all the keys.
func (t topologyCounts) inDomainOf(node *scheduler.Node) (sum int64) {
	for i := range t {
		sum += int64(t[i].inDomainOf(node))
	}
	return sum
}

// mixClass folds the node's class for each key into the given class.
func (t topologyCounts) mixClass(class uint64, node *scheduler.Node) uint64 {
	for i := range t {
		class = scheduling.Mix(class, t[i].class(node))
	}
	return class
}
