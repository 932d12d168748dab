package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// health is what a workload's status says at one moment. The zero value is complete, with no pods wanted.
type health struct {
	// unavailable is how many of the wanted pods are not available, and notUpdated counts pods of old revisions.
	wanted, unavailable, notUpdated int
	outcome                         status.Outcome
	// left describes the nodes that a DaemonSet's rollout goes on without.
	left rollout.LeftNodes
}

// healthOf takes a workload, a pod that has no controller, or nil for an object that does not exist.
func healthOf(view *cluster.View, object cluster.APIObject, now time.Time) health {
	if object == nil {
		return health{}
	}
	if pod, isPod := object.(*corev1.Pod); isPod {
		return healthOfPod(pod)
	}
	kind := cluster.KindOf(object)
	counts := registry.AdapterFor(kind).Counts(object)
	h := health{
		wanted:      int(counts.Wanted),
		unavailable: int(max(counts.Wanted-counts.Available, 0)),
		notUpdated:  int(counts.Total - counts.Updated),
	}
	switch {
	case workload.HasRollouts(kind):
		report := status.Of(view, object, now)
		h.outcome = report.Outcome
		h.left = report.Status.Left
	case h.unavailable > 0:
		h.outcome = status.Running
	}
	return h
}

func healthOfPod(pod *corev1.Pod) health {
	switch {
	case pod.DeletionTimestamp != nil, pod.Status.Phase == corev1.PodSucceeded:
		return health{}
	case cluster.ReadySince(pod) == nil:
		return health{wanted: 1, unavailable: 1, outcome: status.Running}
	}
	return health{wanted: 1}
}
