package apiserver

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

const defaultTolerationSeconds = 300

// admit alters or refuses a new object as the default admission chain does.
func (s *Server) admit(object cluster.APIObject) error {
	switch o := object.(type) {
	case *corev1.Node:
		notReady := corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
		if !slices.ContainsFunc(o.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&notReady) }) {
			o.Spec.Taints = append(o.Spec.Taints, notReady)
		}
	case *appsv1.DaemonSet:
		metav1.SetMetaDataAnnotation(&o.ObjectMeta, appsv1.DeprecatedTemplateGeneration, "1")
	case *corev1.PersistentVolumeClaim:
		s.admitClaim(o)
		if err := s.checkQuota(o); err != nil {
			return apierrors.NewForbidden(cluster.KindClaim.GroupResource(), o.Name, err)
		}
	case *corev1.PersistentVolume:
		o.Status.Phase = corev1.VolumeAvailable
	case *corev1.Pod:
		if err := s.admitPod(o); err != nil {
			return apierrors.NewForbidden(cluster.KindPod.GroupResource(), o.Name, err)
		}
	}
	return nil
}

func (s *Server) admitPod(pod *corev1.Pod) error {
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	if len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonSchedulingGated,
			Message: "Scheduling is blocked due to non-empty scheduling gates", LastTransitionTime: s.timestamp(),
		}}
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
				Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
				TolerationSeconds: new(int64(defaultTolerationSeconds)),
			})
		}
	}
	mergeLabelKeys(pod)
	if err := cmp.Or(s.applyLimitRanges(pod), s.resolvePriority(&pod.Spec)); err != nil {
		return err
	}
	return s.checkQuota(pod)
}

// mergeLabelKeys turns matchLabelKeys and mismatchLabelKeys into terms of their selectors.
func mergeLabelKeys(pod *corev1.Pod) {
	merge := func(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator) {
		for _, key := range keys {
			if value, found := pod.Labels[key]; found && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
			}
		}
	}
	mergeTerms := func(required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for _, weighted := range preferred {
			required = append(slices.Clip(required), weighted.PodAffinityTerm)
		}
		for _, term := range required {
			merge(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
			merge(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
		}
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		merge(constraint.LabelSelector, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn)
	}
	affinity := cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	if a := affinity.PodAffinity; a != nil {
		mergeTerms(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		mergeTerms(a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
}

// systemPriorities are the classes that every API server creates.
var systemPriorities = map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

func (s *Server) resolvePriority(spec *corev1.PodSpec) error {
	class := &schedulingv1.PriorityClass{}
	if value, isSystem := systemPriorities[spec.PriorityClassName]; isSystem {
		class.Name, class.Value = spec.PriorityClassName, value
	}
	for _, object := range s.List(cluster.KindPriorityClass) {
		if c := object.(*schedulingv1.PriorityClass); c.Name == spec.PriorityClassName || spec.PriorityClassName == "" && c.GlobalDefault {
			class = c
		}
	}
	if spec.PriorityClassName != "" && class.Name == "" {
		return fmt.Errorf("no PriorityClass with name %s was found", spec.PriorityClassName)
	}
	spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = class.Name, &class.Value, class.PreemptionPolicy
	orDefault(&spec.PreemptionPolicy, new(corev1.PreemptLowerPriority))
	return nil
}
