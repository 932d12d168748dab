// Package statefulset keeps one pod, and its claims, for each ordinal of a StatefulSet.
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
	view    *cluster.View
	gates   controller.Gates
	history *history.Keeper
}

// New returns the controller.
func New(view *cluster.View, gates controller.Gates) *Controller {
	return &Controller{view: view, gates: gates, history: history.NewKeeper(cluster.KindStatefulSet, view, gates)}
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "statefulset-controller" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind {
	return []cluster.Kind{cluster.KindStatefulSet, cluster.KindPod, cluster.KindControllerRevision, cluster.KindClaim}
}

func selectorOf(set *appsv1.StatefulSet) labels.Selector { return workload.Selector(set.Spec.Selector) }

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, queue *effect.Queue) {
	key := change.Ref()
	switch change.Kind {
	case cluster.KindStatefulSet:
		queue.Add(key)
	case cluster.KindControllerRevision:
		c.history.Observe(change)
		workload.MarkOwners(change, queue, cluster.KindStatefulSet, &c.view.StatefulSets, selectorOf)
	case cluster.KindPod:
		workload.MarkOwners(change, queue, cluster.KindStatefulSet, &c.view.StatefulSets, selectorOf)
		// Someone else's pod may have been holding one of a set's names.
		if stem, _, ok := splitOrdinal(key.Name); ok && change.New == nil {
			c.enqueueIfExists(key.Namespace, stem, queue)
		}
	default:
		// A claim is named TEMPLATE-SET-ORDINAL, and either name may have dashes in it.
		for stem, _, more := splitOrdinal(key.Name); more; {
			_, stem, more = strings.Cut(stem, "-")
			c.enqueueIfExists(key.Namespace, stem, queue)
		}
	}
}

func (c *Controller) enqueueIfExists(namespace, name string, queue *effect.Queue) {
	if set := c.view.StatefulSets.Get(namespace, name); set != nil {
		queue.Add(cluster.RefOf(set))
	}
}

// Decide implements controller.Controller.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	object := c.view.StatefulSets.Get(key.Namespace, key.Name)
	if object == nil {
		return d
	}
	selector := selectorOf(object)
	selects := workload.Selects[*cluster.Pod](selector)
	pods := workload.Claim(&d, object, &c.view.Pods, func(pod *cluster.Pod) bool {
		stem, _, ok := splitOrdinal(pod.Name)
		return ok && stem == object.Name && selects(pod)
	})
	if len(d.Stages) > 0 {
		return d
	}
	owner := history.Owner{
		Object: object, Selector: selector, Spec: Adapter{}.Spec(object), CollisionCount: object.Status.CollisionCount,
	}
	revisions := c.history.Sync(&d, owner)
	if len(d.Stages) > 0 || revisions.Latest == nil {
		return d
	}

	s := newReconciler(object, c.view, c.gates, revisions, pods, in)
	if object.DeletionTimestamp == nil {
		s.steps = c.history.Rollout(owner, revisions, object.Status.CurrentRevision, in.Now)
		if s.loadGoal(); s.steps != nil && !s.advanceSteps(&d, in.Now) {
			return d
		}
		s.reconcilePods(&d)
		if len(d.Stages) == 0 {
			d.Then(s.pruneHistory()...)
		}
		if len(d.Stages) == 0 && s.steps == nil {
			c.history.Forget(&d, revisions)
		}
	}
	s.updateStatus(&d, in)
	return d
}
