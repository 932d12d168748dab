// Package plugins holds the scheduler's default plugins. They give the same verdicts,
// reasons and scores as their namesakes in stock Kubernetes.
package plugins

import (
	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// dependsOnNode is embedded by plugins whose answers depend on the node object alone.
type dependsOnNode struct{}

func (dependsOnNode) Scope() scheduler.Scope     { return scheduler.NodeScope }
func (dependsOnNode) WakesOn() scheduling.Events { return scheduling.NodeChanged }

// dependsOnNodePods is embedded by plugins whose answers depend on a node and the pods on it.
type dependsOnNodePods struct{}

func (dependsOnNodePods) Scope() scheduler.Scope     { return scheduler.NodeScope }
func (dependsOnNodePods) WakesOn() scheduling.Events { return scheduling.PodLeft }

// dependsOnDomains is embedded by plugins that count pods across nodes.
type dependsOnDomains struct{}

func (dependsOnDomains) Scope() scheduler.Scope { return scheduler.DomainScope }
func (dependsOnDomains) WakesOn() scheduling.Events {
	return scheduling.PodLeft | scheduling.PodArrived | scheduling.ObjectChanged
}

// predicateFilter rejects the nodes for which a function returns true, always for the same reason.
type predicateFilter struct {
	rejects   func(*scheduler.Node) bool
	rejection *scheduler.Rejection
	// cause may be nil.
	cause scheduling.Cause
}

func (f *predicateFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	if f.rejects(node) {
		return f.rejection
	}
	return nil
}

// Cause implements scheduling.CauseReporter.
func (f *predicateFilter) Cause(*scheduler.Node) scheduling.Cause { return f.cause }

func unresolvable(reason string) *scheduler.Rejection {
	return &scheduler.Rejection{Reasons: []string{reason}}
}

func preemptible(reason string) *scheduler.Rejection {
	return &scheduler.Rejection{Reasons: []string{reason}, Preemptible: true}
}

// scaleToHighest gives the highest score MaxScore, and the rest their share of it.
func scaleToHighest(scores []int64) {
	var highest int64
	for _, score := range scores {
		highest = max(highest, score)
	}
	if highest == 0 {
		return
	}
	for i, score := range scores {
		scores[i] = scheduler.MaxScore * score / highest
	}
}
