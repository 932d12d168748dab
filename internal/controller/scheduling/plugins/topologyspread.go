package plugins

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// PodTopologySpread applies topology spread constraints: a pod's own, or else the defaults,
// which count the pods of its Services and its controller.
type PodTopologySpread struct {
	dependsOnDomains
	view     *cluster.View
	defaults []corev1.TopologySpreadConstraint
	// systemDefaults are lenient with nodes that lack a label, as many clusters have no zones.
	systemDefaults bool
}

// NewPodTopologySpread returns the plugin with the given default constraints or, if nil, the system's.
func NewPodTopologySpread(view *cluster.View, defaults []corev1.TopologySpreadConstraint) *PodTopologySpread {
	if defaults != nil {
		return &PodTopologySpread{view: view, defaults: defaults}
	}
	return &PodTopologySpread{view: view, systemDefaults: true, defaults: []corev1.TopologySpreadConstraint{
		{TopologyKey: corev1.LabelHostname, MaxSkew: 3, WhenUnsatisfiable: corev1.ScheduleAnyway},
		{TopologyKey: corev1.LabelTopologyZone, MaxSkew: 5, WhenUnsatisfiable: corev1.ScheduleAnyway},
	}}
}

// Name implements scheduler.Plugin.
func (*PodTopologySpread) Name() string { return "PodTopologySpread" }

// Reads implements scheduling.Reader.
func (*PodTopologySpread) Reads() []cluster.Kind {
	return []cluster.Kind{cluster.KindService, cluster.KindReplicaSet, cluster.KindReplicationController, cluster.KindStatefulSet}
}

// Stamp implements scheduler.Stamped.
func (p *PodTopologySpread) Stamp(pod *scheduler.Shape) uint64 {
	if len(pod.Pod.Spec.TopologySpreadConstraints) > 0 {
		return 0
	}
	_, ownerStamp := p.ownerSelector(pod.Pod)
	return scheduling.Mix(p.view.Services.Version(), ownerStamp)
}

// ownerSelector returns the selector of the pod's controller, and a number that changes with it.
func (p *PodTopologySpread) ownerSelector(pod *corev1.Pod) (*metav1.LabelSelector, uint64) {
	switch owner := cluster.ControllerOf(pod); {
	case cluster.KindReplicaSet.MatchesOwner(owner):
		if rs := p.view.ReplicaSets.Get(pod.Namespace, owner.Name); rs != nil {
			return rs.Spec.Selector, uint64(rs.CreationTimestamp.Unix())
		}
	case cluster.KindStatefulSet.MatchesOwner(owner):
		if set := p.view.StatefulSets.Get(pod.Namespace, owner.Name); set != nil {
			return set.Spec.Selector, uint64(set.CreationTimestamp.Unix())
		}
	case cluster.KindReplicationController.MatchesOwner(owner):
		// Unlike the other two, its selector can be edited.
		if rc := p.view.ReplicationControllers.Get(pod.Namespace, owner.Name); rc != nil {
			return &metav1.LabelSelector{MatchLabels: rc.Spec.Selector}, uint64(rc.CreationTimestamp.Unix() + rc.Generation)
		}
	}
	return nil, 0
}

// defaultSelector selects the pods that share all of this one's Services, and its controller's selector.
func (p *PodTopologySpread) defaultSelector(pod *corev1.Pod) labels.Selector {
	shared := labels.Set{}
	for _, service := range p.view.Services.In(pod.Namespace) {
		if labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			maps.Copy(shared, service.Spec.Selector)
		}
	}
	owner, _ := p.ownerSelector(pod)
	requirements, _ := cluster.Selector(owner).Requirements()
	return labels.SelectorFromValidatedSet(shared).Add(requirements...)
}

func constraintSelector(pod *corev1.Pod, c *corev1.TopologySpreadConstraint) labels.Selector {
	own := labels.Set{}
	for _, key := range c.MatchLabelKeys {
		if value, found := pod.Labels[key]; found {
			own[key] = value
		}
	}
	requirements, _ := labels.SelectorFromValidatedSet(own).Requirements()
	return cluster.Selector(c.LabelSelector).Add(requirements...)
}

