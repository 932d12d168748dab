package plan

import (
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// revisionsOf returns the revisions that a workload has before the change, with their numbers of pods. It returns
// nil for a kind without rollouts.
func (c *change) revisionsOf(b *Baseline, object cluster.APIObject) []workload.Revision {
	kind := cluster.KindOf(object)
	if !workload.HasRollouts(kind) {
		return nil
	}
	return registry.AdapterFor(kind).Revisions(c.viewOf(b, object.GetNamespace()), object, b.start.Taken)
}

// viewOf returns a view of the revisions and the pods of one namespace. Few plans need one, so it is built on demand.
func (c *change) viewOf(b *Baseline, namespace string) *cluster.View {
	if view := c.views[namespace]; view != nil {
		return view
	}
	view := cluster.NewView()
	var compactor cluster.Compactor
	for _, kind := range []cluster.Kind{cluster.KindReplicaSet, cluster.KindControllerRevision, cluster.KindPod} {
		for _, object := range b.start.Of(kind) {
			if object.GetNamespace() == namespace {
				view.Add(compactor.Compact(object))
			}
		}
	}
	c.views[namespace] = view
	return view
}
