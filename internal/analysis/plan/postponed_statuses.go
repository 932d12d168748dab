package plan

import (
	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/replicaset"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// postponedStatuses saves about half of the work of a plan in which nodes are lost or drained. Each pod that is replaced
// would change the statuses of its ReplicaSet and its Deployment three times. Unless that Deployment has a rollout, only the
// report reads them, so they are written once, at the end.
type postponedStatuses struct {
	simulation *simulation
	controller *replicaset.Controller
	// isPostponed has an entry for each ReplicaSet that has been reconciled. postponed has those for which it was ever true.
	isPostponed map[cluster.Ref]bool
	postponed   []cluster.Ref
}

// postponeStatuses is called at the moment of the change.
func (s *simulation) postponeStatuses() *postponedStatuses {
	p := &postponedStatuses{simulation: s, controller: s.replicaSets, isPostponed: map[cluster.Ref]bool{}}
	// A manifest can start a rollout or scale a workload in many ways, but only in its own namespace.
	edited := map[string]bool{}
	for _, e := range s.change.edits {
		edited[e.GetNamespace()] = true
	}
	for ref := range s.change.deleted {
		edited[ref.Namespace] = true
	}
	p.controller.PostponesStatus = func(set cluster.APIObject, in controller.Input) bool {
		return !edited[set.GetNamespace()] && p.postpones(set, in)
	}
	return p
}

func (p *postponedStatuses) postpones(set cluster.APIObject, in controller.Input) bool {
	ref := cluster.Ref{Kind: cluster.KindReplicaSet, Namespace: set.GetNamespace(), Name: set.GetName()}
	if in.Failure != nil {
		// Only this reconcile can put the failure in a condition.
		p.isPostponed[ref] = false
	}
	isPostponed, known := p.isPostponed[ref]
	if known {
		return isPostponed
	}
	p.isPostponed[ref] = p.hasNoRollout(set)
	if p.isPostponed[ref] {
		p.postponed = append(p.postponed, ref)
	}
	return p.isPostponed[ref]
}

// hasNoRollout reports whether a ReplicaSet belongs to a Deployment that was complete before the change.
func (p *postponedStatuses) hasNoRollout(set cluster.APIObject) bool {
	if ownerKind(set) != cluster.KindDeployment {
		return false
	}
	stats := p.simulation.workloads.of(set)
	if stats == nil || !stats.before.healthy || stats.before.outcome != status.Complete {
		return false
	}
	owner := p.simulation.get(stats.ref)
	return owner != nil && !isAnnotated(owner)
}

// write has the statuses written in the next instant, and postpones no more. It reports whether there are any.
func (p *postponedStatuses) write() bool {
	p.controller.PostponesStatus = nil
	postponed := p.postponed
	p.postponed = nil
	for _, ref := range postponed {
		p.simulation.sim.Engine().Enqueue(p.controller, ref)
	}
	return len(postponed) > 0
}
