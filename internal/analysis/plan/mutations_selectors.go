package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ownValue stands in a selector for the value of the pod's own label. A policy that spreads every workload's pods
// gives each workload another selector, and these are then equal. It is not a valid value of a label.
const ownValue = "(own)"

// generalize returns a copy of a pod's selector that can be given to other pods. It lacks the requirements on
// mergedKeys, which the API server adds again from matchLabelKeys.
func generalize(selector *metav1.LabelSelector, pod *corev1.Pod, mergedKeys []string) *metav1.LabelSelector {
	selector = selector.DeepCopy()
	if selector == nil {
		return nil
	}
	selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
		return slices.Contains(mergedKeys, r.Key)
	})
	replaceValues(selector, func(key, value string) string {
		if own, has := pod.Labels[key]; has && own == value {
			return ownValue
		}
		return value
	})
	return selector
}

// canSpecialize reports whether the pod has each label whose value a generalized selector needs.
func canSpecialize(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	hasAll := true
	replaceValues(selector.DeepCopy(), func(key, value string) string {
		_, has := pod.Labels[key]
		hasAll = hasAll && (has || value != ownValue)
		return value
	})
	return hasAll
}

// specialize puts the values of the pod's labels into a generalized selector.
func specialize(selector *metav1.LabelSelector, pod *corev1.Pod) {
	replaceValues(selector, func(key, value string) string {
		if value == ownValue {
			return pod.Labels[key]
		}
		return value
	})
}

func replaceValues(selector *metav1.LabelSelector, replace func(key, value string) string) {
	if selector == nil {
		return
	}
	for key, value := range selector.MatchLabels {
		selector.MatchLabels[key] = replace(key, value)
	}
	for _, requirement := range selector.MatchExpressions {
		for i, value := range requirement.Values {
			requirement.Values[i] = replace(requirement.Key, value)
		}
	}
}
