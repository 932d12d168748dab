package statefulset

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Controller is the StatefulSet controller.
type Controller struct {
	view         *cluster.View
	gates        controller.Gates
	history      *history.Manager
	predecessors *workload.Predecessors
}

// New returns a StatefulSet controller that reads the given view.
func New(view *cluster.View, gates controller.Gates) *Controller {
	return &Controller{
		view:         view,
		gates:        gates,
		history:      history.NewManager(cluster.KindStatefulSet, view, gates),
		predecessors: workload.NewPredecessors(cluster.KindStatefulSet, view),
	}
}

// Inherit implements controller.Heir.
func (c *Controller) Inherit(original controller.Controller) {
	c.predecessors.Inherit(original.(*Controller).predecessors)
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "statefulset-controller" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind {
	return []cluster.Kind{
		cluster.KindStatefulSet, cluster.KindPod, cluster.KindControllerRevision, cluster.KindClaim, cluster.KindNode,
	}
}

// OptionalKinds implements controller.OptionalWatcher. Only an HTTP check reads a node.
func (*Controller) OptionalKinds() []cluster.Kind { return []cluster.Kind{cluster.KindNode} }

func selectorOf(set *appsv1.StatefulSet) labels.Selector { return workload.Selector(set.Spec.Selector) }

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, queue *effect.Queue) {
	c.predecessors.Observe(change)
	key := change.Ref()
	switch change.Kind {
	case cluster.KindStatefulSet:
		queue.Add(key)
	case cluster.KindControllerRevision:
		c.history.Observe(change)
		workload.EnqueueOwners(change, queue, cluster.KindStatefulSet, &c.view.StatefulSets, selectorOf)
	case cluster.KindPod:
		workload.EnqueueOwners(change, queue, cluster.KindStatefulSet, &c.view.StatefulSets, selectorOf)
		// A StatefulSet may be waiting for the name of a deleted pod, even if it did not own that pod.
		if setName, _, ok := splitOrdinal(key.Name); ok && change.New == nil {
			c.enqueueIfExists(key.Namespace, setName, queue)
		}
	case cluster.KindClaim:
		c.enqueueForClaim(key, queue)
	}
}

// enqueueForClaim enqueues every StatefulSet that a claim may belong to. A claim is named TEMPLATE-SET-ORDINAL,
// and both TEMPLATE and SET can contain dashes, so the StatefulSet's name may start after any dash.
func (c *Controller) enqueueForClaim(claim cluster.Ref, queue *effect.Queue) {
	name, _, ok := splitOrdinal(claim.Name)
	if !ok {
		return
	}
	for strings.Contains(name, "-") {
		_, name, _ = strings.Cut(name, "-")
		c.enqueueIfExists(claim.Namespace, name, queue)
	}
}

func (c *Controller) enqueueIfExists(namespace, name string, queue *effect.Queue) {
	if set := c.view.StatefulSets.Get(namespace, name); set != nil {
		queue.Add(cluster.RefOf(set))
	}
}

// Decide implements controller.Controller. The package comment lists what it does, in order.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	set := c.view.StatefulSets.Get(key.Namespace, key.Name)
	if set == nil {
		return d
	}
	c.predecessors.CatchUp(&d, Adapter{}, set, in)
	if len(d.Stages) > 0 {
		return d
	}
	selector := selectorOf(set)
	pods := c.claimPods(&d, set, selector)
	if len(d.Stages) > 0 {
		// An adoption or a release is about to change which pods the StatefulSet has.
		return d
	}
	owner := history.Owner{Object: set, Selector: selector, Spec: Adapter{}.Spec(set), CollisionCount: set.Status.CollisionCount}
	revisions := c.history.Sync(&d, owner)
	if len(d.Stages) > 0 || revisions.Latest == nil {
		return d
	}

	r := c.newReconciler(set, revisions, pods, in.Now)
	if set.DeletionTimestamp != nil {
		r.updateStatus(&d, in)
		return d
	}
	r.steps = c.history.LoadRollout(owner, revisions, set.Status.CurrentRevision, in.Now)
	r.loadGoal()
	if r.steps != nil {
		recorded := r.advanceSteps(&d, in)
		if !recorded {
			return d
		}
	}
	r.reconcilePods(&d, in)

	// Cleanup waits for a reconcile that has nothing else to write.
	if len(d.Stages) == 0 {
		d.Then(r.pruneHistory()...)
	}
	if len(d.Stages) == 0 && !r.steps.NeedsOldProgress() {
		c.history.ClearOldProgress(&d, revisions)
	}
	r.updateStatus(&d, in)
	return d
}

// claimPods adopts and releases pods, and returns those that the StatefulSet controls and keeps. A pod belongs
// to the StatefulSet if it matches the selector and is named SET-ORDINAL.
func (c *Controller) claimPods(d *effect.Decision, set *appsv1.StatefulSet, selector labels.Selector) []*cluster.Pod {
	selects := workload.Matcher[*cluster.Pod](selector)
	return workload.Claim(d, set, &c.view.Pods, func(pod *cluster.Pod) bool {
		setName, _, ok := splitOrdinal(pod.Name)
		return ok && setName == set.Name && selects(pod)
	})
}
