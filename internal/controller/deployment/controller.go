// Package deployment rolls Deployments out, by sizing their ReplicaSets.
package deployment

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Controller is the Deployment controller.
type Controller struct {
	view  *cluster.View
	gates controller.Gates
	// memos are by Deployment.
	memos map[types.UID]*memo
}

// New returns the controller.
func New(view *cluster.View, gates controller.Gates) *Controller {
	return &Controller{view: view, gates: gates, memos: map[types.UID]*memo{}}
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "deployment-controller" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind {
	return []cluster.Kind{cluster.KindDeployment, cluster.KindReplicaSet, cluster.KindPod}
}

func selectorOf(d *appsv1.Deployment) labels.Selector { return workload.Selector(d.Spec.Selector) }

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, marks *effect.Queue) {
	switch change.Kind {
	case cluster.KindDeployment:
		if marks.Add(change.Ref()); change.New == nil {
			delete(c.memos, change.Old.GetUID())
		}
	case cluster.KindReplicaSet:
		workload.MarkOwners(change, marks, cluster.KindDeployment, &c.view.Deployments, selectorOf)
	default:
		// The ReplicaSets tell of all but the end of an old pod, for Recreate, and a new one's failure.
		old, pod := cluster.Versions[*cluster.Pod](change)
		ended := old != nil && (pod == nil || pod.Finished() || pod.Shape != old.Shape)
		troubled := rollout.Troubled(old) || rollout.Troubled(pod)
		if !ended && !troubled {
			return
		}
		if d := c.deploymentOf(change.Latest().(*cluster.Pod)); d != nil && (troubled || d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType) {
			marks.Add(cluster.RefOf(d))
		}
	}
}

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

// Decide implements controller.Controller.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	deployment := c.view.Deployments.Get(key.Namespace, key.Name)
	if deployment == nil {
		return d
	}
	m := c.memoFor(deployment)
	sets := workload.Claim(&d, deployment, &c.view.ReplicaSets, m.selects)
	if len(d.Stages) > 0 {
		return d
	}
	r := newRelease(deployment, c.gates)
	r.sort(sets, m.hasTemplate)
	if deployment.DeletionTimestamp != nil {
		r.report(&d, in)
		return d
	}

	policy := rollout.PolicyOf(deployment, Adapter{}.Spec(deployment))
	r.chooseCandidate(policy)
	// The candidate is stored first, and then its progress. Only then do pods move.
	preparing := r.candidate != nil && !r.candidate.numbered()
	if !preparing {
		if r.candidate != nil && !r.advance(&d, policy, &c.view.Pods, in.Now) {
			return d
		}
		r.move(c.stillRunning)
		if r.waitingForOldPods {
			d.Waiting = effect.Reason{Code: effect.PodsTerminating}
		}
	}
	if r.latest != nil && r.latest.unborn() && c.view.ReplicaSets.Get(key.Namespace, r.latest.Name) != nil {
		d.Status = r.reportCollision()
		return d
	}
	if preparing {
		d.Then(r.candidate.writes(deployment)...)
	} else {
		r.write(&d)
	}
	if !r.reportRefusal(&d, in) && !preparing {
		r.report(&d, in)
	}
	return d
}

// stillRunning reports whether any pod of the set, terminating or not, has yet to finish.
func (c *Controller) stillRunning(rs *appsv1.ReplicaSet) bool {
	return slices.ContainsFunc(c.view.Pods.ControlledBy(rs), func(pod *cluster.Pod) bool { return !pod.Finished() })
}
