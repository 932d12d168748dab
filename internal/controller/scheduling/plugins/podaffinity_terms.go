package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// affinityTerms are the compiled podAffinity and podAntiAffinity of one shape.
type affinityTerms struct {
	// The required terms are in the order of the pod's spec.
	requiredAffinity, requiredAntiAffinity []affinityTerm
	// preferred has the terms of both kinds. Those of the anti-affinity have negative weights.
	preferred []affinityTerm
	// scoredForOthers are the terms that count in the scores of other pods once this one is on a node: the
	// preferred terms, and the required affinity at hardPodAffinityWeight.
	scoredForOthers []affinityTerm
}

// affinityTerm is a compiled PodAffinityTerm.
type affinityTerm struct {
	selector scheduler.Selector
	// source is the selector as the pod has it, and required are the labels that it requires.
	source      *metav1.LabelSelector
	required    []scheduling.Label
	topologyKey string
	weight      int32
	// A pod must be in one of namespaces, or in one that namespaceSelector matches. The selector may be nil.
	namespaces        []string
	namespaceSelector labels.Selector
}

func (p *InterPodAffinity) compile(pod *corev1.Pod) affinityTerms {
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	podAffinity := ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{})
	podAntiAffinity := ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	var terms affinityTerms
	for _, term := range podAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		terms.requiredAffinity = append(terms.requiredAffinity, compileTerm(pod, &term, p.args.HardPodAffinityWeight))
	}
	for _, term := range podAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		terms.requiredAntiAffinity = append(terms.requiredAntiAffinity, compileTerm(pod, &term, 1))
	}
	for _, term := range podAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		terms.preferred = append(terms.preferred, compileTerm(pod, &term.PodAffinityTerm, term.Weight))
	}
	for _, term := range podAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		terms.preferred = append(terms.preferred, compileTerm(pod, &term.PodAffinityTerm, -term.Weight))
	}
	terms.scoredForOthers = slices.Concat(terms.preferred, terms.requiredAffinity)
	return terms
}

// compileTerm limits a term that has neither namespaces nor a namespaceSelector to the pod's own namespace.
func compileTerm(pod *corev1.Pod, term *corev1.PodAffinityTerm, weight int32) affinityTerm {
	selector := cluster.Selector(term.LabelSelector)
	compiled := affinityTerm{
		selector:    scheduler.NewSelector(selector),
		required:    scheduling.LabelsRequiredBy(selector),
		source:      term.LabelSelector,
		topologyKey: term.TopologyKey,
		weight:      weight,
		namespaces:  term.Namespaces,
	}
	if term.NamespaceSelector != nil {
		compiled.namespaceSelector = cluster.Selector(term.NamespaceSelector)
	} else if len(term.Namespaces) == 0 {
		compiled.namespaces = []string{pod.Namespace}
	}
	return compiled
}

// matches reports whether a term selects the pod, by its labels and its namespace.
func (p *InterPodAffinity) matches(term *affinityTerm, pod *scheduler.Shape) bool {
	if !term.selector.Matches(pod) {
		return false
	}
	if slices.Contains(term.namespaces, pod.Pod.Namespace) {
		return true
	}
	var namespaceLabels labels.Set
	if namespace := p.view.Namespaces.Get("", pod.Pod.Namespace); namespace != nil {
		namespaceLabels = namespace.Labels
	}
	return term.namespaceSelector != nil && term.namespaceSelector.Matches(namespaceLabels)
}

// addMatches adds the weight of each term that matches the pod to the counts for the term's topologyKey.
func (p *InterPodAffinity) addMatches(counts topologyCounts, terms []affinityTerm, pod *scheduler.Shape) {
	for i := range terms {
		if p.matches(&terms[i], pod) {
			counts.add(terms[i].topologyKey, terms[i].weight)
		}
	}
}
