package apiserver

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func tolerationErrors(tolerations []corev1.Toleration, listPath *field.Path) (errs field.ErrorList) {
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for i, toleration := range tolerations {
		at := listPath.Index(i)
		anyValue := toleration.Operator == corev1.TolerationOpExists
		if toleration.Key == "" && !anyValue {
			const detail = "operator must be Exists when `key` is empty, which means \"match all values and all keys\""
			errs = append(errs, field.Invalid(at.Child("operator"), toleration.Operator, detail))
		}
		if toleration.TolerationSeconds != nil && toleration.Effect != corev1.TaintEffectNoExecute {
			const detail = "effect must be 'NoExecute' when `tolerationSeconds` is set"
			errs = append(errs, field.Invalid(at.Child("effect"), toleration.Effect, detail))
		}
		if anyValue && toleration.Value != "" {
			errs = append(errs, field.Invalid(at.Child("operator"), toleration.Value, "value must be empty when `operator` is 'Exists'"))
		}
		if toleration.Effect != "" && !slices.Contains(effects, toleration.Effect) {
			errs = append(errs, field.NotSupported(at.Child("effect"), toleration.Effect, effects))
		}
	}
	return errs
}

func affinityErrors(affinity *corev1.Affinity, path *field.Path) (errs field.ErrorList) {
	const required = "requiredDuringSchedulingIgnoredDuringExecution"
	if affinity == nil {
		return nil
	}
	if a := affinity.NodeAffinity; a != nil && a.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		terms := a.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		errs = append(errs, nodeTermErrors(terms, path.Child("nodeAffinity", required, "nodeSelectorTerms"))...)
	}
	if a := affinity.PodAffinity; a != nil {
		errs = append(errs, podTermErrors(a.RequiredDuringSchedulingIgnoredDuringExecution, path.Child("podAffinity", required))...)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		errs = append(errs, podTermErrors(a.RequiredDuringSchedulingIgnoredDuringExecution, path.Child("podAntiAffinity", required))...)
	}
	return errs
}

func nodeTermErrors(terms []corev1.NodeSelectorTerm, listPath *field.Path) (errs field.ErrorList) {
	if len(terms) == 0 {
		return field.ErrorList{field.Required(listPath, "must have at least one node selector term")}
	}
	for i, term := range terms {
		for j, requirement := range term.MatchExpressions {
			if err := nodeRequirementError(requirement, listPath.Index(i).Child("matchExpressions").Index(j)); err != nil {
				errs = append(errs, err)
			}
		}
	}
	return errs
}

func nodeRequirementError(requirement corev1.NodeSelectorRequirement, at *field.Path) *field.Error {
	values := len(requirement.Values)
	switch requirement.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		if values == 0 {
			return field.Required(at.Child("values"), "must be specified when `operator` is 'In' or 'NotIn'")
		}
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if values > 0 {
			return field.Forbidden(at.Child("values"), "may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
		}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		if values != 1 {
			return field.Required(at.Child("values"), "must be specified single value when `operator` is 'Lt' or 'Gt'")
		}
	default:
		return field.Invalid(at.Child("operator"), requirement.Operator, "not a valid selector operator")
	}
	return nil
}

func podTermErrors(terms []corev1.PodAffinityTerm, listPath *field.Path) (errs field.ErrorList) {
	for i, term := range terms {
		errs = append(errs, labelKeyErrors(term.MatchLabelKeys, term.LabelSelector, listPath.Index(i))...)
		if term.TopologyKey == "" {
			errs = append(errs, field.Required(listPath.Index(i).Child("topologyKey"), "can not be empty"))
		}
	}
	return errs
}

// labelKeyErrors finds a key of matchLabelKeys that the selector has twice. That happens to a pod whose template has
// the key in both, once the key has been merged into the selector.
func labelKeyErrors(keys []string, selector *metav1.LabelSelector, at *field.Path) (errs field.ErrorList) {
	if selector == nil {
		return nil
	}
	for i, key := range keys {
		uses := 0
		if _, found := selector.MatchLabels[key]; found {
			uses++
		}
		for _, requirement := range selector.MatchExpressions {
			if requirement.Key == key {
				uses++
			}
		}
		if uses > 1 {
			errs = append(errs, field.Invalid(at.Index(i), key, "exists in both matchLabelKeys and labelSelector"))
		}
	}
	return errs
}

func spreadErrors(constraints []corev1.TopologySpreadConstraint, listPath *field.Path) (errs field.ErrorList) {
	actions := []corev1.UnsatisfiableConstraintAction{corev1.DoNotSchedule, corev1.ScheduleAnyway}
	for i, constraint := range constraints {
		at := listPath.Index(i)
		if constraint.MaxSkew < 1 {
			errs = append(errs, field.Invalid(at.Child("maxSkew"), constraint.MaxSkew, "must be greater than zero"))
		}
		if constraint.TopologyKey == "" {
			errs = append(errs, field.Required(at.Child("topologyKey"), "can not be empty"))
		}
		if !slices.Contains(actions, constraint.WhenUnsatisfiable) {
			errs = append(errs, field.NotSupported(at.Child("whenUnsatisfiable"), constraint.WhenUnsatisfiable, actions))
		}
		repeats := func(other corev1.TopologySpreadConstraint) bool {
			return other.TopologyKey == constraint.TopologyKey && other.WhenUnsatisfiable == constraint.WhenUnsatisfiable
		}
		if slices.ContainsFunc(constraints[i+1:], repeats) {
			pair := fmt.Sprintf("{%s, %s}", constraint.TopologyKey, constraint.WhenUnsatisfiable)
			errs = append(errs, field.Duplicate(at.Child("{topologyKey, whenUnsatisfiable}"), pair))
		}
		errs = append(errs, labelKeyErrors(constraint.MatchLabelKeys, constraint.LabelSelector, at)...)
	}
	return errs
}
