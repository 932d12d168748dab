package manager

import (
	"encoding/json"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/live"
)

func TestAConflictIsDetectedOnlyOnWorkloadsThatMusterManages(t *testing.T) {
	var replicas metav1.FieldsV1
	if err := json.Unmarshal([]byte(`{"f:spec":{"f:replicas":{}}}`), &replicas); err != nil {
		t.Fatal(err)
	}
	owned := &appsv1.ReplicaSet{}
	owned.OwnerReferences = append(owned.OwnerReferences, workload.ControllerRef(&appsv1.Deployment{}))
	managedBy := registry.Config{Controllers: []registry.Name{registry.Deployment}}.ManagedBy()
	conflict := []cluster.Kind{cluster.KindDeployment}
	writtenAt := metav1.Unix(1, 0)

	for _, test := range []struct {
		name        string
		object      cluster.APIObject
		subresource string
		want        []cluster.Kind
	}{
		{"a Deployment's status", &appsv1.Deployment{}, "status", conflict},
		{"a Deployment's scale", &appsv1.Deployment{}, "scale", nil},
		{"the replicas of a Deployment's ReplicaSet", owned, "", conflict},
		{"the status of a Deployment's ReplicaSet", owned, "status", nil},
		{"the replicas of a standalone ReplicaSet", &appsv1.ReplicaSet{}, "", nil},
		{"a StatefulSet's status", &appsv1.StatefulSet{}, "status", nil},
	} {
		var got []cluster.Kind
		detector := newConflictDetector(managedBy, func(kind cluster.Kind, _ cluster.Ref) { got = append(got, kind) })
		test.object.SetManagedFields([]metav1.ManagedFieldsEntry{
			{Manager: stockFieldManager, Subresource: test.subresource, Time: &writtenAt, FieldsV1: &replicas},
		})
		detector.observe(test.object, live.Changed)
		if !slices.Equal(got, test.want) {
			t.Errorf("stock wrote %s: got conflicts on %v, want %v", test.name, got, test.want)
		}
	}
}
