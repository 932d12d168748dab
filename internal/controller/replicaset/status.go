package replicaset

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/effect"
)

type podCount struct {
	active                                      []*cluster.Pod
	fullyLabeled, ready, available, terminating int32
	nextAvailable                               time.Time
}

// countPods takes over the slice of pods.
func countPods(s set, pods []*cluster.Pod, now time.Time) podCount {
	var wanted labels.Set
	if s.template != nil {
		wanted = s.template.Labels
	}
	fullyLabeled := workload.SelectsPods(labels.SelectorFromValidatedSet(wanted))
	availability := workload.NewAvailability(s.minReadySeconds, now)
	count := podCount{active: pods[:0]}
	for _, pod := range pods {
		if pod.Terminating() {
			count.terminating++
		}
		if !pod.Active() {
			continue
		}
		count.active = append(count.active, pod)
		if fullyLabeled(pod) {
			count.fullyLabeled++
		}
		if pod.Ready {
			count.ready++
		}
		if availability.Of(pod) {
			count.available++
		}
	}
	count.nextAvailable = availability.Next
	return count
}

func nextStatus(s set, count podCount, in controller.Input) appsv1.ReplicaSetStatus {
	status := appsv1.ReplicaSetStatus{
		Replicas:             int32(len(count.active)),
		FullyLabeledReplicas: count.fullyLabeled,
		ReadyReplicas:        count.ready,
		AvailableReplicas:    count.available,
		TerminatingReplicas:  &count.terminating,
		ObservedGeneration:   s.object.GetGeneration(),
		Conditions:           slices.Clone(s.status.Conditions),
	}
	isFailure := func(c appsv1.ReplicaSetCondition) bool { return c.Type == appsv1.ReplicaSetReplicaFailure }
	if status.Replicas == s.replicas || in.Continuing && in.Failure == nil {
		status.Conditions = slices.DeleteFunc(status.Conditions, isFailure)
	} else if failure := failureCondition(in); failure != nil && !slices.ContainsFunc(status.Conditions, isFailure) {
		// The first message stands. Each names another pod, and would be a write of its own.
		status.Conditions = append(status.Conditions, *failure)
	}
	return status
}

func failureCondition(in controller.Input) *appsv1.ReplicaSetCondition {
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
