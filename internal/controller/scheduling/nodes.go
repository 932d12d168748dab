package scheduling

import (
	"hash/fnv"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/overlay"
	"github.com/muster-k8s/muster/scheduler"
)

// nodeTable holds the nodes in one array, and a change log from which cached results catch up. It is the
// scheduler.Cluster that plugins see.
type nodeTable struct {
	// taintSets holds recently seen lists of taints, for nodes to share: see setObject.
	taintSets [][]corev1.Taint
	// nodes, meta and tieBreakers are indexed by Node.Index. A pointer into nodes is valid only until a node is
	// added or removed.
	nodes []scheduler.Node
	meta  []nodeMeta
	// tieBreakers decide between nodes with equal scores. A node's value is a hash of the seed, its name and its
	// number of pods. So the choice is deterministic, but the same node does not win every tie.
	tieBreakers []uint32
	// usage is indexed like nodes.
	usage     []NodeUsage
	byName    overlay.Map[string, int32]
	residents Residents
	seed      uint64
	parallel  Parallel

	// epoch increases when a node is added, removed or relabelled. That may renumber nodes and topology domains,
	// so it invalidates every cache entry.
	epoch uint64
	// topologies caches the results of Topology, by label, for the current epoch.
	topologies map[string]*scheduler.Topology

	// log is the change log: it has the index of a node whenever that node, or the set of pods on it, changes. Positions
	// count all entries ever logged, and log[0] has the position logStart.
	log      []int32
	logStart uint64
}

// nodeMeta is the data about a node that plugins do not see.
type nodeMeta struct {
	// nameHash is a hash of the seed and the node's name.
	nameHash uint64
	// lastChange is the log position just after the node's latest entry.
	lastChange uint64
	// sharesPods is set while the node shares its pods with the table from which this one was forked.
	sharesPods bool
}

func newNodeTable(seed uint64, parallel Parallel) *nodeTable {
	return &nodeTable{seed: seed, parallel: parallel, topologies: map[string]*scheduler.Topology{}}
}

// Nodes implements scheduler.Cluster.
func (t *nodeTable) Nodes() []scheduler.Node { return t.nodes }

// Topology implements scheduler.Cluster.
func (t *nodeTable) Topology(label string) *scheduler.Topology {
	if topology := t.topologies[label]; topology != nil {
		return topology
	}
	topology := &scheduler.Topology{Domain: make([]int32, len(t.nodes))}
	domains := map[string]int32{}
	for i := range t.nodes {
		value, found := t.nodes[i].Object.Labels[label]
		if !found {
			topology.Domain[i] = scheduler.NoDomain
			continue
		}
		domain, known := domains[value]
		if !known {
			domain = int32(len(domains))
			domains[value] = domain
			topology.Size = append(topology.Size, 0)
		}
		topology.Domain[i] = domain
		topology.Size[domain]++
	}
	t.topologies[label] = topology
	return topology
}

// inParallel calls work on disjoint ranges that together cover all node indexes. The calls may be concurrent.
func (t *nodeTable) inParallel(work func(from, to int)) {
	if t.parallel == nil {
		work(0, len(t.nodes))
		return
	}
	t.parallel(len(t.nodes), work)
}

// get returns the named node, or nil.
func (t *nodeTable) get(name string) *scheduler.Node {
	if i, found := t.byName.Lookup(name); found {
		return &t.nodes[i]
	}
	return nil
}

// hashOf returns a hash of the seed and a name, with which to break a tie.
func (t *nodeTable) hashOf(name string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	return Mix(t.seed, hash.Sum64())
}

func (t *nodeTable) add(object *corev1.Node) {
	index := int32(len(t.nodes))
	t.byName.Set(object.Name, index)
	t.nodes = append(t.nodes, scheduler.Node{Index: index})
	t.meta = append(t.meta, nodeMeta{nameHash: t.hashOf(object.Name)})
	t.tieBreakers = append(t.tieBreakers, 0)
	t.usage = append(t.usage, NodeUsage{})
	t.setObject(&t.nodes[index], object)
	t.logChange(&t.nodes[index])
	t.newEpoch()
}

func (t *nodeTable) update(object *corev1.Node) {
	node := t.get(object.Name)
	if !maps.Equal(node.Object.Labels, object.Labels) {
		t.newEpoch()
	}
	t.setObject(node, object)
	t.logChange(node)
}

