package replicaset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/effect"
)

func calculateStatus(s replicaSet, count *podCounts, available int32, in controller.Input) appsv1.ReplicaSetStatus {
	status := appsv1.ReplicaSetStatus{
		Replicas:             count.active,
		FullyLabeledReplicas: count.fullyLabeled,
		ReadyReplicas:        count.ready,
		AvailableReplicas:    available,
		TerminatingReplicas:  new(count.terminating),
		ObservedGeneration:   s.object.GetGeneration(),
		Conditions:           slices.Clone(s.status.Conditions),
	}
	isFailure := func(c appsv1.ReplicaSetCondition) bool { return c.Type == appsv1.ReplicaSetReplicaFailure }
	if status.Replicas == s.replicas || in.WroteLastTime && in.Failure == nil {
		status.Conditions = slices.DeleteFunc(status.Conditions, isFailure)
	} else if failure := replicaFailureCondition(in); failure != nil && !slices.ContainsFunc(status.Conditions, isFailure) {
		// The first message stands. Each names another pod, and would be a write of its own.
		status.Conditions = append(status.Conditions, *failure)
	}
	return status
}

func replicaFailureCondition(in controller.Input) *appsv1.ReplicaSetCondition {
	condition := &appsv1.ReplicaSetCondition{
		Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(in.Now),
	}
	if refusal := in.Refusal(effect.VerbCreate); refusal != nil {
		condition.Reason, condition.Message = "FailedCreate", refusal.Err.Error()
		return condition
	}
	if refusal := in.Refusal(effect.VerbDelete); refusal != nil {
		condition.Reason, condition.Message = "FailedDelete", "unable to delete pods: "+refusal.Err.Error()
		return condition
	}
	return nil
}
