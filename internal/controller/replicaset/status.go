package replicaset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// updateStatus adds the status write, if one is needed.
func updateStatus(d *effect.Decision, rs replicaSet, counts *podCounts, in controller.Input) {
	d.Status = rs.statusWrite(calculateStatus(rs, counts, in))

	// While pods are starting or stopping, more status changes will follow, and they can share one write.
	podsAreChanging := counts.available() < rs.replicas || counts.terminating > 0
	specIsObserved := rs.status.ObservedGeneration == rs.object.GetGeneration()
	d.Coalesce = d.Status != nil && len(d.Stages) == 0 && podsAreChanging && specIsObserved
}

func calculateStatus(rs replicaSet, counts *podCounts, in controller.Input) appsv1.ReplicaSetStatus {
	status := appsv1.ReplicaSetStatus{
		Replicas:             counts.active,
		FullyLabeledReplicas: counts.fullyLabeled,
		ReadyReplicas:        counts.ready,
		AvailableReplicas:    counts.available(),
		TerminatingReplicas:  new(counts.terminating),
		ObservedGeneration:   rs.object.GetGeneration(),
		Conditions:           slices.Clone(rs.status.Conditions),
	}
	lastWritesSucceeded := in.WroteLastTime && in.Failure == nil
	if status.Replicas == rs.replicas || lastWritesSucceeded {
		status.Conditions = slices.DeleteFunc(status.Conditions, isReplicaFailure)
		return status
	}
	// An existing ReplicaFailure condition keeps its message. Each retry's error names a different pod, so
	// updating the message would cost a status write per retry.
	failure := replicaFailureCondition(in)
	if failure != nil && !slices.ContainsFunc(status.Conditions, isReplicaFailure) {
		status.Conditions = append(status.Conditions, *failure)
	}
	return status
}

func isReplicaFailure(condition appsv1.ReplicaSetCondition) bool {
	return condition.Type == appsv1.ReplicaSetReplicaFailure
}

// replicaFailureCondition returns the ReplicaFailure condition if the API server refused to create or delete a
// pod in the previous reconcile. Otherwise it returns nil.
func replicaFailureCondition(in controller.Input) *appsv1.ReplicaSetCondition {
	condition := func(reason, message string) *appsv1.ReplicaSetCondition {
		return &appsv1.ReplicaSetCondition{
			Type:               appsv1.ReplicaSetReplicaFailure,
			Status:             corev1.ConditionTrue,
			LastTransitionTime: metav1.NewTime(in.Now),
			Reason:             reason,
			Message:            message,
		}
	}
	if refusal := in.Refusal(effect.VerbCreate); refusal != nil {
		return condition("FailedCreate", refusal.Err.Error())
	}
	if refusal := in.Refusal(effect.VerbDelete); refusal != nil {
		return condition("FailedDelete", "unable to delete pods: "+refusal.Err.Error())
	}
	return nil
}

// statusWrite returns the write that sets the status, or nil if nothing would change.
func (rs replicaSet) statusWrite(status appsv1.ReplicaSetStatus) *effect.Write {
	rc, isReplicationController := rs.object.(*corev1.ReplicationController)
	if isReplicationController {
		status.TerminatingReplicas = nil
	}
	if isSameStatus(&rs.status, &status) {
		return nil
	}
	if isReplicationController {
		return new(effect.ChangeStatus(rc, &rc.Status, replicationControllerStatus(&status), nil))
	}
	return new(effect.ChangeStatus(rs.object, &rs.object.(*appsv1.ReplicaSet).Status, new(status), nil))
}

// isSameStatus is called in every reconcile, which a comparison by reflection would make twice as slow.
func isSameStatus(stored, wanted *appsv1.ReplicaSetStatus) bool {
	isSameCondition := func(a, b appsv1.ReplicaSetCondition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason && a.Message == b.Message &&
			a.LastTransitionTime.Equal(&b.LastTransitionTime)
	}
	return stored.ObservedGeneration == wanted.ObservedGeneration && stored.Replicas == wanted.Replicas &&
		stored.FullyLabeledReplicas == wanted.FullyLabeledReplicas && stored.ReadyReplicas == wanted.ReadyReplicas &&
		stored.AvailableReplicas == wanted.AvailableReplicas &&
		workload.SameTerminatingReplicas(stored.TerminatingReplicas, wanted.TerminatingReplicas) &&
		slices.EqualFunc(stored.Conditions, wanted.Conditions, isSameCondition)
}
