package plugins

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// InterPodAffinity applies the affinity and anti-affinity of a pod, and that which the
// pods already placed have towards it.
type InterPodAffinity struct {
	dependsOnDomains
	view *cluster.View
	args InterPodAffinityArgs

	// residents has the terms of each shape with any that is on some node.
	residents map[*scheduler.Shape]*residentTerms
	// These count resident shapes by the labels that their terms name. While they
	// are empty, a pod without terms of its own costs nothing.
	antiAffinityKeys, scoringKeys map[string]int
	keysVersion                   uint64
}

// InterPodAffinityArgs configure PodAffinity.
type InterPodAffinityArgs struct {
	// HardPodAffinityWeight is what a placed pod's required affinity counts for, as a preference.
	HardPodAffinityWeight int32
	// IgnorePreferredTermsOfExistingPods skips scoring for pods that have no preference of their own.
	IgnorePreferredTermsOfExistingPods bool
}

type residentTerms struct {
	affinityTerms
	pods int
}

// NewInterPodAffinity returns the plugin.
func NewInterPodAffinity(view *cluster.View, args InterPodAffinityArgs) *InterPodAffinity {
	return &InterPodAffinity{
		view: view, args: args, residents: map[*scheduler.Shape]*residentTerms{},
		antiAffinityKeys: map[string]int{}, scoringKeys: map[string]int{},
	}
}

// Name implements scheduler.Plugin.
func (*InterPodAffinity) Name() string { return "InterPodAffinity" }

// Reads implements scheduling.Reader.
func (*InterPodAffinity) Reads() []cluster.Kind { return []cluster.Kind{cluster.KindNamespace} }

// Stamp implements scheduler.Stamped.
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
	if terms.pods += change; terms.pods == 0 {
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
			if counts[term.topologyKey] += change; counts[term.topologyKey] == 0 {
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

// termsOf returns the terms of a pod on a node, or nil if it has none.
func (p *InterPodAffinity) termsOf(resident *scheduler.Shape) *residentTerms {
	if !hasAffinityTerms(resident) {
		return nil
	}
	return p.residents[resident]
}

type affinityTerms struct {
	requiredAffinity, requiredAntiAffinity []affinityTerm
	// preferred have negative weights for anti-affinity.
	preferred []affinityTerm
	// scoredForOthers is how the pod, once placed, weighs on those that come later.
	scoredForOthers []affinityTerm
}

type affinityTerm struct {
	selector          scheduler.Selector
	topologyKey       string
	weight            int32
	namespaces        []string
	namespaceSelector labels.Selector
}

func (p *InterPodAffinity) compile(pod *corev1.Pod) affinityTerms {
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	attraction := ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{})
	repulsion := ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	var terms affinityTerms
	for _, term := range attraction.RequiredDuringSchedulingIgnoredDuringExecution {
		terms.requiredAffinity = append(terms.requiredAffinity, compileTerm(pod, &term, p.args.HardPodAffinityWeight))
	}
	for _, term := range repulsion.RequiredDuringSchedulingIgnoredDuringExecution {
		terms.requiredAntiAffinity = append(terms.requiredAntiAffinity, compileTerm(pod, &term, 1))
	}
	for _, term := range attraction.PreferredDuringSchedulingIgnoredDuringExecution {
		terms.preferred = append(terms.preferred, compileTerm(pod, &term.PodAffinityTerm, term.Weight))
	}
	for _, term := range repulsion.PreferredDuringSchedulingIgnoredDuringExecution {
		terms.preferred = append(terms.preferred, compileTerm(pod, &term.PodAffinityTerm, -term.Weight))
	}
	terms.scoredForOthers = slices.Concat(terms.preferred, terms.requiredAffinity)
	return terms
}

func compileTerm(pod *corev1.Pod, term *corev1.PodAffinityTerm, weight int32) affinityTerm {
	compiled := affinityTerm{
		selector: scheduler.NewSelector(cluster.Selector(term.LabelSelector)), topologyKey: term.TopologyKey, weight: weight, namespaces: term.Namespaces,
	}
	if term.NamespaceSelector != nil {
		compiled.namespaceSelector = cluster.Selector(term.NamespaceSelector)
	} else if len(term.Namespaces) == 0 {
		compiled.namespaces = []string{pod.Namespace}
	}
	return compiled
}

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

// topologyCounts has a tally for each of a few node labels.
type topologyCounts []keyCounts

type keyCounts struct {
	domainCounts
	topologyKey string
	// pending is the value of the node being tracked.
	pending int32
}

func newTopologyCounts(nodes scheduler.Cluster, terms []affinityTerm, more map[string]int) topologyCounts {
	names := slices.Collect(maps.Keys(more))
	for _, term := range terms {
		names = append(names, term.topologyKey)
	}
	slices.Sort(names)
	var tallies topologyCounts
	for _, label := range slices.Compact(names) {
		tallies = append(tallies, keyCounts{domainCounts: newDomainCounts(nodes.Topology(label)), topologyKey: label})
	}
	return tallies
}

// forKey returns the counts for a topologyKey, which must be one of those given to the constructor.
func (t topologyCounts) forKey(key string) *keyCounts {
	return &t[slices.IndexFunc(t, func(counts keyCounts) bool { return counts.topologyKey == key })]
}

func (t topologyCounts) add(label string, amount int32) {
	for i := range t {
		if t[i].topologyKey == label {
			t[i].pending += amount
		}
	}
}

// commit makes what was added since the last commit the node's values.
func (t topologyCounts) commit(node *scheduler.Node) {
	for i := range t {
		t[i].set(node, t[i].pending)
		t[i].pending = 0
	}
}

func (t topologyCounts) inDomainOf(node *scheduler.Node) (sum int64) {
	for i := range t {
		sum += int64(t[i].inDomainOf(node))
	}
	return sum
}

func (t topologyCounts) class(class uint64, node *scheduler.Node) uint64 {
	for i := range t {
		class = scheduling.Mix(class, t[i].class(node))
	}
	return class
}

// addMatches adds the weight of each term that matches the pod.
func (p *InterPodAffinity) addMatches(tallies topologyCounts, terms []affinityTerm, pod *scheduler.Shape) {
	for i := range terms {
		if p.matches(&terms[i], pod) {
			tallies.add(terms[i].topologyKey, terms[i].weight)
		}
	}
}
