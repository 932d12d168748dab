package replicaset

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// replicaSet is a ReplicaSet, or a ReplicationController presented as one. The two statuses have the same JSON
// fields, except that only a ReplicaSet has terminatingReplicas.
type replicaSet struct {
	object   cluster.APIObject
	replicas int32
	// template is nil only for a ReplicationController that has none.
	template *corev1.PodTemplateSpec
	status   appsv1.ReplicaSetStatus
}

// asReplicaSet panics unless the object is a ReplicaSet or a ReplicationController.
func asReplicaSet(object cluster.Object) replicaSet {
	if rs, ok := object.(*appsv1.ReplicaSet); ok {
		return replicaSet{object: rs, replicas: ptr.Deref(rs.Spec.Replicas, 1), template: &rs.Spec.Template, status: rs.Status}
	}
	rc := object.(*corev1.ReplicationController)
	return replicaSet{
		object:   rc,
		replicas: ptr.Deref(rc.Spec.Replicas, 1),
		template: rc.Spec.Template,
		status:   replicaSetStatus(&rc.Status),
	}
}

func replicaSetSelector(rs *appsv1.ReplicaSet) labels.Selector {
	return workload.Selector(rs.Spec.Selector)
}

func replicationControllerSelector(rc *corev1.ReplicationController) labels.Selector {
	return workload.Selector(&metav1.LabelSelector{MatchLabels: rc.Spec.Selector})
}

func (rs replicaSet) countingRules() countingRules {
	rules := countingRules{namespace: rs.object.GetNamespace()}
	switch object := rs.object.(type) {
	case *appsv1.ReplicaSet:
		rules.minReadySeconds = object.Spec.MinReadySeconds
		rules.selector = replicaSetSelector(object)
	case *corev1.ReplicationController:
		rules.minReadySeconds = object.Spec.MinReadySeconds
		rules.selector = replicationControllerSelector(object)
	}
	if rs.template != nil {
		rules.templateLabels = rs.template.Labels
	}
	return rules
}

func replicaSetStatus(status *corev1.ReplicationControllerStatus) appsv1.ReplicaSetStatus {
	converted := appsv1.ReplicaSetStatus{
		Replicas:             status.Replicas,
		FullyLabeledReplicas: status.FullyLabeledReplicas,
		ReadyReplicas:        status.ReadyReplicas,
		AvailableReplicas:    status.AvailableReplicas,
		ObservedGeneration:   status.ObservedGeneration,
	}
	for _, condition := range status.Conditions {
		converted.Conditions = append(converted.Conditions, appsv1.ReplicaSetCondition{
			Type:               appsv1.ReplicaSetConditionType(condition.Type),
			Status:             condition.Status,
			LastTransitionTime: condition.LastTransitionTime,
			Reason:             condition.Reason,
			Message:            condition.Message,
		})
	}
	return converted
}

func replicationControllerStatus(status *appsv1.ReplicaSetStatus) *corev1.ReplicationControllerStatus {
	converted := &corev1.ReplicationControllerStatus{
		Replicas:             status.Replicas,
		FullyLabeledReplicas: status.FullyLabeledReplicas,
		ReadyReplicas:        status.ReadyReplicas,
		AvailableReplicas:    status.AvailableReplicas,
		ObservedGeneration:   status.ObservedGeneration,
	}
	for _, condition := range status.Conditions {
		converted.Conditions = append(converted.Conditions, corev1.ReplicationControllerCondition{
			Type:               corev1.ReplicationControllerConditionType(condition.Type),
			Status:             condition.Status,
			LastTransitionTime: condition.LastTransitionTime,
			Reason:             condition.Reason,
			Message:            condition.Message,
		})
	}
	return converted
}
