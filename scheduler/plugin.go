// Package scheduler defines the plugins of Muster's scheduler, and the pods and
// nodes as plugins see them.
//
// A plugin is asked once for each [Shape], which stands for all pods that are
// alike in what bears on placement, and answers with a [Filter] or a [Scorer]
// that the scheduler then applies to nodes. By declaring a [Scope], a plugin lets
// the scheduler keep its answers and ask again only about nodes that changed.
//
// Plugins must be deterministic, and must neither change nor keep a [Node].
package scheduler

// MaxScore is the highest score of a node after normalization. The lowest is zero.
const MaxScore = 100

// Plugin is one or more of [FilterPlugin], [ScorePlugin], [ReservePlugin], [PermitPlugin]
// and [PreBindPlugin].
type Plugin interface {
	// Name is what a scheduler configuration calls the plugin.
	Name() string
}

// FilterPlugin rules out nodes.
type FilterPlugin interface {
	Plugin
	// PreFilter returns the filter for pods of this shape, or nil when any node
	// will do. A rejection rules out every node at once.
	PreFilter(pod *Shape, cluster Cluster) (Filter, *Rejection)
}

// Filter judges nodes for one shape.
type Filter interface {
	// Filter returns nil if the pod may run on the node. It is called for every
	// node, so it should return rejections that it made beforehand.
	Filter(node *Node) *Rejection
}

// Rejection says why a pod cannot run on a node.
type Rejection struct {
	// Reasons are counted over all nodes, so they name no node, and read well after
	// a number: "3 node(s) had no GPU".
	Reasons []string
	// Preemptible is set if removing pods from the node could change the answer.
	Preemptible bool
}

// ScorePlugin ranks the nodes that pass every filter.
type ScorePlugin interface {
	Plugin
	// PreScore returns the scorer for pods of this shape, or nil to rank all nodes alike.
	PreScore(pod *Shape, cluster Cluster) Scorer
}

// Scorer scores nodes for one shape.
type Scorer interface {
	// Score is between 0 and MaxScore, unless the scorer is a [Normalizer].
	Score(node *Node) int64
}

// Normalizer is a [Scorer] whose raw scores mean something only beside each other.
type Normalizer interface {
	// Normalize maps the raw scores of the feasible nodes onto 0 to MaxScore, in
	// place. One entry may stand for many nodes with that raw score.
	Normalize(scores []int64)
}

// Surveyor is a [Scorer] that looks at the feasible nodes before it scores any.
// Its plugin cannot have [NodeScope].
type Surveyor interface {
	Survey(feasible []Candidate)
}

// Candidate stands for Count feasible nodes that every [Tracker] puts in one class.
type Candidate struct {
	Node  *Node
	Count int
}

// Scope is what a plugin's answer about a node depends on, besides the pod.
type Scope uint8

const (
	// ClusterScope promises nothing, so the plugin is run afresh for every pod.
	// It is the scope of a plugin that declares none.
	ClusterScope Scope = iota
	// NodeScope promises that the answer depends on that node and its pods alone.
	// The plugin's filters and scorers may be called from several goroutines at once.
	NodeScope
	// DomainScope is for answers that depend on other nodes, such as those of the
	// same zone. The plugin's filters and scorers must implement [Tracker].
	DomainScope
)

// Scoped is a [Plugin] that declares its scope.
type Scoped interface {
	Scope() Scope
}

// Tracker is a [Filter] or [Scorer] that keeps counts over the cluster.
type Tracker interface {
	// Track is called for every node at first, and again for a node whenever it or
	// its pods have changed.
	Track(node *Node)
	// Class sorts nodes into those that always get the same answer, so that the
	// scheduler need ask about only one of them. A node's class may change only
	// when that node is tracked.
	Class(node *Node) uint64
}

// Stamped is a scoped [Plugin] that reads more than the pod and the nodes.
type Stamped interface {
	// Stamp changes whenever the plugin's kept answers for the shape are out of date.
	Stamp(pod *Shape) uint64
}

// Cluster is the set of nodes. Kept filters and scorers are dropped when a node
// joins, leaves or is relabelled, so its answers hold for as long as they live.
type Cluster interface {
	// Nodes are in the order of their Index.
	Nodes() []Node
	// Topology groups the nodes by the value of a label.
	Topology(label string) *Topology
}

// Topology numbers the values that nodes have for one label, from zero.
type Topology struct {
	// Domain is each node's number, by node index, or NoDomain.
	Domain []int32
	// Size is how many nodes each domain has.
	Size []int32
}

// NoDomain is the domain of a node that lacks the label.
const NoDomain = -1
