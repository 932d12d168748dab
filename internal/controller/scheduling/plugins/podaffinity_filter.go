package plugins

import (
	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

var (
	affinityMismatch             = unresolvable("node(s) didn't match pod affinity rules")
	antiAffinityMismatch         = preemptible("node(s) didn't match pod anti-affinity rules")
	existingAntiAffinityMismatch = preemptible("node(s) didn't satisfy existing pods anti-affinity rules")
)

// PreFilter implements scheduler.FilterPlugin.
func (p *InterPodAffinity) PreFilter(pod *scheduler.Shape, nodes scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	terms := p.compile(pod.Pod)
	if len(terms.requiredAffinity)+len(terms.requiredAntiAffinity)+len(p.antiAffinityKeys) == 0 {
		return nil, nil
	}
	f := &podAffinityFilter{
		plugin:               p,
		pod:                  pod,
		terms:                terms,
		affinity:             newTopologyCounts(nodes, terms.requiredAffinity, nil),
		antiAffinity:         newTopologyCounts(nodes, terms.requiredAntiAffinity, nil),
		existingAntiAffinity: newTopologyCounts(nodes, nil, p.antiAffinityKeys),
		nodes:                nodes,
	}
	f.matchesOwnAffinity = f.matchesAllAffinityTerms(pod)
	return f, nil
}

// podAffinityFilter applies the requiredDuringSchedulingIgnoredDuringExecution terms.
type podAffinityFilter struct {
	plugin *InterPodAffinity
	pod    *scheduler.Shape
	terms  affinityTerms
	// affinity counts the existing pods that match all of the pod's affinity terms.
	affinity topologyCounts
	// antiAffinity counts the matches of the pod's anti-affinity terms with existing pods.
	antiAffinity topologyCounts
	// existingAntiAffinity counts the anti-affinity terms of existing pods that match the pod.
	existingAntiAffinity topologyCounts
	matchesOwnAffinity   bool

	// Only Cause uses these. It fills antiAffinityByTerm when it first needs it.
	nodes              scheduler.Cluster
	antiAffinityByTerm []domainCounts
}

// matchesAllAffinityTerms is false if there are no terms.
func (f *podAffinityFilter) matchesAllAffinityTerms(pod *scheduler.Shape) bool {
	for i := range f.terms.requiredAffinity {
		if !f.plugin.matches(&f.terms.requiredAffinity[i], pod) {
			return false
		}
	}
	return len(f.terms.requiredAffinity) > 0
}

func (f *podAffinityFilter) Track(node *scheduler.Node) {
	var affinityMatches int32
	for i := range node.Pods {
		resident := node.Pods[i].Shape
		if f.matchesAllAffinityTerms(resident) {
			affinityMatches++
		}
		f.plugin.addMatches(f.antiAffinity, f.terms.requiredAntiAffinity, resident)
		if existing := f.plugin.termsOf(resident); existing != nil {
			f.plugin.addMatches(f.existingAntiAffinity, existing.requiredAntiAffinity, f.pod)
		}
	}
	for i := range f.affinity {
		f.affinity[i].set(node, affinityMatches)
	}
	f.antiAffinity.commit(node)
	f.existingAntiAffinity.commit(node)
}

// IsSelective implements scheduling.SelectiveTracker.
func (*podAffinityFilter) IsSelective() bool { return true }

// VisitCounted implements scheduling.SelectiveTracker.
func (f *podAffinityFilter) VisitCounted(residents *scheduling.Residents, visit func(*scheduler.Shape)) {
	f.plugin.visitMatchedBy(f.terms.requiredAffinity, residents, visit)
	f.plugin.visitMatchedBy(f.terms.requiredAntiAffinity, residents, visit)
	f.plugin.visitMatching(f.pod, true, visit)
}

func (f *podAffinityFilter) Class(node *scheduler.Node) uint64 {
	class := f.affinity.mixClass(0, node)
	class = f.antiAffinity.mixClass(class, node)
	return f.existingAntiAffinity.mixClass(class, node)
}

func (f *podAffinityFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	switch {
	case !f.satisfiesAffinity(node):
		return affinityMismatch
	case f.antiAffinity.inDomainOf(node) > 0:
		return antiAffinityMismatch
	case f.existingAntiAffinity.inDomainOf(node) > 0:
		return existingAntiAffinityMismatch
	}
	return nil
}

// satisfiesAffinity reports whether the node has every topologyKey of the affinity terms, and a matching pod in its
// domain for each one.
func (f *podAffinityFilter) satisfiesAffinity(node *scheduler.Node) bool {
	inEveryDomain := true
	inCluster := false
	for i := range f.affinity {
		matches := &f.affinity[i]
		if !matches.hasLabel(node) {
			return false
		}
		inEveryDomain = inEveryDomain && matches.inDomainOf(node) > 0
		inCluster = inCluster || matches.total > 0
	}
	// The first of a group of pods with affinity to each other may go anywhere, or none could ever be scheduled.
	isFirstOfGroup := f.matchesOwnAffinity && !inCluster
	return inEveryDomain || isFirstOfGroup
}
