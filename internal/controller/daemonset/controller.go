// Package daemonset keeps one pod of a DaemonSet on each node that should run it.
//
// It remembers a verdict on each node, and sums of those, so that an event costs the
// same whether the cluster has five nodes or five thousand.
package daemonset

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Controller is the DaemonSet controller.
type Controller struct {
	view    *cluster.View
	history *history.Keeper
	caches  map[types.UID]*nodeStatusCache
}

// New returns the controller.
func New(view *cluster.View, gates controller.Gates) *Controller {
	return &Controller{view: view, history: history.NewKeeper(cluster.KindDaemonSet, view, gates), caches: map[types.UID]*nodeStatusCache{}}
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "daemonset-controller" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind {
	return []cluster.Kind{cluster.KindDaemonSet, cluster.KindPod, cluster.KindNode, cluster.KindControllerRevision}
}

func selectorOf(set *appsv1.DaemonSet) labels.Selector { return workload.Selector(set.Spec.Selector) }

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, marks *effect.Queue) {
	switch change.Kind {
	case cluster.KindDaemonSet:
		if change.New == nil {
			delete(c.caches, change.Old.GetUID())
		}
		marks.Add(change.Ref())
		return
	case cluster.KindNode:
		c.observeNode(change, marks)
		return
	case cluster.KindPod:
		old, pod := cluster.Versions[*cluster.Pod](change)
		if l := c.cacheOf(old); l != nil {
			l.removePod(old)
		}
		if l := c.cacheOf(pod); l != nil {
			l.addPod(pod)
		}
	default:
		c.history.Observe(change)
	}
	workload.MarkOwners(change, marks, cluster.KindDaemonSet, &c.view.DaemonSets, selectorOf)
}

func (c *Controller) cacheOf(pod *cluster.Pod) *nodeStatusCache {
	if pod == nil {
		return nil
	}
	if owner := cluster.ControllerOf(pod); owner != nil {
		if l := c.caches[owner.UID]; l != nil && l.set.Namespace == pod.GetNamespace() {
			return l
		}
	}
	return nil
}

func (c *Controller) observeNode(change cluster.Change, marks *effect.Queue) {
	old, node := cluster.Versions[*corev1.Node](change)
	if old != nil && node != nil && maps.Equal(old.Labels, node.Labels) && cluster.SameTaints(old.Spec.Taints, node.Spec.Taints) {
		return
	}
	byName := func(a, b *nodeStatusCache) int { return cluster.ByName(a.set.DaemonSet, b.set.DaemonSet) }
	for _, l := range slices.SortedFunc(maps.Values(c.caches), byName) {
		if d := l.set; d.latest.eligibilityOf(old) != d.latest.eligibilityOf(node) || d.stable.eligibilityOf(old) != d.stable.eligibilityOf(node) {
			l.invalidate(change.Ref().Name)
			marks.Add(cluster.RefOf(l.set.DaemonSet))
		}
	}
}

// Decide implements controller.Controller.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	set := c.view.DaemonSets.Get(key.Namespace, key.Name)
	if set == nil || set.DeletionTimestamp != nil {
		return d
	}
	selector := selectorOf(set)
	if workload.Adopt(&d, set, &c.view.Pods, workload.Selects[*cluster.Pod](selector)); len(d.Stages) > 0 {
		return d
	}
	owner := history.Owner{Object: set, Selector: selector, Spec: Adapter{}.Spec(set), CollisionCount: set.Status.CollisionCount}
	revisions := c.history.Sync(&d, owner)
	if len(d.Stages) > 0 {
		return d
	}

	steps := c.history.Rollout(owner, revisions, "", in.Now)
	l := c.refreshedCache(set, revisions, steps.Goal(), in.Now)
	if steps != nil {
		if !l.advance(&d, steps, in.Now) {
			return d
		}
		l = c.refreshedCache(set, revisions, steps.Goal(), in.Now)
	}
	l.addPodWrites(&d, in)
	if len(d.Stages) == 0 {
		d.Then(l.pruneRevisions(revisions)...)
	}
	if len(d.Stages) == 0 && steps == nil {
		c.history.Forget(&d, revisions)
	}
	d.Requeue(l.nextRecheck())

	status := l.totals.status(set)
	type shown = rollout.Condition[appsv1.DaemonSetConditionType]
	status.Conditions = rollout.Show(steps, status.Conditions,
		func(c appsv1.DaemonSetCondition) shown { return shown(c) }, func(c shown) appsv1.DaemonSetCondition { return appsv1.DaemonSetCondition(c) })
	if workload.ShouldReport(&d, in) && !equality.Semantic.DeepEqual(&set.Status, &status) {
		d.Status = new(effect.ChangeStatus(set, &set.Status, &status, nil))
		d.Coalesce = len(d.Stages) == 0 && status.NumberUnavailable > 1
	}
	if len(d.Stages) == 0 {
		d.Waiting = l.waitingReason()
	}
	return d
}

// refreshedCache returns the set's ledger, with every node judged by the goal.
func (c *Controller) refreshedCache(set *appsv1.DaemonSet, revisions history.History, goal rollout.Goal, now time.Time) *nodeStatusCache {
	l, stable := c.caches[set.UID], revisions.Named(goal.Stable)
	if l == nil || !l.set.isCurrent(set, revisions.Latest, stable) {
		l = newNodeStatusCache(newDaemonSet(set, revisions.Latest, stable), c.view)
		c.caches[set.UID] = l
	}
	l.setGoal(goal)
	l.refresh(now)
	return l
}
