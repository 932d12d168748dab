package scheduling

import (
	"hash/fnv"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// nodeTable holds the nodes in one array, and a log of which have changed.
// It is the scheduler.Cluster that plugins see.
type nodeTable struct {
	taintSets [][]corev1.Taint
	nodes     []scheduler.Node
	meta      []nodeMeta
	// tieBreakers breaks ties. A node's is drawn again when its pod count changes.
	tieBreakers []uint32
	byName      map[string]int32
	seed        uint64
	parallel    Parallel

	// epoch rises when nodes join, leave or are relabelled, which may renumber nodes
	// and domains and so ends every kept evaluation.
	epoch      uint64
	topologies map[string]*scheduler.Topology

	// log holds the changes from position logStart on.
	log      []logEntry
	logStart uint64
}

type logEntry struct {
	node int32
	// namespace stands for that of the pod that came or went, and is 0 for a change of the node itself.
	namespace uint32
}

// allNamespaces marks a change that matters to pods in every namespace, such as a change to the Node object.
const allNamespaces = 0

func namespaceKey(pod *scheduler.Shape) uint32 {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(pod.Pod.Namespace))
	return hash.Sum32() | 1
}

type nodeMeta struct {
	nameHash uint64
	// lastChange is the log position after the node's latest entry.
	lastChange uint64
}

func newNodeTable(seed uint64, parallel Parallel) *nodeTable {
	return &nodeTable{byName: map[string]int32{}, seed: seed, parallel: parallel, topologies: map[string]*scheduler.Topology{}}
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

// inParallel calls work on ranges of node indexes that together cover all.
func (t *nodeTable) inParallel(work func(from, to int)) {
	if t.parallel == nil {
		work(0, len(t.nodes))
		return
	}
	t.parallel(len(t.nodes), work)
}

func (t *nodeTable) get(name string) *scheduler.Node {
	if i, found := t.byName[name]; found {
		return &t.nodes[i]
	}
	return nil
}

func (t *nodeTable) add(object *corev1.Node) {
	index := int32(len(t.nodes))
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(object.Name))
	t.byName[object.Name] = index
	t.nodes = append(t.nodes, scheduler.Node{Index: index})
	t.meta = append(t.meta, nodeMeta{nameHash: Mix(t.seed, hash.Sum64())})
	t.tieBreakers = append(t.tieBreakers, 0)
	t.setObject(&t.nodes[index], object)
	t.logChange(&t.nodes[index], allNamespaces)
	t.newEpoch()
}

func (t *nodeTable) update(object *corev1.Node) {
	node := t.get(object.Name)
	if !maps.Equal(node.Object.Labels, object.Labels) {
		t.newEpoch()
	}
	t.setObject(node, object)
	t.logChange(node, allNamespaces)
}

// setObject lets nodes with the same taints, such as those of a pool or a lost zone, share one copy, which stays in the processor's cache.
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

func (t *nodeTable) remove(name string) {
	index := t.byName[name]
	last := len(t.nodes) - 1
	t.nodes[index] = t.nodes[last]
	t.meta[index] = t.meta[last]
	t.tieBreakers[index] = t.tieBreakers[last]
	t.nodes[index].Index = index
	t.byName[t.nodes[index].Object.Name] = index
	delete(t.byName, name)

	t.nodes[last] = scheduler.Node{}
	t.nodes = t.nodes[:last]
	t.meta = t.meta[:last]
	t.tieBreakers = t.tieBreakers[:last]
	t.newEpoch()
}

func (t *nodeTable) newEpoch() {
	t.epoch++
	clear(t.topologies)
}

// logEnd is the end of the log.
func (t *nodeTable) logEnd() uint64 { return t.logStart + uint64(len(t.log)) }

// logChange records that the node or its pods have changed.
func (t *nodeTable) logChange(node *scheduler.Node, namespace uint32) {
	// Old entries are dropped, because rebuilding a cache entry is as fast as replaying more than this many.
	keep := 16*len(t.nodes) + 64
	if len(t.log) >= 2*keep {
		dropped := len(t.log) - keep
		copy(t.log, t.log[dropped:])
		t.log = t.log[:keep]
		t.logStart += uint64(dropped)
	}
	t.log = append(t.log, logEntry{node.Index, namespace})
	meta := &t.meta[node.Index]
	meta.lastChange = t.logEnd()
	t.tieBreakers[node.Index] = uint32(Mix(meta.nameHash, uint64(len(node.Pods))) >> 32)
}

// changedSince calls visit once for each node that has changed since the position.
func (t *nodeTable) changedSince(position uint64, visit func(*scheduler.Node)) {
	for _, entry := range t.log[position-t.logStart:] {
		position++
		if t.meta[entry.node].lastChange == position {
			visit(&t.nodes[entry.node])
		}
	}
}

// changedInNamespaceSince is changedSince without the pods of other namespaces than this one's. It may visit a node twice.
func (t *nodeTable) changedInNamespaceSince(pod *scheduler.Shape, position uint64, visit func(*scheduler.Node)) {
	namespace := namespaceKey(pod)
	for _, entry := range t.log[position-t.logStart:] {
		if entry.namespace == allNamespaces || entry.namespace == namespace {
			visit(&t.nodes[entry.node])
		}
	}
}
