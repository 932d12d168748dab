package scheduler

// MaxScore is the highest score that a plugin can give a node, after normalization. The lowest is zero.
const MaxScore = 100

// Plugin is a scheduler plugin. It must also implement at least one of [FilterPlugin], [ScorePlugin],
// [ReservePlugin], [PermitPlugin] and [PreBindPlugin]. It may implement [Scoped] and [Stamped].
type Plugin interface {
	// Name returns the name by which a KubeSchedulerConfiguration refers to the plugin. It must be constant.
	Name() string
}

// FilterPlugin rules out nodes. It covers kube-scheduler's PreFilter and Filter extension points.
type FilterPlugin interface {
	Plugin
	// PreFilter returns the filter for pods of this shape, or nil if the plugin accepts every node.
	//
	// A non-nil Rejection rules out every node at once, whatever the filters return. The pod then preempts nothing.
	PreFilter(pod *Shape, cluster Cluster) (Filter, *Rejection)
}

// Filter checks nodes for the pods of one shape.
type Filter interface {
	// Filter returns nil if the pod can run on the node. It may be called for every node, so it should return a
	// Rejection that was allocated beforehand. The scheduler never modifies a Rejection.
	//
	// The node may be a copy, with the same Index, from which preemption victims have been removed or to which
	// nominated pods have been added. So read the node's pods from the argument, not from [Cluster.Nodes].
	Filter(node *Node) *Rejection
}

// Rejection says why a pod cannot run on a node.
type Rejection struct {
	// Reasons appear in the pod's PodScheduled condition and FailedScheduling event, each after the number of nodes
	// that were rejected for it. So a reason should not name a node, and should read well after a number:
	// "node(s) had no GPU" becomes "3 node(s) had no GPU".
	Reasons []string
	// Preemptible is true if removing pods from the node could make the filter accept it. Preemption considers only
	// such nodes. True corresponds to kube-scheduler's Unschedulable, and false to UnschedulableAndUnresolvable.
	Preemptible bool
}

// ScorePlugin ranks the feasible nodes, which are those that pass every filter. It covers kube-scheduler's
// PreScore and Score extension points. The pod goes to the node with the highest weighted sum of scores.
type ScorePlugin interface {
	Plugin
	// PreScore returns the scorer for pods of this shape, or nil if the plugin has no preference among nodes.
	// It is called before the nodes are filtered. A scorer that needs the feasible nodes implements [Surveyor].
	PreScore(pod *Shape, cluster Cluster) Scorer
}

// Scorer scores nodes for the pods of one shape. It may also implement [Normalizer] and [Surveyor].
type Scorer interface {
	// Score returns a score from 0 to MaxScore, where higher is better. A score outside that range is clamped.
	// A [Normalizer] may return a raw score of any size.
	//
	// Score must not rely on being called for each feasible node, or only for feasible nodes. The scheduler caches
	// scores, and skips those that cannot affect its choice.
	Score(node *Node) int64
}

// Normalizer is a [Scorer] whose raw scores are meaningful only relative to each other. It corresponds to
// kube-scheduler's NormalizeScore.
type Normalizer interface {
	// Normalize maps the raw scores of the feasible nodes to the range 0 to MaxScore, in place.
	//
	// One entry may stand for many nodes that have the same raw score. So the result may depend on the lowest and
	// highest scores, but not on their number, sum or order. Normalize must not keep the slice.
	Normalize(scores []int64)
}

// Surveyor is a [Scorer] that needs to see all feasible nodes before it scores any, for example to count their
// zones. Its plugin must not have [NodeScope].
type Surveyor interface {
	// Survey is called before each round of calls to Score. It must not modify or keep the slice.
	Survey(feasible []Candidate)
}

// Candidate represents one or more feasible nodes that every [Tracker] puts in the same class.
type Candidate struct {
	// Node is one of those nodes.
	Node *Node
	// Count is the number of those nodes, including Node.
	Count int
}

// Scope says what a plugin's result for a node depends on, besides the pod's shape. It determines how much the
// scheduler can cache. A plugin whose results depend on more than it declares causes wrong placements.
type Scope uint8

const (
	// ClusterScope means that a result may depend on anything. It is the scope of a plugin that is not [Scoped].
	// PreFilter and PreScore are called again for every pod, and nothing is cached. A pod that the plugin rejects
	// is retried when the cluster changes, and every five minutes.
	ClusterScope Scope = iota
	// NodeScope means that a result depends only on the node and its pods. The result is cached until the node
	// changes, as [Node.Object] defines that, or until its pods do. The plugin's Filter and Score methods may be
	// called from several goroutines at once, so they must not modify shared state.
	NodeScope
	// DomainScope means that a result also depends on other nodes and their pods, such as those in the same zone.
	// The plugin's filters and scorers must implement [Tracker].
	DomainScope
)

// Scoped is a [Plugin] that declares its scope.
type Scoped interface {
	// Scope returns the scope of both the plugin's filters and its scorers. It must be constant.
	Scope() Scope
}

// Tracker is a [Filter] or [Scorer] with [DomainScope]. It maintains its own counts over the cluster, such as the
// number of matching pods in each zone.
type Tracker interface {
	// Track updates the counts from the node's current state, replacing whatever was recorded for that Index.
	//
	// It is called for every node after PreFilter or PreScore. Before each later pod, it is called for the nodes
	// that have changed or whose pods have. To try out a preemption or a nominated pod, the scheduler calls it
	// with a modified copy of a node, and afterwards with the real node again. That replaces kube-scheduler's
	// AddPod and RemovePod.
	Track(node *Node)
	// Class returns the node's equivalence class, for example a number for its zone. The scheduler asks about
	// only one node of a class, so nodes of the same class must get the same result, however the counts change
	// elsewhere. A node's class may change only when Track is called for that node.
	//
	// Class may be called from several goroutines at once, so it must not modify the tracker.
	Class(node *Node) uint64
}

// Stamped is a [Scoped] filter or score plugin whose results also depend on data other than pods and nodes.
// The scheduler is not told when that data changes. So a pod that the plugin rejects is retried every five
// minutes, as well as when the cluster changes.
type Stamped interface {
	// Stamp returns a version of that data, as far as it affects the shape. When the stamp changes, the scheduler
	// drops what it cached for the shape, and calls PreFilter and PreScore again. Stamp is called for every pod,
	// so it must be fast.
	Stamp(pod *Shape) uint64
}

// Cluster is the set of nodes.
//
// The scheduler drops all filters and scorers when a node is added, removed or relabelled. So a filter or
// scorer may keep a [Topology], and may keep data by [Node.Index]. Call the methods from PreFilter or
// PreScore, because they are not safe for concurrent use.
type Cluster interface {
	// Nodes returns all nodes, ordered by Index. The caller must not modify or keep the slice.
	Nodes() []Node
	// Topology groups the nodes by the value of a label, such as a topologyKey. The result is shared, and never nil.
	Topology(label string) *Topology
}

// Topology groups nodes into domains. A domain is the set of nodes that have the same value for a label.
// Domains are numbered from zero.
type Topology struct {
	// Domain holds each node's domain number, or NoDomain. It is indexed by [Node.Index].
	Domain []int32
	// Size holds the number of nodes in each domain. It is indexed by domain number.
	Size []int32
}

// NoDomain is the domain of a node that does not have the label.
const NoDomain = -1
