package daemonset

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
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
	view         *cluster.View
	history      *history.Manager
	predecessors *workload.Predecessors
	// caches is keyed by the DaemonSet's UID. A cache is built by the first reconcile that needs it.
	caches map[types.UID]*nodeStatusCache
}

// New returns a controller that reads the given view.
func New(view *cluster.View, gates controller.Gates) *Controller {
	return &Controller{
		view:         view,
		history:      history.NewManager(cluster.KindDaemonSet, view, gates),
		predecessors: workload.NewPredecessors(cluster.KindDaemonSet, view),
		caches:       map[types.UID]*nodeStatusCache{},
	}
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "daemonset-controller" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind {
	return []cluster.Kind{cluster.KindDaemonSet, cluster.KindPod, cluster.KindNode, cluster.KindControllerRevision}
}

func selectorOf(set *appsv1.DaemonSet) labels.Selector { return workload.Selector(set.Spec.Selector) }

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, queue *effect.Queue) {
	c.predecessors.Observe(change)
	switch change.Kind {
	case cluster.KindDaemonSet:
		if change.New == nil {
			delete(c.caches, change.Old.GetUID())
		}
		queue.Add(change.Ref())
		return
	case cluster.KindNode:
		c.observeNode(change, queue)
		return
	case cluster.KindPod:
		old, pod := cluster.Versions[*cluster.Pod](change)
		if cache := c.cacheOf(old); cache != nil {
			cache.removePod(old)
		}
		if cache := c.cacheOf(pod); cache != nil {
			cache.addPod(pod)
		}
		c.observeRoom(roomChangedOn(old, pod), queue)
	default:
		c.history.Observe(change)
	}
	workload.EnqueueOwners(change, queue, cluster.KindDaemonSet, &c.view.DaemonSets, selectorOf)
}

// cacheOf returns the cache of the DaemonSet that controls the pod, or nil. The pod may be nil.
func (c *Controller) cacheOf(pod *cluster.Pod) *nodeStatusCache {
	if pod == nil {
		return nil
	}
	owner := cluster.ControllerOf(pod)
	if owner == nil {
		return nil
	}
	cache := c.caches[owner.UID]
	// An owner reference is valid only within one namespace.
	if cache == nil || cache.set.Namespace != pod.GetNamespace() {
		return nil
	}
	return cache
}

// observeNode enqueues the DaemonSets for which the node's eligibility has changed, which only labels and taints affect.
// A rollout also depends on the node's readiness and size. The frequent other updates of its status enqueue nothing.
func (c *Controller) observeNode(change cluster.Change, queue *effect.Queue) {
	old, node := cluster.Versions[*corev1.Node](change)
	isUpdate := old != nil && node != nil
	affectsRollouts := isUpdate && readinessOrRoomDiffers(old, node)
	if isUpdate && !affectsRollouts && maps.Equal(old.Labels, node.Labels) && cluster.SameTaints(old.Spec.Taints, node.Spec.Taints) {
		return
	}
	c.invalidateNode(change.Ref().Name, queue, func(cache *nodeStatusCache) bool {
		return cache.set.eligibilityDiffers(old, node) || affectsRollouts && cache.release.leavesNodes()
	})
}

// observeRoom enqueues the DaemonSets that have yet to update a node whose pods have changed. The name may be "".
func (c *Controller) observeRoom(nodeName string, queue *effect.Queue) {
	if nodeName == "" {
		return
	}
	c.invalidateNode(nodeName, queue, func(cache *nodeStatusCache) bool {
		if !cache.release.leavesNodes() {
			return false
		}
		entry := cache.entries.Get(nodeName)
		return entry != nil && entry.status.dependsOnRoom
	})
}

// invalidateNode invalidates the node in the affected caches, and enqueues their DaemonSets by name.
func (c *Controller) invalidateNode(nodeName string, queue *effect.Queue, isAffected func(*nodeStatusCache) bool) {
	var affected []*appsv1.DaemonSet
	for _, cache := range c.caches {
		if isAffected(cache) {
			cache.invalidate(nodeName)
			affected = append(affected, cache.set.DaemonSet)
		}
	}
	slices.SortFunc(affected, cluster.ByName)
	for _, set := range affected {
		queue.Add(cluster.RefOf(set))
	}
}

