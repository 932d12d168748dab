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

// PodAffinity applies the affinity and anti-affinity of a pod, and that which the
// pods already placed have towards it.
type PodAffinity struct {
	ofDomains
	view *cluster.View
	args PodAffinityArgs

	// residents has the terms of each shape with any that is on some node.
	residents map[*scheduler.Shape]*residentTerms
	// These count resident shapes by the labels that their terms name. While they
	// are empty, a pod without terms of its own costs nothing.
	repellingLabels, weighingLabels map[string]int
	labelsVersion                   uint64
}

// PodAffinityArgs configure PodAffinity.
type PodAffinityArgs struct {
	// HardWeight is what a placed pod's required affinity counts for, as a preference.
	HardWeight int32
	// IgnoreOthersPreferences skips scoring for pods that have no preference of their own.
	IgnoreOthersPreferences bool
}

type residentTerms struct {
	podTerms
	pods int
}

// NewPodAffinity returns the plugin.
func NewPodAffinity(view *cluster.View, args PodAffinityArgs) *PodAffinity {
	return &PodAffinity{
		view: view, args: args, residents: map[*scheduler.Shape]*residentTerms{},
		repellingLabels: map[string]int{}, weighingLabels: map[string]int{},
	}
}

// Name implements scheduler.Plugin.
func (*PodAffinity) Name() string { return "InterPodAffinity" }

// Reads implements scheduling.Reader.
func (*PodAffinity) Reads() []cluster.Kind { return []cluster.Kind{cluster.KindNamespace} }

// Stamp implements scheduler.Stamped.
func (p *PodAffinity) Stamp(pod *scheduler.Shape) uint64 {
	if len(p.residents) == 0 && !hasPodTerms(pod) {
		return p.labelsVersion
	}
	return scheduling.Mix(p.labelsVersion, p.view.Namespaces.Version())
}

// ObserveResident implements scheduling.ResidentObserver.
func (p *PodAffinity) ObserveResident(pod *scheduler.Shape, change int) {
	if !hasPodTerms(pod) {
		return
	}
	terms := p.residents[pod]
	if terms == nil {
		terms = &residentTerms{podTerms: p.compile(pod.Pod)}
		p.residents[pod] = terms
		p.countLabels(&terms.podTerms, 1)
	}
	if terms.pods += change; terms.pods == 0 {
		delete(p.residents, pod)
		p.countLabels(&terms.podTerms, -1)
	}
}

func (p *PodAffinity) countLabels(terms *podTerms, change int) {
	count := func(counts map[string]int, terms []podTerm) {
		for _, term := range terms {
			if counts[term.label] == 0 {
				p.labelsVersion++
			}
			if counts[term.label] += change; counts[term.label] == 0 {
				delete(counts, term.label)
			}
		}
	}
	count(p.repellingLabels, terms.repelled)
	count(p.weighingLabels, terms.towardsOthers)
}

func hasPodTerms(pod *scheduler.Shape) bool {
	affinity := pod.Pod.Spec.Affinity
	return affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil)
}

// termsOf returns the terms of a pod on a node, or nil if it has none.
func (p *PodAffinity) termsOf(resident *scheduler.Shape) *residentTerms {
	if !hasPodTerms(resident) {
		return nil
	}
	return p.residents[resident]
}

type podTerms struct {
	attracted, repelled []podTerm
	// preferred have negative weights for anti-affinity.
	preferred []podTerm
	// towardsOthers is how the pod, once placed, weighs on those that come later.
	towardsOthers []podTerm
}

type podTerm struct {
	pods              scheduler.Selector
	label             string
	weight            int32
	namespaces        []string
	namespaceSelector labels.Selector
}

func (p *PodAffinity) compile(pod *corev1.Pod) podTerms {
	affinity := ptr.Deref(pod.Spec.Affinity, corev1.Affinity{})
	attraction := ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{})
	repulsion := ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	var terms podTerms
	for _, term := range attraction.RequiredDuringSchedulingIgnoredDuringExecution {
		terms.attracted = append(terms.attracted, compileTerm(pod, &term, p.args.HardWeight))
	}
	for _, term := range repulsion.RequiredDuringSchedulingIgnoredDuringExecution {
		terms.repelled = append(terms.repelled, compileTerm(pod, &term, 1))
	}
	for _, term := range attraction.PreferredDuringSchedulingIgnoredDuringExecution {
		terms.preferred = append(terms.preferred, compileTerm(pod, &term.PodAffinityTerm, term.Weight))
	}
	for _, term := range repulsion.PreferredDuringSchedulingIgnoredDuringExecution {
		terms.preferred = append(terms.preferred, compileTerm(pod, &term.PodAffinityTerm, -term.Weight))
	}
	terms.towardsOthers = slices.Concat(terms.preferred, terms.attracted)
	return terms
}

func compileTerm(pod *corev1.Pod, term *corev1.PodAffinityTerm, weight int32) podTerm {
	compiled := podTerm{
		pods: scheduler.NewSelector(cluster.Selector(term.LabelSelector)), label: term.TopologyKey, weight: weight, namespaces: term.Namespaces,
	}
	if term.NamespaceSelector != nil {
		compiled.namespaceSelector = cluster.Selector(term.NamespaceSelector)
	} else if len(term.Namespaces) == 0 {
		compiled.namespaces = []string{pod.Namespace}
	}
	return compiled
}

func (p *PodAffinity) matches(term *podTerm, pod *scheduler.Shape) bool {
	if !term.pods.Matches(pod) {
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

// labelTallies has a tally for each of a few node labels.
type labelTallies []labelTally

type labelTally struct {
	domainTally
	label string
	// pending is the value of the node being tracked.
	pending int32
}

func newLabelTallies(nodes scheduler.Cluster, terms []podTerm, more map[string]int) labelTallies {
	names := slices.Collect(maps.Keys(more))
	for _, term := range terms {
		names = append(names, term.label)
	}
	slices.Sort(names)
	var tallies labelTallies
	for _, label := range slices.Compact(names) {
		tallies = append(tallies, labelTally{domainTally: newDomainTally(nodes.Topology(label)), label: label})
	}
	return tallies
}

// forKey returns the counts for a topologyKey, which must be one of those given to the constructor.
func (t labelTallies) forKey(key string) *labelTally {
	return &t[slices.IndexFunc(t, func(counts labelTally) bool { return counts.label == key })]
}

func (t labelTallies) add(label string, amount int32) {
	for i := range t {
		if t[i].label == label {
			t[i].pending += amount
		}
	}
}

// commit makes what was added since the last commit the node's values.
func (t labelTallies) commit(node *scheduler.Node) {
	for i := range t {
		t[i].set(node, t[i].pending)
		t[i].pending = 0
	}
}

func (t labelTallies) around(node *scheduler.Node) (sum int64) {
	for i := range t {
		sum += int64(t[i].around(node))
	}
	return sum
}

func (t labelTallies) class(class uint64, node *scheduler.Node) uint64 {
	for i := range t {
		class = scheduling.Mix(class, t[i].class(node))
	}
	return class
}

// addMatches adds the weight of each term that matches the pod.
func (p *PodAffinity) addMatches(tallies labelTallies, terms []podTerm, pod *scheduler.Shape) {
	for i := range terms {
		if p.matches(&terms[i], pod) {
			tallies.add(terms[i].label, terms[i].weight)
		}
	}
}
