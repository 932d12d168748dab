package plugins

import (
	"github.com/muster-k8s/muster/scheduler"
)

var (
	noCompanion   = final("node(s) didn't match pod affinity rules")
	hasRival      = preemptible("node(s) didn't match pod anti-affinity rules")
	notWantedHere = preemptible("node(s) didn't satisfy existing pods anti-affinity rules")
)

// PreFilter implements scheduler.FilterPlugin.
func (p *PodAffinity) PreFilter(pod *scheduler.Shape, nodes scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	terms := p.compile(pod.Pod)
	if len(terms.attracted)+len(terms.repelled)+len(p.repellingLabels) == 0 {
		return nil, nil
	}
	f := &podAffinityFilter{
		plugin: p, pod: pod, terms: terms, nodes: nodes,
		companions: newLabelTallies(nodes, terms.attracted, nil),
		rivals:     newLabelTallies(nodes, terms.repelled, nil),
		objectors:  newLabelTallies(nodes, nil, p.repellingLabels),
	}
	f.ownCompanion = f.isCompanion(pod)
	return f, nil
}

type podAffinityFilter struct {
	plugin *PodAffinity
	pod    *scheduler.Shape
	terms  podTerms
	// companions match all of the pod's affinity terms, rivals one of its anti-affinity
	// terms, and objectors have an anti-affinity term that matches it.
	companions, rivals, objectors labelTallies
	ownCompanion                  bool

	// Only Cause uses these. It fills antiAffinityByTerm when it first needs it.
	nodes              scheduler.Cluster
	antiAffinityByTerm []domainTally
}

func (f *podAffinityFilter) isCompanion(pod *scheduler.Shape) bool {
	for i := range f.terms.attracted {
		if !f.plugin.matches(&f.terms.attracted[i], pod) {
			return false
		}
	}
	return len(f.terms.attracted) > 0
}

func (f *podAffinityFilter) Track(node *scheduler.Node) {
	var companions int32
	for i := range node.Pods {
		resident := node.Pods[i].Shape
		if f.isCompanion(resident) {
			companions++
		}
		f.plugin.addMatches(f.rivals, f.terms.repelled, resident)
		if theirs := f.plugin.termsOf(resident); theirs != nil {
			f.plugin.addMatches(f.objectors, theirs.repelled, f.pod)
		}
	}
	for i := range f.companions {
		f.companions[i].set(node, companions)
	}
	f.rivals.commit(node)
	f.objectors.commit(node)
}

func (f *podAffinityFilter) Class(node *scheduler.Node) uint64 {
	return f.objectors.class(f.rivals.class(f.companions.class(0, node), node), node)
}

func (f *podAffinityFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	switch {
	case !f.accompanied(node):
		return noCompanion
	case f.rivals.around(node) > 0:
		return hasRival
	case f.objectors.around(node) > 0:
		return notWantedHere
	}
	return nil
}

func (f *podAffinityFilter) accompanied(node *scheduler.Node) bool {
	everywhere, anywhere := true, false
	for i := range f.companions {
		tally := &f.companions[i]
		if !tally.has(node) {
			return false
		}
		everywhere = everywhere && tally.around(node) > 0
		anywhere = anywhere || tally.total > 0
	}
	// The first of a group of pods that want each other has to start somewhere.
	return everywhere || f.ownCompanion && !anywhere
}
