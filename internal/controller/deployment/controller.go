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
	// matchCaches are by Deployment.
	matchCaches map[types.UID]*matchCache
}

// New returns the controller.
func New(view *cluster.View, gates controller.Gates) *Controller {
	return &Controller{view: view, gates: gates, matchCaches: map[types.UID]*matchCache{}}
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "deployment-controller" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind {
	return []cluster.Kind{cluster.KindDeployment, cluster.KindReplicaSet, cluster.KindPod}
}

func selectorOf(d *appsv1.Deployment) labels.Selector { return workload.Selector(d.Spec.Selector) }

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, queue *effect.Queue) {
	switch change.Kind {
	case cluster.KindDeployment:
		if queue.Add(change.Ref()); change.New == nil {
			delete(c.matchCaches, change.Old.GetUID())
		}
	case cluster.KindReplicaSet:
		workload.MarkOwners(change, queue, cluster.KindDeployment, &c.view.Deployments, selectorOf)
	default:
		// The ReplicaSets tell of all but the end of an old pod, for Recreate, and a new one's failure.
		old, pod := cluster.Versions[*cluster.Pod](change)
		ended := old != nil && (pod == nil || pod.Finished() || pod.Shape != old.Shape)
		troubled := rollout.Troubled(old) || rollout.Troubled(pod)
		if !ended && !troubled {
			return
		}
		if d := c.deploymentOf(change.Latest().(*cluster.Pod)); d != nil && (troubled || d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType) {
			queue.Add(cluster.RefOf(d))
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
	m := c.matchCacheFor(deployment)
	sets := workload.Claim(&d, deployment, &c.view.ReplicaSets, m.selects)
	if len(d.Stages) > 0 {
		return d
	}
	r := newReconciler(deployment, c.gates)
	r.classifyRevisions(sets, m.hasTemplate)
	if deployment.DeletionTimestamp != nil {
		r.updateStatus(&d, in)
		return d
	}

	policy := rollout.PolicyOf(deployment, Adapter{}.Spec(deployment))
	r.chooseCanary(policy)
	// The candidate is stored first, and then its progress. Only then do pods move.
	preparing := r.canary != nil && !r.canary.numberIsStored()
	if !preparing {
		if r.canary != nil && !r.advanceSteps(&d, policy, &c.view.Pods, in.Now) {
			return d
		}
		r.scaleRevisions(c.hasUnfinishedPods)
		if r.waitingForOldPods {
			d.Waiting = effect.Reason{Code: effect.PodsTerminating}
		}
	}
	if r.latest != nil && r.latest.isDraft() && c.view.ReplicaSets.Get(key.Namespace, r.latest.Name) != nil {
		d.Status = r.incrementCollisionCount()
		return d
	}
	if preparing {
		d.Then(r.canary.writes(deployment)...)
	} else {
		r.addReplicaSetWrites(&d)
	}
	if !r.reportRefusedCreate(&d, in) && !preparing {
		r.updateStatus(&d, in)
	}
	return d
}

// hasUnfinishedPods reports whether any pod of the set, terminating or not, has yet to finish.
func (c *Controller) hasUnfinishedPods(rs *appsv1.ReplicaSet) bool {
	return slices.ContainsFunc(c.view.Pods.ControlledBy(rs), func(pod *cluster.Pod) bool { return !pod.Finished() })
}
