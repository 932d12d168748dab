package replicaset

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// replicaSet is a ReplicaSet or a ReplicationController. Their statuses are the same in
// JSON, but for terminatingReplicas, which only the first has.
type replicaSet struct {
	object   cluster.APIObject
	replicas int32
	template *corev1.PodTemplateSpec
	status   appsv1.ReplicaSetStatus
}

func replicaSetSelector(rs *appsv1.ReplicaSet) labels.Selector {
	return workload.Selector(rs.Spec.Selector)
}

func replicationControllerSelector(rc *corev1.ReplicationController) labels.Selector {
	return workload.Selector(&metav1.LabelSelector{MatchLabels: rc.Spec.Selector})
}

func asReplicaSet(object cluster.Object) replicaSet {
	if rs, ok := object.(*appsv1.ReplicaSet); ok {
		return replicaSet{rs, ptr.Deref(rs.Spec.Replicas, 1), &rs.Spec.Template, rs.Status}
	}
	rc := object.(*corev1.ReplicationController)
	status := appsv1.ReplicaSetStatus{
		Replicas: rc.Status.Replicas, FullyLabeledReplicas: rc.Status.FullyLabeledReplicas,
		ReadyReplicas: rc.Status.ReadyReplicas, AvailableReplicas: rc.Status.AvailableReplicas,
		ObservedGeneration: rc.Status.ObservedGeneration,
	}
	for _, c := range rc.Status.Conditions {
		status.Conditions = append(status.Conditions, appsv1.ReplicaSetCondition{
			Type: appsv1.ReplicaSetConditionType(c.Type), Status: c.Status,
			LastTransitionTime: c.LastTransitionTime, Reason: c.Reason, Message: c.Message,
		})
	}
	return replicaSet{rc, ptr.Deref(rc.Spec.Replicas, 1), rc.Spec.Template, status}
}

func (s replicaSet) countingRules() countingRules {
	t := countingRules{namespace: s.object.GetNamespace()}
	switch o := s.object.(type) {
	case *appsv1.ReplicaSet:
		t.minReadySeconds, t.selector = o.Spec.MinReadySeconds, replicaSetSelector(o)
	case *corev1.ReplicationController:
		t.minReadySeconds, t.selector = o.Spec.MinReadySeconds, replicationControllerSelector(o)
	}
	if s.template != nil {
		t.templateLabels = s.template.Labels
	}
	return t
}

// statusWrite returns the write that gives the set this status, or nil if it has it.
func (s replicaSet) statusWrite(status appsv1.ReplicaSetStatus) *effect.Write {
	if _, ok := s.object.(*corev1.ReplicationController); ok {
		status.TerminatingReplicas = nil
	}
	rest := status
	rest.TerminatingReplicas = s.status.TerminatingReplicas
	if equality.Semantic.DeepEqual(&s.status, &rest) && workload.SameCount(rest.TerminatingReplicas, status.TerminatingReplicas) {
		return nil
	}
	if rc, ok := s.object.(*corev1.ReplicationController); ok {
		return new(effect.ChangeStatus(rc, &rc.Status, replicationControllerStatus(&status), nil))
	}
	return new(effect.ChangeStatus(s.object, &s.status, &status, nil))
}

func replicationControllerStatus(status *appsv1.ReplicaSetStatus) *corev1.ReplicationControllerStatus {
	converted := &corev1.ReplicationControllerStatus{
		Replicas: status.Replicas, FullyLabeledReplicas: status.FullyLabeledReplicas,
		ReadyReplicas: status.ReadyReplicas, AvailableReplicas: status.AvailableReplicas,
		ObservedGeneration: status.ObservedGeneration,
	}
	for _, c := range status.Conditions {
		converted.Conditions = append(converted.Conditions, corev1.ReplicationControllerCondition{
			Type: corev1.ReplicationControllerConditionType(c.Type), Status: c.Status,
			LastTransitionTime: c.LastTransitionTime, Reason: c.Reason, Message: c.Message,
		})
	}
	return converted
}