// Decide implements controller.Controller. The package comment lists its steps.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	set := c.view.DaemonSets.Get(key.Namespace, key.Name)
	if set == nil || set.DeletionTimestamp != nil {
		return d
	}

	if cache := c.caches[set.UID]; cache != nil {
		cache.recordRefusals(in.Failures)
	}
	c.predecessors.CatchUp(&d, Adapter{}, set, in)
	if len(d.Stages) > 0 {
		return d
	}
	selector := selectorOf(set)
	// Older API servers stored selectors with invalid values. Such a DaemonSet would never find the pods that it creates.
	if labels.MatchesNothing(selector) {
		return d
	}
	c.adoptPods(&d, set, selector)
	if len(d.Stages) > 0 {
		return d
	}

	owner := history.Owner{Object: set, Selector: selector, Spec: Adapter{}.Spec(set), CollisionCount: set.Status.CollisionCount}
	revisions := c.history.Sync(&d, owner)
	if len(d.Stages) > 0 {
		return d
	}

	// steps is nil for a DaemonSet that has no rollout. Its goal is then to update every node, as stock does.
	steps := c.history.LoadRollout(owner, revisions, "", in.Now)
	cache := c.refreshedCache(set, revisions, steps, in.Now)
	if steps != nil {
		goalRecorded := steps.Advance(&d, cache.rolloutFacts(in), in)
		if !goalRecorded {
			return d
		}
		cache = c.refreshedCache(set, revisions, steps, in.Now)
		cache.setWaitsForFirstCanary(steps.WaitsForFirstCanary(cache.updateBudget()), in.Now)
	}

	cache.addPodWrites(&d, in)
	if len(d.Stages) == 0 {
		d.Then(cache.pruneRevisions(revisions)...)
	}
	if len(d.Stages) == 0 && !steps.NeedsOldProgress() {
		c.history.ClearOldProgress(&d, revisions)
	}
	d.Requeue(cache.nextRecheck())

	updateStatus(&d, set, newStatus(set, &cache.totals, steps), in)
	if len(d.Stages) == 0 {
		d.Waiting = cache.waitingReason()
	}
	return d
}

// adoptPods adopts the matching orphans. It removes the generationLabel from each pod that also has a hash, because
// that label counts the templates of the pod's former DaemonSet. A new DaemonSet counts from 1 again, and would take
// the pod for up to date whenever the two numbers are equal.
func (c *Controller) adoptPods(d *effect.Decision, set *appsv1.DaemonSet, selector labels.Selector) {
	relabel := func(pod *cluster.Pod) effect.MapChanges {
		generation, hash := pod.GetLabels()[generationLabel], history.RevisionLabel(pod)
		// A pod that this DaemonSet would have labelled in the same way stays as it is, as under stock.
		sameLabels := generation == templateGeneration(set) &&
			hash == workload.TemplateHash(&set.Spec.Template, set.Status.CollisionCount)
		if generation == "" || hash == "" || sameLabels {
			return nil
		}
		return effect.MapChanges{generationLabel: nil}
	}
	workload.AdoptAndRelabel(d, set, &c.view.Pods, workload.Matcher[*cluster.Pod](selector), relabel)
}

// refreshedCache returns the DaemonSet's cache, with every node's status up to date for the goal. It builds a new
// cache if the spec or the revisions have changed.
func (c *Controller) refreshedCache(
	set *appsv1.DaemonSet, revisions history.History, steps *rollout.Rollout, now time.Time,
) *nodeStatusCache {
	goal := steps.Goal()
	stable := c.history.StableOf(revisions, goal)
	cache := c.caches[set.UID]
	if cache == nil || !cache.set.isCurrent(set, revisions.Latest, stable) {
		cache = newNodeStatusCache(newDaemonSet(set, revisions.Latest, stable), c.view)
		c.caches[set.UID] = cache
	}
	cache.setGoal(goal)
	cache.setRelease(revisions, steps)
	cache.refresh(now)
	return cache
}
