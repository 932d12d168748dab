package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// InterPodAffinity applies podAffinity and podAntiAffinity in both directions: the terms of the pod being scheduled
// against the existing pods, and the terms of the existing pods against that pod.
type InterPodAffinity struct {
	dependsOnDomains
	view *cluster.View
	args InterPodAffinityArgs

	// residents has the compiled terms of every shape that has terms and has a pod on some node.
	residents map[*scheduler.Shape]*residentTerms
	// These count the terms of residents by topologyKey: those that filter other pods, and those that score them.
	// While a map is empty, a pod without terms of its own needs no filter or no scorer.
	antiAffinityKeys, scoringKeys map[string]int
	// keysVersion grows when either map gains a key, because cached filters and scorers have no counts for it.
	keysVersion uint64
}

// InterPodAffinityArgs configure InterPodAffinity.
type InterPodAffinityArgs struct {
	// HardPodAffinityWeight is the weight in the score of an existing pod's required affinity term that matches
	// the pod being scheduled. Zero leaves such terms out.
	HardPodAffinityWeight int32
	// IgnorePreferredTermsOfExistingPods skips scoring for pods that have no preferred terms of their own.
	IgnorePreferredTermsOfExistingPods bool
}

type residentTerms struct {
	affinityTerms
	// pods is how many pods of the shape are on nodes.
	pods int
}

// NewInterPodAffinity returns the plugin, which reads the labels of namespaces from the view.
func NewInterPodAffinity(view *cluster.View, args InterPodAffinityArgs) *InterPodAffinity {
	return &InterPodAffinity{
		view:             view,
		args:             args,
		residents:        map[*scheduler.Shape]*residentTerms{},
		antiAffinityKeys: map[string]int{},
		scoringKeys:      map[string]int{},
	}
}

// Name implements scheduler.Plugin.
func (*InterPodAffinity) Name() string { return "InterPodAffinity" }

// Reads implements scheduling.Reader.
func (*InterPodAffinity) Reads() []cluster.Kind { return []cluster.Kind{cluster.KindNamespace} }

// Stamp implements scheduler.Stamped. Namespaces matter only if some term could have a namespaceSelector.
func (p *InterPodAffinity) Stamp(pod *scheduler.Shape) uint64 {
	if len(p.residents) == 0 && !hasAffinityTerms(pod) {
		return p.keysVersion
	}
	return scheduling.Mix(p.keysVersion, p.view.Namespaces.Version())
}

// ObserveResident implements scheduling.ResidentObserver.
func (p *InterPodAffinity) ObserveResident(pod *scheduler.Shape, change int) {
	if !hasAffinityTerms(pod) {
		return
	}
	terms := p.residents[pod]
	if terms == nil {
		terms = &residentTerms{affinityTerms: p.compile(pod.Pod)}
		p.residents[pod] = terms
		p.countTopologyKeys(&terms.affinityTerms, 1)
	}
	terms.pods += change
	if terms.pods == 0 {
		delete(p.residents, pod)
		p.countTopologyKeys(&terms.affinityTerms, -1)
	}
}

func (p *InterPodAffinity) countTopologyKeys(terms *affinityTerms, change int) {
	count := func(counts map[string]int, terms []affinityTerm) {
		for _, term := range terms {
			if counts[term.topologyKey] == 0 {
				p.keysVersion++
			}
			counts[term.topologyKey] += change
			if counts[term.topologyKey] == 0 {
				delete(counts, term.topologyKey)
			}
		}
	}
	count(p.antiAffinityKeys, terms.requiredAntiAffinity)
	count(p.scoringKeys, terms.scoredForOthers)
}

func hasAffinityTerms(pod *scheduler.Shape) bool {
	affinity := pod.Pod.Spec.Affinity
	return affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil)
}

// termsOf returns the compiled terms of a pod that is on a node, or nil if it has none.
func (p *InterPodAffinity) termsOf(resident *scheduler.Shape) *residentTerms {
	if !hasAffinityTerms(resident) {
		return nil
	}
	return p.residents[resident]
}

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
	selector    scheduler.Selector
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
	compiled := affinityTerm{
		selector:    scheduler.NewSelector(cluster.Selector(term.LabelSelector)),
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
