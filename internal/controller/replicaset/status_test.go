package replicaset

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/muster-k8s/muster/internal/testing/fill"
)

func TestStatusesAreComparedInEveryField(t *testing.T) {
	stored, other := fill.Every[appsv1.ReplicaSetStatus](1), fill.Every[appsv1.ReplicaSetStatus](2)
	if !isSameStatus(stored, stored.DeepCopy()) {
		t.Error("a status differs from its copy")
	}
	for field, wanted := range fill.WithOneFieldOf(stored, other) {
		if isSameStatus(stored, wanted) {
			t.Errorf("%s is not compared", field)
		}
	}
	for field, condition := range fill.WithOneFieldOf(&stored.Conditions[0], &other.Conditions[0]) {
		wanted := stored.DeepCopy()
		wanted.Conditions[0] = *condition
		if isSameStatus(stored, wanted) {
			t.Errorf("a condition's %s is not compared", field)
		}
	}
}
