package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// NodeAffinity applies a pod's nodeSelector and node affinity.
type NodeAffinity struct {
	dependsOnNode
	// The profile adds these to every pod's own.
	addedRequired  *nodeaffinity.NodeSelector
	addedPreferred []corev1.PreferredSchedulingTerm
}

var (
	podNodeAffinityMismatch = unresolvable("node(s) didn't match Pod's node affinity/selector")
	addedAffinityMismatch   = unresolvable("node(s) didn't match scheduler-enforced node affinity")
)

// NewNodeAffinity returns the plugin, with an affinity that it adds to every pod's.
func NewNodeAffinity(added corev1.NodeAffinity) (*NodeAffinity, error) {
	p := &NodeAffinity{addedPreferred: added.PreferredDuringSchedulingIgnoredDuringExecution}
	_, err := nodeaffinity.NewPreferredSchedulingTerms(p.addedPreferred)
	if required := added.RequiredDuringSchedulingIgnoredDuringExecution; required != nil && err == nil {
		p.addedRequired, err = nodeaffinity.NewNodeSelector(required)
	}
	return p, err
}

// Name implements scheduler.Plugin.
func (*NodeAffinity) Name() string { return "NodeAffinity" }

func nodeAffinityOf(pod *corev1.Pod) corev1.NodeAffinity {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return corev1.NodeAffinity{}
	}
	return *pod.Spec.Affinity.NodeAffinity
}

// requiredNodeMatcher returns the test for the nodes that a pod selects, or nil if it selects all.
func requiredNodeMatcher(pod *corev1.Pod) func(*corev1.Node) bool {
	if len(pod.Spec.NodeSelector) == 0 && nodeAffinityOf(pod).RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(node *corev1.Node) bool {
		matches, _ := required.Match(node) // a term that does not parse matches nothing
		return matches
	}
}

// PreFilter implements scheduler.FilterPlugin.
func (p *NodeAffinity) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	selects := requiredNodeMatcher(pod.Pod)
	if selects == nil && p.addedRequired == nil {
		return nil, nil
	}
	return &nodeAffinityFilter{added: p.addedRequired, selects: selects}, nil
}

// nodeAffinityFilter checks the profile's addedAffinity and then the pod's own. Either may be nil.
type nodeAffinityFilter struct {
	added   *nodeaffinity.NodeSelector
	selects func(*corev1.Node) bool
}

func (f *nodeAffinityFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	switch {
	case f.added != nil && !f.added.Match(node.Object):
		return addedAffinityMismatch
	case f.selects != nil && !f.selects(node.Object):
		return podNodeAffinityMismatch
	}
	return nil
}

// Cause implements scheduling.CauseReporter.
func (*nodeAffinityFilter) Cause(*scheduler.Node) scheduling.Cause {
	return scheduling.NodeNotSelected{}
}

// PreScore implements scheduler.ScorePlugin.
func (p *NodeAffinity) PreScore(pod *scheduler.Shape, _ scheduler.Cluster) scheduler.Scorer {
	terms := slices.Concat(p.addedPreferred, nodeAffinityOf(pod.Pod).PreferredDuringSchedulingIgnoredDuringExecution)
	if len(terms) == 0 {
		return nil
	}
	preferred, err := nodeaffinity.NewPreferredSchedulingTerms(terms)
	if err != nil {
		return nil // a preference must never block a pod
	}
	return nodeAffinityScorer{preferred}
}

type nodeAffinityScorer struct {
	terms *nodeaffinity.PreferredSchedulingTerms
}

func (p nodeAffinityScorer) Score(node *scheduler.Node) int64 { return p.terms.Score(node.Object) }
func (nodeAffinityScorer) Normalize(scores []int64)           { scaleToHighest(scores) }