// spreadConstraint is one constraint of one shape, with the pods that it counts.
type spreadConstraint struct {
	domainCounts
	spec       *corev1.TopologySpreadConstraint
	byHostname bool
	maxSkew    int32
	minDomains int
	selector   scheduler.Selector
	// emptySelector is for the empty selector, which matches the pod itself yet counts none.
	emptySelector bool
	// sameAsPrevious spares counting a node's pods twice.
	sameAsPrevious             bool
	honorAffinity, honorTaints bool
}

// spreadCounter is what the filter and the scorer have in common.
type spreadCounter struct {
	pod                 *corev1.Pod
	matchesNodeAffinity func(*corev1.Node) bool
	constraints         []spreadConstraint
}

func (p *PodTopologySpread) newCounter(pod *corev1.Pod, nodes scheduler.Cluster, action corev1.UnsatisfiableConstraintAction) spreadCounter {
	counter := spreadCounter{pod: pod, matchesNodeAffinity: requiredNodeMatcher(pod)}
	constraints := pod.Spec.TopologySpreadConstraints
	var peers labels.Selector
	if len(constraints) == 0 {
		if !slices.ContainsFunc(p.defaults, func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == action }) {
			return counter
		}
		if peers = p.defaultSelector(pod); !peers.Empty() {
			constraints = p.defaults
		}
	}
	var previous labels.Selector
	for i := range constraints {
		c, selector := &constraints[i], peers
		if c.WhenUnsatisfiable != action {
			continue
		}
		if peers == nil {
			selector = constraintSelector(pod, c)
		}
		counter.constraints = append(counter.constraints, spreadConstraint{
			domainCounts: newDomainCounts(nodes.Topology(c.TopologyKey)),
			spec:         c,
			byHostname:   c.TopologyKey == corev1.LabelHostname,
			maxSkew:      c.MaxSkew, minDomains: int(ptr.Deref(c.MinDomains, 1)),
			selector: scheduler.NewSelector(selector), emptySelector: selector.Empty(),
			sameAsPrevious: previous != nil && previous.String() == selector.String(),
			honorAffinity:  ptr.Deref(c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor,
			honorTaints:    ptr.Deref(c.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor,
		})
		previous = selector
	}
	return counter
}

func (s *spreadCounter) hasEveryLabel(node *scheduler.Node) bool {
	for i := range s.constraints {
		if !s.constraints[i].hasLabel(node) {
			return false
		}
	}
	return true
}

// isEligible reports whether the constraint's node policies let the node take part.
func (s *spreadCounter) isEligible(c *spreadConstraint, node *scheduler.Node) bool {
	return (!c.honorAffinity || s.matchesNodeAffinity == nil || s.matchesNodeAffinity(node.Object)) &&
		(!c.honorTaints || !cluster.Repels(node.Taints, s.pod.Spec.Tolerations))
}

// count returns how many pods on the node the constraint selects, given that number
// for the constraint before it.
func (s *spreadCounter) count(c *spreadConstraint, node *scheduler.Node, previous int32) int32 {
	if c.sameAsPrevious {
		return previous
	}
	if !c.selector.MayMatchOn(node) {
		return 0
	}
	var count int32
	for i := range node.Pods {
		pod := &node.Pods[i]
		if c.selector.MatchesResident(pod) && !pod.Terminating && !c.emptySelector && pod.Shape.Pod.Namespace == s.pod.Namespace {
			count++
		}
	}
	return count
}

// Class implements scheduler.Tracker.
func (s *spreadCounter) Class(node *scheduler.Node) uint64 {
	var class uint64
	for i := range s.constraints {
		class = scheduling.Mix(class, s.constraints[i].class(node))
	}
	return class
}

// BoundToNamespace implements scheduling.NamespaceBound.
func (*spreadCounter) BoundToNamespace() {}
