package plugins

import (
	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// Unsupported rejects pods that use a scheduling feature that Muster lacks, so that they are never placed
// without their requirement being checked. It is not a stock plugin, and every profile runs it first.
type Unsupported struct {
	dependsOnNode
	readsRestOfSpec
}

// Name implements scheduler.Plugin.
func (Unsupported) Name() string { return "Unsupported" }

// PreFilter implements scheduler.FilterPlugin.
func (Unsupported) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	spec := &pod.Pod.Spec
	switch {
	case len(spec.ResourceClaims) > 0:
		return nil, unresolvable("the pod has resourceClaims, and Muster's scheduler does not support dynamic resource allocation")
	case spec.SchedulingGroup != nil:
		return nil, unresolvable("the pod has a schedulingGroup, and Muster's scheduler does not support gang scheduling")
	}
	return nil, nil
}

// PreFilterCause implements scheduling.PreFilterCauseReporter.
func (Unsupported) PreFilterCause() scheduling.Cause { return scheduling.UnsupportedFeature{} }
