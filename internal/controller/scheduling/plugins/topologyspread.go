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

// PodTopologySpread applies a pod's topologySpreadConstraints. A pod without any gets the default constraints,
// which count the pods of its Services and its controller. DoNotSchedule constraints filter, and ScheduleAnyway
// constraints score.
type PodTopologySpread struct {
	dependsOnDomains
	readsNeighbours
	view     *cluster.View
	defaults []corev1.TopologySpreadConstraint
	// systemDefaults is set for defaultingType System. Those constraints also score nodes that lack one of the
	// labels, because many clusters have no zones.
	systemDefaults bool
}

// NewPodTopologySpread returns the plugin with the given defaultConstraints. Nil selects the system's defaults, and
// an empty slice selects none.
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

// Stamp implements scheduler.Stamped. Only the default constraints depend on other objects.
func (p *PodTopologySpread) Stamp(pod *scheduler.Shape) uint64 {
	if len(pod.Pod.Spec.TopologySpreadConstraints) > 0 {
		return 0
	}
	_, ownerStamp := p.ownerSelector(pod.Pod)
	return scheduling.Mix(p.view.Services.Version(), ownerStamp)
}

// VisitLabelsRead implements scheduling.LabelReader. Two pods that agree in the labels of all their Services have the same
// Services.
func (p *PodTopologySpread) VisitLabelsRead(pod *scheduler.Shape, visit func(key string)) {
	for _, constraint := range pod.Pod.Spec.TopologySpreadConstraints {
		visitKeys(constraint.LabelSelector, visit)
		for _, key := range constraint.MatchLabelKeys {
			visit(key)
		}
	}
	if len(pod.Pod.Spec.TopologySpreadConstraints) > 0 {
		return
	}
	owner, _ := p.ownerSelector(pod.Pod)
	visitKeys(owner, visit)
	for _, service := range p.view.ServicesSelecting(pod.Pod) {
		for key := range service.Spec.Selector {
			visit(key)
		}
	}
}

// ownerSelector returns the selector of the pod's controller, or nil, and a stamp that changes with the
// selector. For an immutable selector the stamp is the creation time, since only a new object can have a new
// selector.
func (p *PodTopologySpread) ownerSelector(pod *corev1.Pod) (*metav1.LabelSelector, uint64) {
	owner := cluster.ControllerOf(pod)
	switch {
	case cluster.KindReplicaSet.MatchesOwner(owner):
		if rs := p.view.ReplicaSets.Get(pod.Namespace, owner.Name); rs != nil {
			return rs.Spec.Selector, uint64(rs.CreationTimestamp.Unix())
		}
	case cluster.KindStatefulSet.MatchesOwner(owner):
		if set := p.view.StatefulSets.Get(pod.Namespace, owner.Name); set != nil {
			return set.Spec.Selector, uint64(set.CreationTimestamp.Unix())
		}
	case cluster.KindReplicationController.MatchesOwner(owner):
		// A ReplicationController's selector can be edited, so its generation is part of the stamp.
		if rc := p.view.ReplicationControllers.Get(pod.Namespace, owner.Name); rc != nil {
			return &metav1.LabelSelector{MatchLabels: rc.Spec.Selector}, uint64(rc.CreationTimestamp.Unix() + rc.Generation)
		}
	}
	return nil, 0
}

// defaultSelector returns the selector for the default constraints. It matches the pods that are in all of this
// pod's Services and that its controller's selector matches. It is empty if the pod has neither.
func (p *PodTopologySpread) defaultSelector(pod *corev1.Pod) labels.Selector {
	shared := labels.Set{}
	for _, service := range p.view.ServicesSelecting(pod) {
		maps.Copy(shared, service.Spec.Selector)
	}
	owner, _ := p.ownerSelector(pod)
	requirements, _ := cluster.Selector(owner).Requirements()
	return labels.SelectorFromValidatedSet(shared).Add(requirements...)
}

// constraintSelector returns a constraint's labelSelector, narrowed to the pod's own values for matchLabelKeys.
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

// spreadConstraint is one constraint of one shape, with the counts of the pods that match it.
type spreadConstraint struct {
	domainCounts
	spec       *corev1.TopologySpreadConstraint
	byHostname bool
	maxSkew    int32
	minDomains int
	selector   scheduler.Selector
	// required are the labels that the selector requires.
	required []scheduling.Label
	// emptySelector marks a selector without requirements. As in stock, it matches the pod being scheduled, but
	// counts no existing pod.
	emptySelector bool
	// sameAsPrevious is set if the previous constraint has the same selector, so that its count can be reused.
	sameAsPrevious bool
	// These are set if nodeAffinityPolicy and nodeTaintsPolicy are Honor.
	honorAffinity, honorTaints bool
}