// setObject updates a node from its API object. Nodes with the same taints, such as those of a node pool or a
// failed zone, share one copy of them, which then stays in the CPU cache while the nodes are filtered.
func (t *nodeTable) setObject(node *scheduler.Node, object *corev1.Node) {
	const olderSetsKept = 32
	node.SetObject(object)
	if len(node.Taints) == 0 {
		return
	}
	i := slices.IndexFunc(t.taintSets, func(set []corev1.Taint) bool { return cluster.SameTaints(set, node.Taints) })
	if i < 0 {
		set := slices.Clone(node.Taints)
		for j := range set {
			set[j].TimeAdded = nil
		}
		dropped := max(len(t.taintSets)-olderSetsKept, 0)
		t.taintSets = append(t.taintSets[dropped:], set)
		i = len(t.taintSets) - 1
	}
	node.Taints = t.taintSets[i]
}

// remove deletes a node by moving the last node into its place.
func (t *nodeTable) remove(name string) {
	index := t.byName.Get(name)
	last := len(t.nodes) - 1
	for _, pod := range t.nodes[index].Pods {
		t.residents.remove(pod.Shape, index)
	}
	if int(index) != last {
		for _, pod := range t.nodes[last].Pods {
			t.residents.remove(pod.Shape, int32(last))
			t.residents.add(pod.Shape, residentPod{node: index, addedAt: t.logEnd()})
		}
	}
	t.nodes[index] = t.nodes[last]
	t.meta[index] = t.meta[last]
	t.tieBreakers[index] = t.tieBreakers[last]
	t.usage[index] = t.usage[last]
	t.nodes[index].Index = index
	t.byName.Set(t.nodes[index].Object.Name, index)
	t.byName.Delete(name)

	t.nodes[last] = scheduler.Node{}
	t.nodes = t.nodes[:last]
	t.meta = t.meta[:last]
	t.tieBreakers = t.tieBreakers[:last]
	t.usage = t.usage[:last]
	t.newEpoch()
}

func (t *nodeTable) addPod(node *scheduler.Node, pod scheduler.Resident) {
	t.ownPods(node)
	node.Add(pod)
	t.logChange(node)
	t.residents.add(pod.Shape, residentPod{node: node.Index, addedAt: t.logEnd()})
}

// removePod undoes addPod.
func (t *nodeTable) removePod(node *scheduler.Node, pod scheduler.Resident) {
	t.ownPods(node)
	node.Remove(pod.Shape.Pod.Namespace, pod.Name)
	t.logChange(node)
	t.residents.remove(pod.Shape, node.Index)
}

func (t *nodeTable) newEpoch() {
	t.epoch++
	clear(t.topologies)
}

// logEnd returns the position that the next log entry will have.
func (t *nodeTable) logEnd() uint64 { return t.logStart + uint64(len(t.log)) }

// logChange records that the node or its pods have changed, and updates the node's usage and tie-breaker.
func (t *nodeTable) logChange(node *scheduler.Node) {
	// Old entries are dropped, because rebuilding a cache entry is as fast as replaying more than this many.
	keep := 16*len(t.nodes) + 64
	if len(t.log) >= 2*keep {
		dropped := len(t.log) - keep
		copy(t.log, t.log[dropped:])
		t.log = t.log[:keep]
		t.logStart += uint64(dropped)
	}
	t.log = append(t.log, node.Index)
	t.meta[node.Index].lastChange = t.logEnd()
	t.usage[node.Index] = UsageOf(node)
	t.updateTieBreaker(node)
}

func (t *nodeTable) updateTieBreaker(node *scheduler.Node) {
	t.tieBreakers[node.Index] = uint32(Mix(t.meta[node.Index].nameHash, uint64(len(node.Pods))) >> 32)
}

// logSince returns the entries from a log position on. The position must be from the current epoch, and not before logStart.
func (t *nodeTable) logSince(position uint64) []int32 { return t.log[position-t.logStart:] }

// changedSince calls visit once for each node of logSince.
func (t *nodeTable) changedSince(position uint64, visit func(*scheduler.Node)) {
	for _, node := range t.logSince(position) {
		position++
		// A node that was logged several times is visited at its last entry.
		if t.meta[node].lastChange == position {
			visit(&t.nodes[node])
		}
	}
}

func (t *nodeTable) visitAll(visit func(*scheduler.Node)) {
	for i := range t.nodes {
		visit(&t.nodes[i])
	}
}
