package statefulset

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Adapter is the workload.Adapter for StatefulSets.
type Adapter struct{}

// Kind implements workload.Adapter.
func (Adapter) Kind() cluster.Kind { return cluster.KindStatefulSet }

// Spec implements workload.Adapter.
func (Adapter) Spec(object cluster.Object) workload.Spec {
	spec := &object.(*appsv1.StatefulSet).Spec
	return workload.Spec{
		Selector:        spec.Selector,
		Template:        &spec.Template,
		Strategy:        workload.Strategy(spec.UpdateStrategy.Type),
		MinReadySeconds: spec.MinReadySeconds,
	}
}

// Counts implements workload.Adapter.
func (Adapter) Counts(object cluster.Object) workload.Counts {
	set := object.(*appsv1.StatefulSet)
	wanted := ptr.Deref(set.Spec.Replicas, 1)
	counts := workload.Counts{
		Wanted:             wanted,
		Total:              set.Status.Replicas,
		Updated:            set.Status.UpdatedReplicas,
		Available:          set.Status.AvailableReplicas,
		UpdateTarget:       wanted,
		ObservedGeneration: set.Status.ObservedGeneration,
	}
	strategy := &set.Spec.UpdateStrategy
	switch {
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		counts.UpdateTarget = 0
	case strategy.RollingUpdate != nil:
		counts.UpdateTarget -= ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}
	return counts
}

// Bounds implements workload.Adapter, from maxUnavailable, which is rounded down but is at least 1.
// A StatefulSet never surges.
func (Adapter) Bounds(object cluster.Object) (floor, ceiling int) {
	spec := &object.(*appsv1.StatefulSet).Spec
	replicas := int(ptr.Deref(spec.Replicas, 1))
	maxUnavailable := 1
	if rollingUpdate := spec.UpdateStrategy.RollingUpdate; rollingUpdate != nil {
		maxUnavailable = max(workload.ResolveIntOrPercent(rollingUpdate.MaxUnavailable, replicas, workload.RoundDown), 1)
	}
	return max(replicas-maxUnavailable, 0), replicas
}

// Problems implements workload.Adapter.
func (Adapter) Problems(cluster.Object) workload.Problems { return workload.Problems{} }

// Revisions implements workload.Adapter.
func (a Adapter) Revisions(view *cluster.View, object cluster.Object, now time.Time) []workload.Revision {
	return history.Revisions(view, object, workload.NewAvailability(a.Spec(object).MinReadySeconds, now))
}

// RevisionKinds implements workload.Adapter.
func (Adapter) RevisionKinds() []cluster.Kind { return history.RevisionKinds() }
