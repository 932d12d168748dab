package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// affinityOf returns a copy of a pod's affinity in which none of the three parts is nil.
func affinityOf(pod *corev1.Pod) *corev1.Affinity {
	affinity := orEmpty(pod.Spec.Affinity.DeepCopy())
	affinity.NodeAffinity = orEmpty(affinity.NodeAffinity)
	affinity.PodAffinity = orEmpty(affinity.PodAffinity)
	affinity.PodAntiAffinity = orEmpty(affinity.PodAntiAffinity)
	return affinity
}

func orEmpty[T any](value *T) *T {
	if value == nil {
		return new(T)
	}
	return value
}

// editAffinity changes a pod's affinity. The parts that end up empty are left nil, as the scheduler expects.
func editAffinity(pod *corev1.Pod, change func(*corev1.Affinity)) {
	affinity := affinityOf(pod)
	change(affinity)
	if affinity.NodeAffinity.Size() == 0 {
		affinity.NodeAffinity = nil
	}
	if affinity.PodAffinity.Size() == 0 {
		affinity.PodAffinity = nil
	}
	if affinity.PodAntiAffinity.Size() == 0 {
		affinity.PodAntiAffinity = nil
	}
	pod.Spec.Affinity = affinity
}

func requiredNodeTerms(pod *corev1.Pod) []corev1.NodeSelectorTerm {
	return orEmpty(affinityOf(pod).NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution).NodeSelectorTerms
}

// requiredNodeAffinity finds the expressions that a node must match besides the template's own. It ignores
// matchFields, with which a DaemonSet ties each pod to its node.
func (d podDiff) requiredNodeAffinity() []mutation {
	var expected []corev1.NodeSelectorRequirement
	for _, term := range requiredNodeTerms(d.expected) {
		expected = append(expected, term.MatchExpressions...)
	}
	// A node must match one of the alternatives, as it must match one of the terms.
	var alternatives [][]corev1.NodeSelectorRequirement
	for _, term := range requiredNodeTerms(d.admitted) {
		appendIfMissing(&alternatives, missingFrom(expected, term.MatchExpressions))
	}
	if len(slices.Concat(alternatives...)) == 0 {
		return nil
	}
	found := mutation{id: idOf("requiredNodeAffinity", alternatives), phrase: "a required node affinity"}
	found.apply = func(pod *corev1.Pod) { setRequiredNodeTerms(pod, narrowed(requiredNodeTerms(pod), alternatives)) }
	if !isSameList(narrowed(requiredNodeTerms(d.expected), alternatives), requiredNodeTerms(d.admitted)) && len(expected) > 0 {
		// The terms were replaced or added to, which says nothing about a pod with other terms.
		found.fits = func(pod *corev1.Pod) bool {
			return equality.Semantic.DeepEqual(requiredNodeTerms(pod), requiredNodeTerms(d.submitted))
		}
		found.apply = func(pod *corev1.Pod) { setRequiredNodeTerms(pod, requiredNodeTerms(d.admitted)) }
	}
	return []mutation{found}
}

func isSameList[T any](a, b []T) bool { return len(missingFrom(a, b))+len(missingFrom(b, a)) == 0 }

// narrowed returns the terms that a node matches if it matches one of the given terms and one of the alternatives.
func narrowed(terms []corev1.NodeSelectorTerm, alternatives [][]corev1.NodeSelectorRequirement) []corev1.NodeSelectorTerm {
	var result []corev1.NodeSelectorTerm
	if len(terms) == 0 {
		terms = []corev1.NodeSelectorTerm{{}}
	}
	for _, term := range terms {
		for _, expressions := range alternatives {
			combined := term
			combined.MatchExpressions = slices.Concat(term.MatchExpressions, missingFrom(term.MatchExpressions, expressions))
			result = append(result, *combined.DeepCopy())
		}
	}
	return result
}

func setRequiredNodeTerms(pod *corev1.Pod, terms []corev1.NodeSelectorTerm) {
	editAffinity(pod, func(affinity *corev1.Affinity) {
		affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
	})
}

