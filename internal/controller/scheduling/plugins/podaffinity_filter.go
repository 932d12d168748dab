package plugins

import (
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
		plugin: p, pod: pod, terms: terms, nodes: nodes,
		affinity:             newTopologyCounts(nodes, terms.requiredAffinity, nil),
		antiAffinity:         newTopologyCounts(nodes, terms.requiredAntiAffinity, nil),
		existingAntiAffinity: newTopologyCounts(nodes, nil, p.antiAffinityKeys),
	}
	f.matchesOwnAffinity = f.matchesAllAffinityTerms(pod)
	return f, nil
}

type podAffinityFilter struct {
	plugin *InterPodAffinity
	pod    *scheduler.Shape
	terms  affinityTerms
	// affinity match all of the pod's affinity terms, antiAffinity one of its anti-affinity
	// terms, and objectors have an anti-affinity term that matches it.
	affinity, antiAffinity, existingAntiAffinity topologyCounts
	matchesOwnAffinity                           bool

	// Only Cause uses these. It fills antiAffinityByTerm when it first needs it.
	nodes              scheduler.Cluster
	antiAffinityByTerm []domainCounts
}

func (f *podAffinityFilter) matchesAllAffinityTerms(pod *scheduler.Shape) bool {
	for i := range f.terms.requiredAffinity {
		if !f.plugin.matches(&f.terms.requiredAffinity[i], pod) {
			return false
		}
	}
	return len(f.terms.requiredAffinity) > 0
}

func (f *podAffinityFilter) Track(node *scheduler.Node) {
	var companions int32
	for i := range node.Pods {
		resident := node.Pods[i].Shape
		if f.matchesAllAffinityTerms(resident) {
			companions++
		}
		f.plugin.addMatches(f.antiAffinity, f.terms.requiredAntiAffinity, resident)
		if theirs := f.plugin.termsOf(resident); theirs != nil {
			f.plugin.addMatches(f.existingAntiAffinity, theirs.requiredAntiAffinity, f.pod)
		}
	}
	for i := range f.affinity {
		f.affinity[i].set(node, companions)
	}
	f.antiAffinity.commit(node)
	f.existingAntiAffinity.commit(node)
}

func (f *podAffinityFilter) Class(node *scheduler.Node) uint64 {
	return f.existingAntiAffinity.class(f.antiAffinity.class(f.affinity.class(0, node), node), node)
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

func (f *podAffinityFilter) satisfiesAffinity(node *scheduler.Node) bool {
	everywhere, anywhere := true, false
	for i := range f.affinity {
		tally := &f.affinity[i]
		if !tally.hasLabel(node) {
			return false
		}
		everywhere = everywhere && tally.inDomainOf(node) > 0
		anywhere = anywhere || tally.total > 0
	}
	// The first of a group of pods that want each other has to start somewhere.
	return everywhere || f.matchesOwnAffinity && !anywhere
}
