package plugins

import (
	"maps"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/overlay"
	"github.com/muster-k8s/muster/scheduler"
)

// InterPodAffinity applies podAffinity and podAntiAffinity in both directions: the terms of the pod being scheduled
// against the existing pods, and the terms of the existing pods against that pod.
type InterPodAffinity struct {
	dependsOnDomains
	readsNeighbours
	view *cluster.View
	args InterPodAffinityArgs

	// residents has the compiled terms of every shape that has terms and has a pod on some node.
	residents overlay.Map[*scheduler.Shape, residentTerms]
	// termsBySelector finds those of their terms that may match a pod of any namespace.
	termsBySelector cluster.SelectorIndex[residentTerm]
	// These count the terms of residents by topologyKey: those that filter other pods, and those that score them.
	// While a map is empty, a pod without terms of its own needs no filter or no scorer.
	antiAffinityKeys, scoringKeys map[string]int
	// labelKeys counts the terms of residents by the keys in their selectors.
	labelKeys map[string]int
	// keysVersion grows when one of the three maps gains a key, because cached filters and scorers have not allowed for it.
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
	*affinityTerms
	// pods is how many pods of the shape are on nodes.
	pods int
}

// residentTerm is a term of a shape that has a pod on some node.
type residentTerm struct {
	*affinityTerm
	shape *scheduler.Shape
	// filters is set for a required anti-affinity. The others score.
	filters bool
}

// NewInterPodAffinity returns the plugin, which reads the labels of namespaces from the view.
func NewInterPodAffinity(view *cluster.View, args InterPodAffinityArgs) *InterPodAffinity {
	return &InterPodAffinity{
		view:             view,
		args:             args,
		antiAffinityKeys: map[string]int{},
		scoringKeys:      map[string]int{},
		labelKeys:        map[string]int{},
	}
}

// Inherit implements scheduling.PluginHeir.
func (p *InterPodAffinity) Inherit(original scheduler.Plugin) {
	from := original.(*InterPodAffinity)
	p.residents = from.residents.Fork()
	p.termsBySelector = from.termsBySelector.Fork()
	maps.Copy(p.antiAffinityKeys, from.antiAffinityKeys)
	maps.Copy(p.scoringKeys, from.scoringKeys)
	maps.Copy(p.labelKeys, from.labelKeys)
}

// Name implements scheduler.Plugin.
func (*InterPodAffinity) Name() string { return "InterPodAffinity" }

// Reads implements scheduling.Reader.
func (*InterPodAffinity) Reads() []cluster.Kind { return []cluster.Kind{cluster.KindNamespace} }

// Stamp implements scheduler.Stamped. Namespaces matter only if some term could have a namespaceSelector.
func (p *InterPodAffinity) Stamp(pod *scheduler.Shape) uint64 {
	if len(p.antiAffinityKeys)+len(p.scoringKeys) == 0 && !hasAffinityTerms(pod) {
		return p.keysVersion
	}
	return scheduling.Mix(p.keysVersion, p.view.Namespaces.Version())
}

// ObserveResident implements scheduling.ResidentObserver.
func (p *InterPodAffinity) ObserveResident(pod *scheduler.Shape, change int) {
	if !hasAffinityTerms(pod) {
		return
	}
	terms := p.residents.Get(pod)
	if terms.pods == 0 {
		terms.affinityTerms = new(p.compile(pod.Pod))
		p.indexTerms(pod, terms.affinityTerms, 1)
	}
	terms.pods += change
	p.residents.Set(pod, terms)
	if terms.pods == 0 {
		p.residents.Delete(pod)
		p.indexTerms(pod, terms.affinityTerms, -1)
	}
}

// indexTerms adds the terms of a shape to the indexes if change is 1, and removes them if change is -1.
func (p *InterPodAffinity) indexTerms(pod *scheduler.Shape, terms *affinityTerms, change int) {
	index := func(counts map[string]int, terms []affinityTerm, filters bool) {
		for i := range terms {
			term := &terms[i]
			if change > 0 {
				p.termsBySelector.Add("", cluster.RequiredLabels(term.source), residentTerm{term, pod, filters})
			} else {
				p.termsBySelector.Remove("", cluster.RequiredLabels(term.source), residentTerm{term, pod, filters})
			}
			p.countKey(counts, term.topologyKey, change)
			visitKeys(term.source, func(key string) { p.countKey(p.labelKeys, key, change) })
		}
	}
	index(p.antiAffinityKeys, terms.requiredAntiAffinity, true)
	index(p.scoringKeys, terms.scoredForOthers, false)
}

func (p *InterPodAffinity) countKey(counts map[string]int, key string, change int) {
	if counts[key] == 0 {
		p.keysVersion++
	}
	counts[key] += change
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// VisitLabelsRead implements scheduling.LabelReader. Of the pod's own terms, only the required affinity is matched against it.
func (p *InterPodAffinity) VisitLabelsRead(pod *scheduler.Shape, visit func(key string)) {
	for key := range pod.Pod.Labels {
		if p.labelKeys[key] > 0 {
			visit(key)
		}
	}
	if affinity := pod.Pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			visitKeys(term.LabelSelector, visit)
		}
	}
}

// visitMatchedBy visits the shapes on the nodes that any of the terms matches.
func (p *InterPodAffinity) visitMatchedBy(terms []affinityTerm, residents *scheduling.Residents, visit func(*scheduler.Shape)) {
	for i := range terms {
		residents.VisitWith(terms[i].required, func(shape *scheduler.Shape) {
			if p.matches(&terms[i], shape) {
				visit(shape)
			}
		})
	}
}

// visitMatching visits the shapes on the nodes that have a term which matches the pod, among those that filter or else
// those that score.
func (p *InterPodAffinity) visitMatching(pod *scheduler.Shape, filters bool, visit func(*scheduler.Shape)) {
	for _, term := range p.termsBySelector.Matching("", pod.Pod.Labels) {
		if term.filters == filters && p.matches(term.affinityTerm, pod) {
			visit(term.shape)
		}
	}
}

func hasAffinityTerms(pod *scheduler.Shape) bool {
	affinity := pod.Pod.Spec.Affinity
	return affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil)
}

// termsOf returns the compiled terms of a pod that is on a node, or nil if it has none.
func (p *InterPodAffinity) termsOf(resident *scheduler.Shape) *affinityTerms {
	if !hasAffinityTerms(resident) {
		return nil
	}
	return p.residents.Get(resident).affinityTerms
}
