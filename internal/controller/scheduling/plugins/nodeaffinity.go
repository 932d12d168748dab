package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// NodeAffinity filters by a pod's nodeSelector and required node affinity, and scores by its preferred node
// affinity.
type NodeAffinity struct {
	dependsOnNode
	readsNodeSelection
	// These are the profile's addedAffinity, which applies on top of every pod's own. Either may be nil.
	addedRequired  *nodeaffinity.NodeSelector
	addedPreferred []corev1.PreferredSchedulingTerm
	// addedRequiredTerms is addedRequired as it was configured, for Cause to report.
	addedRequiredTerms *corev1.NodeSelector
}

var (
	podNodeAffinityMismatch = unresolvable("node(s) didn't match Pod's node affinity/selector")
	addedAffinityMismatch   = unresolvable("node(s) didn't match scheduler-enforced node affinity")
)

// NewNodeAffinity returns the plugin with the given addedAffinity, or an error if that does not parse. The zero
// NodeAffinity is the plugin without one.
func NewNodeAffinity(added corev1.NodeAffinity) (*NodeAffinity, error) {
	p := &NodeAffinity{addedPreferred: added.PreferredDuringSchedulingIgnoredDuringExecution}
	if _, err := nodeaffinity.NewPreferredSchedulingTerms(p.addedPreferred); err != nil {
		return nil, err
	}
	if required := added.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		selector, err := nodeaffinity.NewNodeSelector(required)
		if err != nil {
			return nil, err
		}
		p.addedRequired = selector
		p.addedRequiredTerms = required
	}
	return p, nil
}

// Name implements scheduler.Plugin.
func (*NodeAffinity) Name() string { return "NodeAffinity" }

func nodeAffinityOf(pod *corev1.Pod) corev1.NodeAffinity {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return corev1.NodeAffinity{}
	}
	return *pod.Spec.Affinity.NodeAffinity
}

// requiredNodeMatcher returns a function that checks a node against the pod's nodeSelector and required node
// affinity. It returns nil if the pod has neither.
func requiredNodeMatcher(pod *corev1.Pod) func(*corev1.Node) bool {
	if len(pod.Spec.NodeSelector) == 0 && nodeAffinityOf(pod).RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	required := nodeaffinity.GetRequiredNodeAffinity(pod)
	return func(node *corev1.Node) bool {
		matches, _ := required.Match(node) // A term that does not parse matches nothing.
		return matches
	}
}

// PreFilter implements scheduler.FilterPlugin.
func (p *NodeAffinity) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	selects := requiredNodeMatcher(pod.Pod)
	if selects == nil && p.addedRequired == nil {
		return nil, nil
	}
	return &nodeAffinityFilter{added: p.addedRequired, addedTerms: p.addedRequiredTerms, selects: selects}, nil
}

// nodeAffinityFilter checks the profile's addedAffinity and then the pod's own. The fields of either may be nil.
type nodeAffinityFilter struct {
	added      *nodeaffinity.NodeSelector
	addedTerms *corev1.NodeSelector
	selects    func(*corev1.Node) bool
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
func (f *nodeAffinityFilter) Cause(node *scheduler.Node) scheduling.Cause {
	if f.added == nil || f.added.Match(node.Object) {
		return scheduling.NodeNotSelected{}
	}
	selectedByPod := f.selects == nil || f.selects(node.Object)
	return scheduling.AddedAffinityMismatch{Required: f.addedTerms, SelectedByPod: selectedByPod}
}

// PreScore implements scheduler.ScorePlugin.
func (p *NodeAffinity) PreScore(pod *scheduler.Shape, _ scheduler.Cluster) scheduler.Scorer {
	terms := slices.Concat(p.addedPreferred, nodeAffinityOf(pod.Pod).PreferredDuringSchedulingIgnoredDuringExecution)
	if len(terms) == 0 {
		return nil
	}
	preferred, err := nodeaffinity.NewPreferredSchedulingTerms(terms)
	if err != nil {
		return nil // A preference that does not parse must not keep the pod from being scheduled.
	}
	return nodeAffinityScorer{preferred}
}

type nodeAffinityScorer struct {
	terms *nodeaffinity.PreferredSchedulingTerms
}

func (p nodeAffinityScorer) Score(node *scheduler.Node) int64 { return p.terms.Score(node.Object) }
func (nodeAffinityScorer) Normalize(scores []int64)           { scaleToHighest(scores) }
