package workload

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Predecessors ends a race for a workload that is deleted with --cascade=orphan and applied again. The watches of
// different kinds are independent, so the view can show the new workload while its pods and revisions still seem to
// belong to the old one. The new workload would then find no stable revision, and create all its pods from its
// latest template.
type Predecessors struct {
	kind cluster.Kind
	view *cluster.View
	// deleted has, by namespace, the deleted workloads that still control something in the view.
	deleted map[string]map[types.UID]cluster.Object
	// caughtUp has an entry for each workload for which reads have been sent. It is true once they have succeeded.
	caughtUp map[types.UID]bool
}

// NewPredecessors returns the Predecessors of a kind that has rollouts.
func NewPredecessors(kind cluster.Kind, view *cluster.View) *Predecessors {
	return &Predecessors{
		kind:     kind,
		view:     view,
		deleted:  map[string]map[types.UID]cluster.Object{},
		caughtUp: map[types.UID]bool{},
	}
}

// Observe must be called for every change to a workload of the kind, and to the objects that it can control.
func (p *Predecessors) Observe(change cluster.Change) {
	if change.Old == nil {
		return
	}
	namespace := change.Old.GetNamespace()
	if change.Kind == p.kind && change.New == nil {
		delete(p.caughtUp, change.Old.GetUID())
		p.remember(change.Old)
		return
	}
	reference := cluster.ControllerOf(change.Old)
	if reference == nil {
		return
	}
	if owner := p.deleted[namespace][reference.UID]; owner != nil && !p.hasDependents(owner) {
		delete(p.deleted[namespace], reference.UID)
		if len(p.deleted[namespace]) == 0 {
			delete(p.deleted, namespace)
		}
	}
}

func (p *Predecessors) remember(owner cluster.Object) {
	if !p.hasDependents(owner) {
		return
	}
	namespace := owner.GetNamespace()
	if p.deleted[namespace] == nil {
		p.deleted[namespace] = map[types.UID]cluster.Object{}
	}
	p.deleted[namespace][owner.GetUID()] = owner
}

func (p *Predecessors) hasDependents(owner cluster.Object) bool {
	if p.kind == cluster.KindDeployment {
		return len(p.view.ReplicaSets.ControlledBy(owner)) > 0
	}
	return len(p.view.ControllerRevisions.ControlledBy(owner)) > 0 || len(p.view.Pods.ControlledBy(owner)) > 0
}

// CatchUp adds a read of each object that a new workload could adopt, if it were not for a deleted owner. The caller
// must end its reconcile if there are any. By the next one, the view shows which of those objects are orphans. It
// does not wait for the others to be deleted, because the garbage collector may be slow or not running.
func (p *Predecessors) CatchUp(d *effect.Decision, adapter Adapter, object cluster.Object, in controller.Input) {
	predecessors := p.deleted[object.GetNamespace()]
	if len(predecessors) == 0 || adapter.Counts(object).ObservedGeneration > 0 {
		return
	}
	if done, sent := p.caughtUp[object.GetUID()]; done || sent && in.Failure == nil {
		p.caughtUp[object.GetUID()] = true
		return
	}
	selector := Selector(adapter.Spec(object).Selector)
	var reads []effect.Write
	for _, owner := range predecessors {
		if p.kind == cluster.KindDeployment {
			reads = appendReads(reads, p.view.ReplicaSets.ControlledBy(owner), selector)
			continue
		}
		reads = appendReads(reads, p.view.ControllerRevisions.ControlledBy(owner), selector)
		reads = appendReads(reads, p.view.Pods.ControlledBy(owner), selector)
	}
	if len(reads) == 0 {
		return
	}
	slices.SortFunc(reads, func(a, b effect.Write) int { return a.Ref.Compare(b.Ref) })
	d.Then(reads...)
	d.RequeueAfterWrites = true
	p.caughtUp[object.GetUID()] = false
}

func appendReads[T cluster.Object](reads []effect.Write, objects []T, selector labels.Selector) []effect.Write {
	for _, object := range objects {
		if object.GetDeletionTimestamp() == nil && selector.Matches(labels.Set(object.GetLabels())) {
			reads = append(reads, effect.Read(cluster.RefOf(object)))
		}
	}
	return reads
}

// Inherit copies the state of another instance, as part of controller.Heir.
func (p *Predecessors) Inherit(original *Predecessors) {
	for namespace, owners := range original.deleted {
		p.deleted[namespace] = maps.Clone(owners)
	}
	maps.Copy(p.caughtUp, original.caughtUp)
}
