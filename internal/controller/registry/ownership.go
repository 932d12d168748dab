package registry

import (
	"fmt"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Manages reports whether Muster's controller, rather than stock's, reconciles the workload, and so whether its
// rollout annotations are honoured. It is false for an object that is not a workload.
func (s ManagedBy) Manages(object cluster.APIObject) bool {
	return s.manages(cluster.KindOf(object), object)
}

// ManagesDeploymentOf is Manages for the Deployment that controls a ReplicaSet, for callers that have only the
// ReplicaSet. It is false if no Deployment controls the object.
func (s ManagedBy) ManagesDeploymentOf(replicaSet cluster.APIObject) bool {
	return cluster.KindDeployment.MatchesOwner(cluster.ControllerOf(replicaSet)) && s.manages(cluster.KindDeployment, replicaSet)
}

// manages is the one rule for who owns a workload: Muster has every workload of a kind whose controller it runs.
// The object is the workload, or one of a Deployment's ReplicaSets, which carry its rollout annotations.
func (s ManagedBy) manages(kind cluster.Kind, _ cluster.APIObject) bool {
	return s.Runs(ControllerFor(kind))
}

// WhyUnmanaged tells a user why the rollout annotations are ignored on a workload that Muster does not manage.
func (ManagedBy) WhyUnmanaged(object cluster.APIObject) string {
	return fmt.Sprintf("Muster's %s controller is not running on this cluster, so %s annotations are ignored",
		cluster.KindOf(object), rollout.PolicyPrefix)
}
