package deployment

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/traffic"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Controller is the Deployment controller.
type Controller struct {
	view  *cluster.View
	gates controller.Gates
	// matchCaches is keyed by the UID of the Deployment.
	matchCaches  map[types.UID]*matchCache
	predecessors *workload.Predecessors
	traffic      *traffic.Manager
}

// New returns a Deployment controller that reads the given view.
func New(view *cluster.View, gates controller.Gates) *Controller {
	return &Controller{
		view:         view,
		gates:        gates,
		matchCaches:  map[types.UID]*matchCache{},
		predecessors: workload.NewPredecessors(cluster.KindDeployment, view),
		traffic:      traffic.NewManager(view),
	}
}

// Inherit implements controller.Heir.
func (c *Controller) Inherit(original controller.Controller) {
	from := original.(*Controller)
	c.predecessors.Inherit(from.predecessors)
	c.traffic.Inherit(from.traffic)
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "deployment-controller" }

// Watches implements controller.Controller.
func (c *Controller) Watches() []cluster.Kind {
	return append([]cluster.Kind{cluster.KindDeployment, cluster.KindReplicaSet, cluster.KindPod}, c.OptionalKinds()...)
}

// OptionalKinds implements controller.OptionalWatcher. Only an HTTP check reads a node.
func (*Controller) OptionalKinds() []cluster.Kind { return append(traffic.Kinds(), cluster.KindNode) }

func selectorOf(deployment *appsv1.Deployment) labels.Selector {
	return workload.Selector(deployment.Spec.Selector)
}

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, queue *effect.Queue) {
	c.predecessors.Observe(change)
	switch change.Kind {
	case cluster.KindDeployment:
		queue.Add(change.Ref())
		if change.New == nil {
			delete(c.matchCaches, change.Old.GetUID())
		}
	case cluster.KindReplicaSet:
		workload.EnqueueOwners(change, queue, cluster.KindDeployment, &c.view.Deployments, selectorOf)
	case cluster.KindPod:
		c.observePod(change, queue)
	case cluster.KindNode:
	default:
		c.traffic.Observe(change, queue)
	}
}

// observePod enqueues a pod's Deployment for the changes that a ReplicaSet's status does not show: the end of an
// old pod, which the Recreate strategy waits for; a crash loop or image pull error, which can fail a rollout; and
// whether a pod is unschedulable, which decides whose fault a missed deadline is. While a route is split, it does not
// wait for that status to show that a pod is no longer ready.
func (c *Controller) observePod(change cluster.Change, queue *effect.Queue) {
	old, pod := cluster.Versions[*cluster.Pod](change)
	// The shape includes the owner references, so a new shape can mean that the pod has left its ReplicaSet.
	ended := old != nil && (pod == nil || pod.Finished() || pod.Shape != old.Shape)
	failing := rollout.IsPodFailing(old) || rollout.IsPodFailing(pod)
	roomChanged := rollout.IsUnschedulable(old) != rollout.IsUnschedulable(pod)
	readinessChanged := old != nil && pod != nil && (old.Ready != pod.Ready || old.Active() != pod.Active())
	mayMoveTraffic := readinessChanged && c.traffic.IsActiveIn(pod.GetNamespace())
	if !ended && !failing && !roomChanged && !mayMoveTraffic {
		return
	}
	deployment := c.deploymentOf(change.Latest().(*cluster.Pod))
	if deployment == nil {
		return
	}
	hasRollout := rollout.ReportedOn(deployment).Reason != ""
	key := cluster.RefOf(deployment)
	if failing || ended && usesRecreate(deployment) || roomChanged && hasRollout || c.traffic.IsActive(key) {
		queue.Add(key)
	}
}

// deploymentOf returns the Deployment that controls the pod's ReplicaSet, or nil.
func (c *Controller) deploymentOf(pod *cluster.Pod) *appsv1.Deployment {
	owner := cluster.ControllerOf(pod)
	if !cluster.KindReplicaSet.MatchesOwner(owner) {
		return nil
	}
	rs := c.view.ReplicaSets.Get(pod.GetNamespace(), owner.Name)
	if rs == nil || !cluster.KindDeployment.MatchesOwner(cluster.ControllerOf(rs)) {
		return nil
	}
	return c.view.Deployments.Get(rs.Namespace, cluster.ControllerOf(rs).Name)
}

// Decide implements controller.Controller. The package comment lists what it does, in order.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	deployment := c.view.Deployments.Get(key.Namespace, key.Name)
	if deployment == nil {
		c.RestoreRoutes(&d, key, in)
		return d
	}
	c.predecessors.CatchUp(&d, Adapter{}, deployment, in)
	if len(d.Stages) > 0 {
		return d
	}
	cache := c.matchCacheFor(deployment)
	replicaSets := workload.Claim(&d, deployment, &c.view.ReplicaSets, cache.selects)
	if len(d.Stages) > 0 {
		// An adoption or a release is about to change which ReplicaSets the Deployment has.
		return d
	}
	r := &reconciler{Deployment: deployment, limits: limitsOf(deployment), view: c.view, gates: c.gates, trafficManager: c.traffic}
	r.classifyRevisions(replicaSets, cache.hasTemplate)
	if deployment.DeletionTimestamp != nil {
		r.updateStatus(&d, in.Now)
		c.RestoreRoutes(&d, key, in)
		return d
	}
	r.reconcile(&d, in)
	return d
}

// RestoreRoutes adds the writes that put back the routes of a Deployment that has no release of Muster's any more.
func (c *Controller) RestoreRoutes(d *effect.Decision, key cluster.Ref, in controller.Input) {
	if c.gates.Rollouts {
		plan := c.traffic.Restore(key, in)
		plan.AddTo(d)
	}
}

// MayBeSplit reports whether a gateway may still divide a Deployment's requests between its revisions.
func (c *Controller) MayBeSplit(key cluster.Ref) bool { return c.traffic.MayBeSplit(key) }
