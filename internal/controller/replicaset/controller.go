package replicaset

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// burstReplicas is the most pods that one reconcile creates or deletes.
const burstReplicas = 500

// Controller reconciles either ReplicaSets or ReplicationControllers.
type Controller struct {
	kind  cluster.Kind
	view  *cluster.View
	gates controller.Gates
	// Both maps are keyed by the UID of the ReplicaSet.
	backoffs map[types.UID]failedPodBackoff
	counts   map[types.UID]*podCounts
	// Chance is zero, except in a plan.
	Chance Chance
	// PostponesStatus is nil, except in a plan. It reports whether nothing would read the status that a reconcile writes.
	PostponesStatus func(cluster.APIObject, controller.Input) bool
}

// New returns the controller for KindReplicaSet or KindReplicationController.
func New(kind cluster.Kind, view *cluster.View, gates controller.Gates) *Controller {
	return &Controller{
		kind:     kind,
		view:     view,
		gates:    gates,
		backoffs: map[types.UID]failedPodBackoff{},
		counts:   map[types.UID]*podCounts{},
	}
}

// Inherit implements controller.Heir. The pods of a ReplicaSet are counted again when it is first reconciled.
func (c *Controller) Inherit(original controller.Controller) {
	maps.Copy(c.backoffs, original.(*Controller).backoffs)
}

// Name implements controller.Controller. It returns "replicaset-controller" or "replication-controller".
func (c *Controller) Name() string {
	return strings.TrimSuffix(strings.ToLower(c.kind.String()), "controller") + "-controller"
}

// Watches implements controller.Controller. Only SpreadAwareScaleDown reads nodes, for their topology labels.
func (c *Controller) Watches() []cluster.Kind {
	if c.gates.SpreadAwareScaleDown {
		return []cluster.Kind{c.kind, cluster.KindPod, cluster.KindNode}
	}
	return []cluster.Kind{c.kind, cluster.KindPod}
}

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, queue *effect.Queue) {
	switch {
	case change.Kind == c.kind && change.New == nil:
		delete(c.backoffs, change.Old.GetUID())
		delete(c.counts, change.Old.GetUID())
	case change.Kind == c.kind:
		queue.Add(change.Ref())
	case change.Kind == cluster.KindPod:
		c.observePod(change, queue)
	}
}

func (c *Controller) observePod(change cluster.Change, queue *effect.Queue) {
	old, pod := cluster.Versions[*cluster.Pod](change)
	if !affectsCounts(old, pod) {
		return
	}
	c.adjustCounts(old, -1)
	c.adjustCounts(pod, 1)
	if c.kind == cluster.KindReplicaSet {
		workload.EnqueueOwners(change, queue, c.kind, &c.view.ReplicaSets, replicaSetSelector)
	} else {
		workload.EnqueueOwners(change, queue, c.kind, &c.view.ReplicationControllers, replicationControllerSelector)
	}
	if c.gates.FailedPodBackoff {
		c.updateBackoff(old, pod, change.At)
	}
}

// Decide implements controller.Controller. The package comment lists what it does, in order.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	object := c.view.Get(key)
	if object == nil {
		return d
	}
	rs := asReplicaSet(object)
	counts := c.countsFor(rs)
	d.Requeue(counts.markAvailable(in.Now))

	if rs.object.GetDeletionTimestamp() == nil {
		adopts := c.claimPods(&d, rs, counts)
		// An adoption is about to change the counts, so scaling has to wait for it.
		if !adopts {
			c.scale(&d, rs, counts, in)
		}
	}
	isPostponed := c.PostponesStatus != nil && c.PostponesStatus(rs.object, in)
	if !isPostponed && workload.ShouldWriteStatus(&d, in) {
		updateStatus(&d, rs, counts, in)
	}
	return d
}

// claimPods releases the active pods that the selector does not match, and adopts the active
// orphans that it does. It reports whether there are any to adopt.
func (c *Controller) claimPods(d *effect.Decision, rs replicaSet, counts *podCounts) (adopts bool) {
	if counts.unselected > 0 {
		workload.Release(d, rs.object, slices.DeleteFunc(c.activePods(rs), counts.selects))
	}
	stagesBefore := len(d.Stages)
	workload.Adopt(d, rs.object, &c.view.Pods, func(pod *cluster.Pod) bool { return pod.Active() && counts.selects(pod) })
	return len(d.Stages) > stagesBefore
}

// scale creates or deletes pods to reach spec.replicas.
func (c *Controller) scale(d *effect.Decision, rs replicaSet, counts *podCounts, in controller.Input) {
	missing := int(rs.replicas - counts.active)
	switch {
	case missing > 0:
		allowed := workload.AllowedCreates(d, rs.object, c.gates, min(missing, burstReplicas), int(counts.pending))
		c.scaleUp(d, rs, allowed, in)
	case missing < 0:
		c.scaleDown(d, rs, min(-missing, burstReplicas), in.Now)
	}
}

// activePods returns a new slice of the ReplicaSet's pods that are neither terminating nor finished.
func (c *Controller) activePods(rs replicaSet) []*cluster.Pod {
	pods := slices.Clone(c.view.Pods.ControlledBy(rs.object))
	return slices.DeleteFunc(pods, func(pod *cluster.Pod) bool { return !pod.Active() })
}
