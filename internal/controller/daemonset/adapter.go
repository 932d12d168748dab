package daemonset

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Adapter is the workload.Adapter for DaemonSets.
type Adapter struct{}

// Kind implements workload.Adapter.
func (Adapter) Kind() cluster.Kind { return cluster.KindDaemonSet }

// Spec implements workload.Adapter.
func (Adapter) Spec(object cluster.Object) workload.Spec {
	spec := &object.(*appsv1.DaemonSet).Spec
	return workload.Spec{
		Selector:        spec.Selector,
		Template:        &spec.Template,
		Strategy:        workload.Strategy(spec.UpdateStrategy.Type),
		MinReadySeconds: spec.MinReadySeconds,
	}
}

// Counts implements workload.Adapter.
func (Adapter) Counts(object cluster.Object) workload.Counts {
	set := object.(*appsv1.DaemonSet)
	counts := workload.Counts{
		Wanted:             set.Status.DesiredNumberScheduled,
		Total:              set.Status.CurrentNumberScheduled,
		Updated:            set.Status.UpdatedNumberScheduled,
		Available:          set.Status.NumberAvailable,
		UpdateTarget:       set.Status.DesiredNumberScheduled,
		ObservedGeneration: set.Status.ObservedGeneration,
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		counts.UpdateTarget = 0
	}
	return counts
}

// Bounds implements workload.Adapter. It applies maxSurge if that is above zero, and otherwise maxUnavailable.
func (Adapter) Bounds(object cluster.Object) (floor, ceiling int) {
	set := object.(*appsv1.DaemonSet)
	parsed := newDaemonSet(set, &history.Revision{}, nil)
	desired := int(set.Status.DesiredNumberScheduled)
	budget := parsed.updateBudget(desired)
	if parsed.surges {
		return desired, desired + budget
	}
	return max(desired-budget, 0), desired
}

// Problems implements workload.Adapter.
func (Adapter) Problems(cluster.Object) workload.Problems { return workload.Problems{} }

// Revisions implements workload.Adapter.
func (a Adapter) Revisions(view *cluster.View, object cluster.Object, now time.Time) []workload.Revision {
	return history.Revisions(view, object, workload.NewAvailability(a.Spec(object).MinReadySeconds, now))
}

// RevisionKinds implements workload.Adapter.
func (Adapter) RevisionKinds() []cluster.Kind { return history.RevisionKinds() }
