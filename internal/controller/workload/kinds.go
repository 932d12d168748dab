package workload

import (
	"slices"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// RolloutKinds lists the kinds of workload that have revisions and rollouts.
func RolloutKinds() []cluster.Kind {
	return []cluster.Kind{cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindDaemonSet}
}

// HasRollouts reports whether the kind is one of RolloutKinds.
func HasRollouts(kind cluster.Kind) bool { return slices.Contains(RolloutKinds(), kind) }

// ListWithRollouts returns the view's workloads of the RolloutKinds, sorted by namespace and name.
func ListWithRollouts(view *cluster.View) []cluster.APIObject {
	var all []cluster.APIObject
	for _, kind := range RolloutKinds() {
		for _, object := range view.All(kind) {
			all = append(all, object.(cluster.APIObject))
		}
	}
	slices.SortStableFunc(all, cluster.ByName)
	return all
}
