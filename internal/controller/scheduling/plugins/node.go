package plugins

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/nodedeclaredfeatures"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// NodeName keeps a pod that sets spec.nodeName off every other node.
type NodeName struct {
	dependsOnNode
	readsNodeSelection
}

// Name implements scheduler.Plugin.
func (NodeName) Name() string { return "NodeName" }

// PreFilter implements scheduler.FilterPlugin.
func (NodeName) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	name := pod.Pod.Spec.NodeName
	if name == "" {
		return nil, nil
	}
	return &predicateFilter{
		rejects:   func(node *scheduler.Node) bool { return node.Object.Name != name },
		rejection: unresolvable("node(s) didn't match the requested node name"),
		cause:     scheduling.NodeNotSelected{},
	}, nil
}

// NodeUnschedulable keeps pods off cordoned nodes (spec.unschedulable), unless they tolerate the taint
// node.kubernetes.io/unschedulable.
type NodeUnschedulable struct {
	dependsOnNode
	readsNodeSelection
}

var cordoned = unresolvable("node(s) were unschedulable")

// Name implements scheduler.Plugin.
func (NodeUnschedulable) Name() string { return "NodeUnschedulable" }

// PreFilter implements scheduler.FilterPlugin.
func (p NodeUnschedulable) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if cluster.TolerationFor(pod.Pod.Spec.Tolerations, &cordon) != nil {
		return nil, nil
	}
	return p, nil
}

// Filter implements scheduler.Filter.
func (NodeUnschedulable) Filter(node *scheduler.Node) *scheduler.Rejection {
	if node.Unschedulable {
		return cordoned
	}
	return nil
}

// Cause implements scheduling.CauseReporter.
func (NodeUnschedulable) Cause(*scheduler.Node) scheduling.Cause { return scheduling.NodeCordoned{} }

// NodeDeclaredFeatures keeps a pod off nodes whose status.declaredFeatures lacks a feature that the pod needs.
type NodeDeclaredFeatures struct {
	dependsOnNode
	readsRestOfSpec
}

// Name implements scheduler.Plugin.
func (NodeDeclaredFeatures) Name() string { return "NodeDeclaredFeatures" }

// PreFilter implements scheduler.FilterPlugin.
func (NodeDeclaredFeatures) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	features := nodedeclaredfeatures.DefaultFramework
	info := &nodedeclaredfeatures.PodInfo{Spec: &pod.Pod.Spec}
	needed, err := features.InferForPodScheduling(info, version.MajorMinor(1, 37))
	if err != nil {
		return nil, unresolvable(err.Error())
	}
	if needed.IsEmpty() {
		return nil, nil
	}
	lacksFeature := func(node *scheduler.Node) bool {
		declared, err := needed.IsSubset(features.TryMap(node.Object.Status.DeclaredFeatures))
		return err != nil || !declared
	}
	return &predicateFilter{rejects: lacksFeature, rejection: unresolvable("node(s) didn't match Pod's required features")}, nil
}
