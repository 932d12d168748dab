// Package replicaset keeps the pod count of ReplicaSets and ReplicationControllers.
package replicaset

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// burstReplicas is how many pods one decision creates or deletes.
const burstReplicas = 500

// Controller serves one of the two kinds.
type Controller struct {
	kind     cluster.Kind
	view     *cluster.View
	gates    controller.Gates
	backoffs map[types.UID]failedPodBackoff
	counts   map[types.UID]*podCounts
}

// New returns the controller for KindReplicaSet or KindReplicationController.
func New(kind cluster.Kind, view *cluster.View, gates controller.Gates) *Controller {
	return &Controller{kind: kind, view: view, gates: gates, backoffs: map[types.UID]failedPodBackoff{}, counts: map[types.UID]*podCounts{}}
}

// Name implements controller.Controller.
func (c *Controller) Name() string {
	return strings.TrimSuffix(strings.ToLower(c.kind.String()), "controller") + "-controller"
}

// Watches implements controller.Controller.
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
	case change.Kind == cluster.KindPod && affectsCounts(cluster.Versions[*cluster.Pod](change)):
		old, pod := cluster.Versions[*cluster.Pod](change)
		c.adjustCounts(old, -1)
		c.adjustCounts(pod, 1)
		if c.kind == cluster.KindReplicaSet {
			workload.MarkOwners(change, queue, c.kind, &c.view.ReplicaSets, replicaSetSelector)
		} else {
			workload.MarkOwners(change, queue, c.kind, &c.view.ReplicationControllers, replicationControllerSelector)
		}
		if c.gates.FailedPodBackoff {
			c.updateBackoff(change)
		}
	}
}

// affectsCounts reports whether a pod's change can alter its owner's counts.
func affectsCounts(old, current *cluster.Pod) bool {
	return old == nil || current == nil || old.Shape != current.Shape ||
		old.Ready != current.Ready || old.ReadyChanged != current.ReadyChanged ||
		old.Active() != current.Active() || old.Pending() != current.Pending() || old.Terminating() != current.Terminating()
}

// Decide implements controller.Controller.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	object := c.view.Get(key)
	if object == nil {
		return d
	}
	s := asReplicaSet(object)
	count := c.countsFor(s)
	available, next := count.available(in.Now)
	d.Requeue(next)
	activePods := func(selected bool) []*cluster.Pod {
		return slices.DeleteFunc(slices.Clone(c.view.Pods.ControlledBy(s.object)), func(pod *cluster.Pod) bool { return !pod.Active() || count.selects(pod) != selected })
	}
	if s.object.GetDeletionTimestamp() == nil {
		if count.unselected > 0 {
			workload.Release(&d, s.object, activePods(false))
		}
		workload.Adopt(&d, s.object, &c.view.Pods, func(pod *cluster.Pod) bool { return pod.Active() && count.selects(pod) })
	}

	missing := int(s.replicas - count.active)
	switch {
	case len(d.Stages) > 0 || s.object.GetDeletionTimestamp() != nil:
	case missing > 0:
		c.scaleUp(&d, s, workload.Room(&d, s.object, c.gates, min(missing, burstReplicas), int(count.pending)), in)
	case missing < 0:
		var deletes []effect.Write
		for _, pod := range c.podsToDelete(s, activePods(true), min(-missing, burstReplicas), in.Now) {
			deletes = append(deletes, workload.DeletePod(s.object, pod))
		}
		d.Then(deletes...)
	}

	if workload.ShouldReport(&d, in) {
		d.Status = s.statusWrite(calculateStatus(s, count, available, in))
		d.Coalesce = d.Status != nil && len(d.Stages) == 0 && (available < s.replicas || count.terminating > 0) &&
			s.status.ObservedGeneration == s.object.GetGeneration()
	}
	return d
}

func (c *Controller) scaleUp(d *effect.Decision, s replicaSet, count int, in controller.Input) {
	if c.waitForBackoff(d, s, in.Now) || s.template == nil {
		return
	}
	namer := workload.NewNamer(&c.view.Pods, in.Rand)
	if in.Failure != nil {
		// Slow start would stop at the first pod anyway, unless the trouble is over.
		count = min(count, 1)
	}
	creates := make([]effect.Write, count)
	for i := range creates {
		pod := workload.NewPod(s.object, s.template)
		namer.Name(pod)
		creates[i] = workload.CreatePod(s.object, pod)
	}
	d.SlowStart(creates)
}