func (d podDiff) preferredNodeAffinity() (found []mutation) {
	preferred := func(a *corev1.Affinity) *[]corev1.PreferredSchedulingTerm {
		return &a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	}
	for _, term := range missingFrom(*preferred(affinityOf(d.expected)), *preferred(affinityOf(d.admitted))) {
		found = append(found, mutation{
			id:     idOf("preferredNodeAffinity", term),
			phrase: "a preferred node affinity",
			apply: func(pod *corev1.Pod) {
				editAffinity(pod, func(affinity *corev1.Affinity) { appendIfMissing(preferred(affinity), *term.DeepCopy()) })
			},
		})
	}
	return found
}

func (d podDiff) podAffinity() []mutation {
	required := func(term *corev1.PodAffinityTerm) *corev1.PodAffinityTerm { return term }
	preferred := func(term *corev1.WeightedPodAffinityTerm) *corev1.PodAffinityTerm { return &term.PodAffinityTerm }
	return slices.Concat(
		addedPodTerms(d, "a required pod affinity", required, func(a *corev1.Affinity) *[]corev1.PodAffinityTerm {
			return &a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		}),
		addedPodTerms(d, "a required pod anti-affinity", required, func(a *corev1.Affinity) *[]corev1.PodAffinityTerm {
			return &a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		}),
		addedPodTerms(d, "a preferred pod affinity", preferred, func(a *corev1.Affinity) *[]corev1.WeightedPodAffinityTerm {
			return &a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		}),
		addedPodTerms(d, "a preferred pod anti-affinity", preferred, func(a *corev1.Affinity) *[]corev1.WeightedPodAffinityTerm {
			return &a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		}),
	)
}

// addedPodTerms compares one of the four lists of pod affinity terms.
func addedPodTerms[T any](
	d podDiff, phrase string, termIn func(*T) *corev1.PodAffinityTerm, listIn func(*corev1.Affinity) *[]T,
) (found []mutation) {
	generalized := func(pod *corev1.Pod) []T {
		items := *listIn(affinityOf(pod))
		for i := range items {
			term := termIn(&items[i])
			term.LabelSelector = generalize(term.LabelSelector, pod, slices.Concat(term.MatchLabelKeys, term.MismatchLabelKeys))
		}
		return items
	}
	for _, item := range missingFrom(generalized(d.expected), generalized(d.admitted)) {
		found = append(found, mutation{
			id:     idOf(phrase, item),
			phrase: phrase,
			fits:   func(pod *corev1.Pod) bool { return canSpecialize(termIn(&item).LabelSelector, pod) },
			apply: func(pod *corev1.Pod) {
				added := item
				term := termIn(&added)
				*term = *term.DeepCopy()
				specialize(term.LabelSelector, pod)
				editAffinity(pod, func(affinity *corev1.Affinity) { appendIfMissing(listIn(affinity), added) })
			},
		})
	}
	return found
}

func (d podDiff) spread() (found []mutation) {
	for _, constraint := range d.admitted.Spec.TopologySpreadConstraints {
		// A pod may have only one constraint for each pair of these fields.
		isRival := func(other corev1.TopologySpreadConstraint) bool {
			return other.TopologyKey == constraint.TopologyKey && other.WhenUnsatisfiable == constraint.WhenUnsatisfiable
		}
		if slices.ContainsFunc(d.expected.Spec.TopologySpreadConstraints, isRival) {
			continue
		}
		constraint.LabelSelector = generalize(constraint.LabelSelector, d.admitted, constraint.MatchLabelKeys)
		found = append(found, mutation{
			id:     idOf("spread", constraint),
			phrase: "a spread over " + constraint.TopologyKey,
			fits:   func(pod *corev1.Pod) bool { return canSpecialize(constraint.LabelSelector, pod) },
			apply: func(pod *corev1.Pod) {
				if !slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, isRival) {
					added := constraint.DeepCopy()
					specialize(added.LabelSelector, pod)
					pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, *added)
				}
			},
		})
	}
	return found
}
