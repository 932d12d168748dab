package why

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/scheduler"
)

// filterCategory is a heading under which rejected nodes are reported. A node that fails several filters is
// reported under the first of its categories, because the earlier ones say more about what the node is meant for:
// it does not matter that a node is full if the pod's nodeSelector excludes it.
type filterCategory uint8

const (
	notSelected filterCategory = iota
	tainted
	volumeConflict
	nodeIsDown
	cordoned
	antiAffinityConflict
	existingAntiAffinityConflict
	affinityUnmet
	spreadViolated
	hostPortConflict
	// otherFilter is for filters that report no typed cause.
	otherFilter
	insufficientResources
	categoryCount
)

// mainFailure returns the failure under which a node is reported. The node must have at least one.
func (e *Explainer) mainFailure(node scheduling.RejectedNode) (filterCategory, scheduling.FilterFailure) {
	first := categoryCount
	var main scheduling.FilterFailure
	for _, failure := range node.Failures {
		if category := e.categoryOf(node.Node, failure.Cause); category < first {
			first = category
			main = failure
		}
	}
	return first, main
}

func (e *Explainer) categoryOf(node *scheduler.Node, cause scheduling.Cause) filterCategory {
	switch cause := cause.(type) {
	case scheduling.NodeNotSelected, scheduling.AddedAffinityMismatch:
		return notSelected
	case scheduling.UntoleratedTaints:
		return e.categoryOfTaints(node, cause)
	case scheduling.NodeCordoned:
		return cordoned
	case scheduling.VolumeNodeAffinityConflict, scheduling.VolumeUnavailable:
		return volumeConflict
	case scheduling.PodAntiAffinityConflict:
		return antiAffinityConflict
	case scheduling.ExistingAntiAffinityConflict:
		return existingAntiAffinityConflict
	case scheduling.PodAffinityUnmet:
		return affinityUnmet
	case scheduling.TopologySpreadViolation:
		return spreadViolated
	case scheduling.HostPortConflict:
		return hostPortConflict
	case scheduling.InsufficientResources:
		return insufficientResources
	default:
		return otherFilter
	}
}

// categoryOfTaints reports a node as down or cordoned if its taints only reflect that state, since the fix is then
// to restore the node and not to add a toleration.
func (e *Explainer) categoryOfTaints(node *scheduler.Node, cause scheduling.UntoleratedTaints) filterCategory {
	switch {
	case len(customTaints(cause.Taints)) > 0:
		return tainted
	case e.nodeDown(node.Object) != nil:
		return nodeIsDown
	case node.Unschedulable:
		return cordoned
	default:
		return tainted
	}
}

// rejectedNode is a node with the one failure under which it is reported.
type rejectedNode struct {
	*scheduler.Node
	scheduling.FilterFailure
}

type nodesByCategory [categoryCount][]rejectedNode

// rejectedNodes are the nodes that one finding is about. There is at least one.
type rejectedNodes struct {
	nodes []rejectedNode
	// total counts all the nodes that were tried, and usable leaves out those that are meant for other pods.
	usable, total int
}

// splitByRule separates the nodes that fail different rules, in the order in which each rule first appears.
func (r rejectedNodes) splitByRule() []rejectedNodes {
	var rules []failedRule
	var parts []rejectedNodes
	for _, node := range r.nodes {
		rule := ruleOf(node)
		i := slices.IndexFunc(rules, func(other failedRule) bool { return reflect.DeepEqual(rule, other) })
		if i < 0 {
			i = len(rules)
			rules = append(rules, rule)
			parts = append(parts, rejectedNodes{usable: r.usable, total: r.total})
		}
		parts[i].nodes = append(parts[i].nodes, node)
	}
	return parts
}

// subjectOf returns the nodes followed by the form of a verb that agrees with them, as in "both nodes are down".
func (r rejectedNodes) subjectOf(singular, plural string) string {
	count := len(r.nodes)
	all := "both nodes "
	if count > 2 {
		all = fmt.Sprintf("all %d nodes ", count)
	}
	switch count {
	case 1:
		return r.nodes[0].Object.Name + " " + singular
	case r.total:
		return all + plural
	case r.usable:
		return all + "that it may use " + plural
	}
	names := make([]string, count)
	for i, node := range r.nodes {
		names[i] = node.Object.Name
	}
	slices.Sort(names)
	return text.List(names) + " " + plural
}
