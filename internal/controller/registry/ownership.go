package registry

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// ManagedBy says which of a cluster's controllers are Muster's, and with which feature gates. The zero value
// describes a cluster that runs only stock.
type ManagedBy struct {
	controllers []string
	gates       controller.Gates
}

// ManagedBy returns what a process with this configuration runs in place of stock. Simulated nodes, and a scheduler
// with a schedulerName of its own, replace nothing of stock's and are left out.
func (c Config) ManagedBy() ManagedBy {
	managedBy := ManagedBy{gates: c.Gates}
	for _, name := range c.Controllers {
		secondScheduler := name == Scheduler && !slices.Contains(c.SchedulerNames(), corev1.DefaultSchedulerName)
		if name != SimNodes && !secondScheduler {
			managedBy.controllers = append(managedBy.controllers, string(name))
		}
	}
	return managedBy
}

// ManagedByMuster describes a cluster on which Muster runs every controller, with the given gates.
func ManagedByMuster(gates controller.Gates) ManagedBy {
	return Config{Controllers: All(), Gates: gates}.ManagedBy()
}

// ManagedByMusterDefaults is ManagedByMuster with the default gates.
func ManagedByMusterDefaults() ManagedBy {
	gates, _ := ParseGates("")
	return ManagedByMuster(gates)
}

// Controllers returns the names of the controllers that Muster runs. They can include names that only a newer
// version knows. The caller must not modify the result.
func (m ManagedBy) Controllers() []string { return m.controllers }

// Runs reports whether Muster runs the controller. To ask about a workload, use Manages.
func (m ManagedBy) Runs(name Name) bool { return slices.Contains(m.controllers, string(name)) }

// Build returns a controller that behaves as the cluster's own does, for why and plan. It ignores base.Gates: the
// controller gets the cluster's gates if Muster runs it, and otherwise none, which gives stock's behaviour.
func (m ManagedBy) Build(name Name, view *cluster.View, base Config) controller.Controller {
	base.Gates = controller.Gates{}
	if m.Runs(name) {
		base.Gates = m.gates
	}
	if !m.Runs(Scheduler) && base.Scheduler.File.PercentageOfNodesToScore == nil {
		// Zero selects kube-scheduler's default, which scores only a sample of a large cluster's nodes.
		base.Scheduler.File.PercentageOfNodesToScore = new(int32)
	}
	return base.build(name, view)
}

// Manages reports whether Muster's controller, rather than stock's, reconciles the workload, and so whether its
// rollout annotations are honoured. It is false for an object that is not a workload.
func (m ManagedBy) Manages(object cluster.APIObject) bool {
	return m.manages(cluster.KindOf(object), object)
}

// ManagesDeploymentOf is Manages for the Deployment that controls a ReplicaSet, for callers that have only the
// ReplicaSet. It is false if no Deployment controls the object.
func (m ManagedBy) ManagesDeploymentOf(replicaSet cluster.APIObject) bool {
	owner := cluster.ControllerOf(replicaSet)
	return cluster.KindDeployment.MatchesOwner(owner) && m.manages(cluster.KindDeployment, replicaSet)
}

// manages is the only rule for who manages a workload: Muster manages every workload of a kind whose
// controller it runs. The object is the workload, or one of a Deployment's ReplicaSets, which carry its
// rollout annotations.
func (m ManagedBy) manages(kind cluster.Kind, _ cluster.APIObject) bool {
	return m.Runs(ControllerFor(kind))
}

// WhyUnmanaged tells a user why the rollout annotations are ignored on a workload that Muster does not manage.
func (ManagedBy) WhyUnmanaged(object cluster.APIObject) string {
	return fmt.Sprintf("Muster's %s controller is not running on this cluster, so %s annotations are ignored",
		cluster.KindOf(object), rollout.PolicyPrefix)
}
