package plugins

import "github.com/muster-k8s/muster/scheduler"

// domainCounts sums a number that each node has over the domains of one label.
// Nodes without the label count for nothing.
type domainCounts struct {
	*scheduler.Topology
	byNode, byDomain []int32
	total            int64
	// nonZero counts the nodes whose number is not zero.
	nonZero int
}

func newDomainCounts(topology *scheduler.Topology) domainCounts {
	return domainCounts{Topology: topology, byNode: make([]int32, len(topology.Domain)), byDomain: make([]int32, len(topology.Size))}
}

func (t *domainCounts) hasLabel(node *scheduler.Node) bool {
	return t.Domain[node.Index] != scheduler.NoDomain
}

func (t *domainCounts) set(node *scheduler.Node, value int32) {
	if value == 0 && t.nonZero == 0 {
		return // the usual case for a new shape, and one that need not touch memory
	}
	if change := value - t.byNode[node.Index]; change != 0 && t.hasLabel(node) {
		if value == 0 {
			t.nonZero--
		} else if change == value {
			t.nonZero++
		}
		t.byNode[node.Index] = value
		t.byDomain[t.Domain[node.Index]] += change
		t.total += int64(change)
	}
}

// inDomainOf returns the sum over the node's domain.
func (t *domainCounts) inDomainOf(node *scheduler.Node) int32 {
	if !t.hasLabel(node) {
		return 0
	}
	return t.byDomain[t.Domain[node.Index]]
}

// isOnlyNodeInDomain reports whether the node is a whole domain, as it is for its hostname.
func (t *domainCounts) isOnlyNodeInDomain(node *scheduler.Node) bool {
	return t.hasLabel(node) && t.Size[t.Domain[node.Index]] == 1
}

// class is equal for nodes whose sums stay equal until one of them changes: those of
// one domain, and those that are alone in theirs with the same value.
func (t *domainCounts) class(node *scheduler.Node) uint64 {
	if t.isOnlyNodeInDomain(node) {
		return uint64(t.byNode[node.Index])<<1 | 1
	}
	return uint64(t.Domain[node.Index]) << 1
}
