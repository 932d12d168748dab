package plugins

import (
	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// Unsupported holds back pods with a requirement that no other plugin checks, so
// that they are never placed in breach of it.
type Unsupported struct{ dependsOnNode }

// Name implements scheduler.Plugin.
func (Unsupported) Name() string { return "Unsupported" }

// PreFilter implements scheduler.FilterPlugin.
func (Unsupported) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	switch spec := &pod.Pod.Spec; {
	case len(spec.ResourceClaims) > 0:
		return nil, unresolvable("the pod has resourceClaims, and Muster's scheduler does not support dynamic resource allocation")
	case spec.SchedulingGroup != nil:
		return nil, unresolvable("the pod has a schedulingGroup, and Muster's scheduler does not support gang scheduling")
	}
	return nil, nil
}

// PreFilterCause implements scheduling.PreFilterCauseReporter.
func (Unsupported) PreFilterCause() scheduling.Cause { return scheduling.UnsupportedFeature{} }
