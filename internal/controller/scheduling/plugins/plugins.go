package plugins

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// dependsOnNode is embedded by plugins whose answers depend only on the Node object.
type dependsOnNode struct{}

func (dependsOnNode) Scope() scheduler.Scope       { return scheduler.NodeScope }
func (dependsOnNode) RequeueOn() scheduling.Events { return scheduling.NodeChanged }

// dependsOnNodePods is embedded by plugins whose answers depend on a node and the pods on it.
type dependsOnNodePods struct{}

func (dependsOnNodePods) Scope() scheduler.Scope       { return scheduler.NodeScope }
func (dependsOnNodePods) RequeueOn() scheduling.Events { return scheduling.PodLeft }

// dependsOnDomains is embedded by plugins whose answer for one node depends on other nodes, such as those of the
// same topology domain.
type dependsOnDomains struct{}

func (dependsOnDomains) Scope() scheduler.Scope { return scheduler.DomainScope }
func (dependsOnDomains) RequeueOn() scheduling.Events {
	return scheduling.PodLeft | scheduling.PodArrived | scheduling.ObjectChanged
}

// These are embedded by plugins that read only one part of a pod. They implement scheduling.PartReader.
type (
	readsNeighbours    struct{}
	readsNodeSelection struct{}
	readsRequests      struct{}
	readsRestOfSpec    struct{}
)

func (readsNeighbours) ReadsOnly() scheduling.PodPart    { return scheduling.Neighbours }
func (readsNodeSelection) ReadsOnly() scheduling.PodPart { return scheduling.NodeSelection }
func (readsRequests) ReadsOnly() scheduling.PodPart      { return scheduling.Requests }
func (readsRestOfSpec) ReadsOnly() scheduling.PodPart    { return scheduling.RestOfSpec }

// visitKeys visits the key of each of a selector's requirements. The selector may be nil.
func visitKeys(selector *metav1.LabelSelector, visit func(key string)) {
	if selector == nil {
		return
	}
	for key := range selector.MatchLabels {
		visit(key)
	}
	for _, requirement := range selector.MatchExpressions {
		visit(requirement.Key)
	}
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

// unresolvable returns a rejection that preemption cannot change, which stock calls
// UnschedulableAndUnresolvable.
func unresolvable(reason string) *scheduler.Rejection {
	return &scheduler.Rejection{Reasons: []string{reason}}
}

// preemptible returns a rejection that removing pods from the node might change.
func preemptible(reason string) *scheduler.Rejection {
	return &scheduler.Rejection{Reasons: []string{reason}, Preemptible: true}
}

// scaleToHighest scales the scores in proportion, so that the highest becomes MaxScore.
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
