package replicaset

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// adapter is the workload.Adapter for ReplicaSets or for ReplicationControllers. Neither has revisions.
type adapter struct{ kind cluster.Kind }

// NewAdapter returns the adapter for KindReplicaSet or KindReplicationController.
func NewAdapter(kind cluster.Kind) workload.Adapter { return adapter{kind} }

func (a adapter) Kind() cluster.Kind { return a.kind }

func (a adapter) Spec(object cluster.Object) workload.Spec {
	if a.kind == cluster.KindReplicaSet {
		spec := &object.(*appsv1.ReplicaSet).Spec
		return workload.Spec{Selector: spec.Selector, Template: &spec.Template, MinReadySeconds: spec.MinReadySeconds}
	}
	spec := &object.(*corev1.ReplicationController).Spec
	selector := &metav1.LabelSelector{MatchLabels: spec.Selector}
	return workload.Spec{Selector: selector, Template: spec.Template, MinReadySeconds: spec.MinReadySeconds}
}

// Counts reports every pod as updated, because a change of the template replaces no pod.
func (adapter) Counts(object cluster.Object) workload.Counts {
	rs := asReplicaSet(object)
	return workload.Counts{
		Wanted:             rs.replicas,
		Total:              rs.status.Replicas,
		Updated:            rs.status.Replicas,
		Available:          rs.status.AvailableReplicas,
		ObservedGeneration: rs.status.ObservedGeneration,
	}
}

func (adapter) Bounds(object cluster.Object) (floor, ceiling int) {
	replicas := int(asReplicaSet(object).replicas)
	return replicas, replicas
}

func (adapter) Problems(cluster.Object) workload.Problems { return workload.Problems{} }

func (adapter) Revisions(*cluster.View, cluster.Object, time.Time) []workload.Revision { return nil }

func (adapter) RevisionKinds() []cluster.Kind { return nil }