func newSpreadConstraint(
	spec *corev1.TopologySpreadConstraint, selector labels.Selector, nodes scheduler.Cluster,
) spreadConstraint {
	const honor, ignore = corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore
	return spreadConstraint{
		domainCounts:  newDomainCounts(nodes.Topology(spec.TopologyKey)),
		spec:          spec,
		byHostname:    spec.TopologyKey == corev1.LabelHostname,
		maxSkew:       spec.MaxSkew,
		minDomains:    int(ptr.Deref(spec.MinDomains, 1)),
		selector:      scheduler.NewSelector(selector),
		required:      scheduling.LabelsRequiredBy(selector),
		emptySelector: selector.Empty(),
		honorAffinity: ptr.Deref(spec.NodeAffinityPolicy, honor) == honor,
		honorTaints:   ptr.Deref(spec.NodeTaintsPolicy, ignore) == honor,
	}
}

// spreadCounter is what the filter and the scorer have in common.
type spreadCounter struct {
	pod *corev1.Pod
	// matchesNodeAffinity is nil if the pod may use any node.
	matchesNodeAffinity func(*corev1.Node) bool
	constraints         []spreadConstraint
	// honorsTaints is set if any of the constraints does.
	honorsTaints bool
}

// newCounter prepares the pod's constraints, or else the default ones, that have the given whenUnsatisfiable.
func (p *PodTopologySpread) newCounter(
	pod *corev1.Pod, nodes scheduler.Cluster, action corev1.UnsatisfiableConstraintAction,
) spreadCounter {
	counter := spreadCounter{pod: pod, matchesNodeAffinity: requiredNodeMatcher(pod)}
	specs := pod.Spec.TopologySpreadConstraints
	var defaultSelector labels.Selector
	if len(specs) == 0 {
		hasAction := func(spec corev1.TopologySpreadConstraint) bool { return spec.WhenUnsatisfiable == action }
		if !slices.ContainsFunc(p.defaults, hasAction) {
			return counter
		}
		defaultSelector = p.defaultSelector(pod)
		if defaultSelector.Empty() {
			return counter
		}
		specs = p.defaults
	}
	var previous labels.Selector
	for i := range specs {
		spec := &specs[i]
		if spec.WhenUnsatisfiable != action {
			continue
		}
		selector := defaultSelector
		if selector == nil {
			selector = constraintSelector(pod, spec)
		}
		constraint := newSpreadConstraint(spec, selector, nodes)
		constraint.sameAsPrevious = previous != nil && previous.String() == selector.String()
		counter.constraints = append(counter.constraints, constraint)
		counter.honorsTaints = counter.honorsTaints || constraint.honorTaints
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

// isEligible reports whether the node counts for the constraint, by its nodeAffinityPolicy and nodeTaintsPolicy.
func (s *spreadCounter) isEligible(c *spreadConstraint, node *scheduler.Node) bool {
	if c.honorAffinity && s.matchesNodeAffinity != nil && !s.matchesNodeAffinity(node.Object) {
		return false
	}
	return !c.honorTaints || !cluster.HasUntoleratedTaint(node.Taints, s.pod.Spec.Tolerations)
}

// count returns how many pods on the node the constraint counts: those that match its selector, are in the same
// namespace, and are not terminating. The caller passes the result for the previous constraint.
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

// IsSelective implements scheduling.SelectiveTracker. The labels of a node cannot change under a tracker, but its taints can.
func (s *spreadCounter) IsSelective() bool { return !s.honorsTaints }

// VisitCounted implements scheduling.SelectiveTracker.
func (s *spreadCounter) VisitCounted(residents *scheduling.Residents, visit func(*scheduler.Shape)) {
	for i := range s.constraints {
		c := &s.constraints[i]
		if c.sameAsPrevious || c.emptySelector {
			continue
		}
		residents.VisitWith(c.required, func(shape *scheduler.Shape) {
			if shape.Pod.Namespace == s.pod.Namespace && c.selector.Matches(shape) {
				visit(shape)
			}
		})
	}
}
