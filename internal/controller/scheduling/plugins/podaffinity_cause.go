package plugins

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// Cause implements scheduling.CauseReporter.
func (f *podAffinityFilter) Cause(node *scheduler.Node) scheduling.Cause {
	switch f.Filter(node) {
	case affinityMismatch:
		return f.affinityCause(node)
	case antiAffinityMismatch:
		return f.antiAffinityCause(node)
	default:
		return f.existingAntiAffinityCause(node)
	}
}

func (f *podAffinityFilter) affinityCause(node *scheduler.Node) scheduling.PodAffinityUnmet {
	terms := f.pod.Pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	cause := scheduling.PodAffinityUnmet{Terms: terms}
	for _, term := range terms {
		matches := f.affinity.forKey(term.TopologyKey)
		if !matches.hasLabel(node) {
			return scheduling.PodAffinityUnmet{TopologyKey: term.TopologyKey, MissingLabel: true, Terms: terms}
		}
		if cause.TopologyKey == "" && matches.inDomainOf(node) == 0 {
			cause.TopologyKey = term.TopologyKey
		}
	}
	return cause
}

func (f *podAffinityFilter) antiAffinityCause(node *scheduler.Node) scheduling.PodAntiAffinityConflict {
	if f.antiAffinityByTerm == nil {
		// The filter's own counts cannot tell apart terms that share a topologyKey.
		for i := range f.terms.requiredAntiAffinity {
			f.antiAffinityByTerm = append(f.antiAffinityByTerm, f.countMatches(&f.terms.requiredAntiAffinity[i]))
		}
	}
	var failed []corev1.PodAffinityTerm
	for i, term := range f.pod.Pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if f.antiAffinityByTerm[i].inDomainOf(node) > 0 {
			failed = append(failed, term)
		}
	}
	return scheduling.PodAntiAffinityConflict{Terms: failed}
}

// countMatches counts the pods that one term matches, in each of its topology domains.
func (f *podAffinityFilter) countMatches(term *affinityTerm) domainCounts {
	counts := newDomainCounts(f.nodes.Topology(term.topologyKey))
	nodes := f.nodes.Nodes()
	for i := range nodes {
		var count int32
		for _, resident := range nodes[i].Pods {
			if f.plugin.matches(term, resident.Shape) {
				count++
			}
		}
		counts.set(&nodes[i], count)
	}
	return counts
}

func (f *podAffinityFilter) existingAntiAffinityCause(node *scheduler.Node) scheduling.ExistingAntiAffinityConflict {
	for _, resident := range node.Pods {
		existing := f.plugin.termsOf(resident.Shape)
		if existing == nil {
			continue
		}
		for i := range existing.requiredAntiAffinity {
			term := &existing.requiredAntiAffinity[i]
			if _, labelled := node.Object.Labels[term.topologyKey]; labelled && f.plugin.matches(term, f.pod) {
				return scheduling.ExistingAntiAffinityConflict{Pod: resident.Name}
			}
		}
	}
	return scheduling.ExistingAntiAffinityConflict{}
}
