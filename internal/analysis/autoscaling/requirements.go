package autoscaling

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// Karpenter has these operators as well as those of node affinity.
const (
	operatorGte corev1.NodeSelectorOperator = "Gte"
	operatorLte corev1.NodeSelectorOperator = "Lte"
)

// anyValue stands for a value of a label that no requirement names.
const anyValue = "any"

// requirements are conditions on the labels of a node, all of which must hold.
type requirements []corev1.NodeSelectorRequirement

// allow reports whether a label may have a value.
func (rs requirements) allow(key, value string) bool {
	return !slices.ContainsFunc(rs, func(r corev1.NodeSelectorRequirement) bool { return r.Key == key && !allowsValue(r, value) })
}

// match reports whether all the requirements hold for a node.
func (rs requirements) match(labels map[string]string) bool {
	for _, r := range rs {
		value, found := labels[r.Key]
		allowsAbsence := r.Operator == corev1.NodeSelectorOpNotIn || r.Operator == corev1.NodeSelectorOpDoesNotExist
		if found && !allowsValue(r, value) || !found && !allowsAbsence {
			return false
		}
	}
	return true
}

func allowsValue(r corev1.NodeSelectorRequirement, value string) bool {
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpExists:
		return true
	default:
		return isWithinBound(r, value)
	}
}

// isWithinBound is false unless the requirement compares numbers.
func isWithinBound(r corev1.NodeSelectorRequirement, value string) bool {
	bound, isBound := inclusiveBound(r)
	number, err := strconv.Atoi(value)
	switch {
	case !isBound || err != nil:
		return false
	case r.Operator == corev1.NodeSelectorOpGt || r.Operator == operatorGte:
		return number >= bound
	default:
		return number <= bound
	}
}

// inclusiveBound returns the nearest number that a comparison allows. It reports false for any other requirement.
func inclusiveBound(r corev1.NodeSelectorRequirement) (int, bool) {
	if len(r.Values) != 1 {
		return 0, false
	}
	bound, err := strconv.Atoi(r.Values[0])
	switch r.Operator {
	case corev1.NodeSelectorOpGt:
		return bound + 1, err == nil
	case corev1.NodeSelectorOpLt:
		return bound - 1, err == nil
	case operatorGte, operatorLte:
		return bound, err == nil
	default:
		return 0, false
	}
}

// isValid reports whether a requirement has a known operator, and the values that it needs.
func isValid(r corev1.NodeSelectorRequirement) bool {
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return len(r.Values) > 0
	case corev1.NodeSelectorOpNotIn, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		return true
	default:
		_, isBound := inclusiveBound(r)
		return isBound
	}
}

// valuesOf returns a new slice of the values that the requirements suggest for a label.
func (rs requirements) valuesOf(key string) (values []string) {
	for _, r := range rs {
		bound, isBound := inclusiveBound(r)
		switch {
		case r.Key != key:
		case r.Operator == corev1.NodeSelectorOpIn:
			values = append(values, r.Values...)
		case isBound:
			values = append(values, strconv.Itoa(bound))
		}
	}
	return values
}

// nodeSelection is a pod's nodeSelector and required node affinity. The pod needs any one of its elements to hold, of
// which there is at least one.
type nodeSelection []requirements

func selectionOf(spec *corev1.PodSpec) (selection nodeSelection) {
	var always requirements
	for key, value := range spec.NodeSelector {
		// Map order does no harm here, because each key appears once.
		always = append(always, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		if required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			for _, term := range required.NodeSelectorTerms {
				selection = append(selection, slices.Concat(always, term.MatchExpressions))
			}
		}
	}
	if len(selection) == 0 {
		return nodeSelection{always}
	}
	return selection
}
