package registry

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

func TestEveryWorkloadControllerHasAnAdapter(t *testing.T) {
	for _, kind := range cluster.AllKinds() {
		adapter := AdapterFor(kind)
		hasController := slices.Contains(All(), ControllerFor(kind))
		if hasController != (adapter != nil) {
			t.Errorf("%s: has a controller: %t, has an adapter: %t", kind, hasController, adapter != nil)
		}
		hasRevisions := adapter != nil && len(adapter.RevisionKinds()) > 0
		if hasRevisions != workload.HasRollouts(kind) {
			t.Errorf("%s: its adapter and workload.RolloutKinds disagree on whether it has revisions", kind)
		}
	}
}

func TestAdaptersReadTheirKinds(t *testing.T) {
	replicas := new(int32(4))
	partition := &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))}
	for _, test := range []struct {
		object                cluster.Object
		updateTarget          int32
		minAvailable, maxPods int
	}{
		{&appsv1.Deployment{Spec: appsv1.DeploymentSpec{
			Replicas: replicas, MinReadySeconds: 7,
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
		}}, 4, 0, 4},
		{&appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{
			Replicas: replicas, MinReadySeconds: 7, UpdateStrategy: appsv1.StatefulSetUpdateStrategy{RollingUpdate: partition},
		}}, 3, 3, 4},
		{&appsv1.DaemonSet{
			Spec: appsv1.DaemonSetSpec{MinReadySeconds: 7}, Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 4},
		}, 4, 3, 4},
		{&appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Replicas: replicas, MinReadySeconds: 7}}, 0, 4, 4},
		{&corev1.ReplicationController{Spec: corev1.ReplicationControllerSpec{Replicas: replicas, MinReadySeconds: 7}}, 0, 4, 4},
	} {
		kind := cluster.KindOf(test.object)
		adapter := AdapterFor(kind)
		if got := adapter.Spec(test.object).MinReadySeconds; got != 7 {
			t.Errorf("%s: minReadySeconds is %d, want 7", kind, got)
		}
		if got := adapter.Counts(test.object); got.Wanted != 4 || got.UpdateTarget != test.updateTarget {
			t.Errorf("%s: it wants %d pods and updates %d, want 4 and %d", kind, got.Wanted, got.UpdateTarget, test.updateTarget)
		}
		minAvailable, maxPods := adapter.Bounds(test.object)
		if minAvailable != test.minAvailable || maxPods != test.maxPods {
			t.Errorf("%s: its bounds are %d and %d, want %d and %d",
				kind, minAvailable, maxPods, test.minAvailable, test.maxPods)
		}
	}
}
