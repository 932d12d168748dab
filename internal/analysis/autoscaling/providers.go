package autoscaling

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// This file recognizes the pools and the autoscalers of a cluster by the marks that they leave on it.

// groupLabels are the labels with which providers name a node's group. The first that a node has counts.
var groupLabels = []string{
	"eks.amazonaws.com/nodegroup",
	"alpha.eksctl.io/nodegroup-name",
	"cloud.google.com/gke-nodepool",
	"kubernetes.azure.com/agentpool",
	"kops.k8s.io/instancegroup",
	"doks.digitalocean.com/node-pool",
	"lke.linode.com/pool-id",
	"k8s.scaleway.com/pool-name",
	"hcloud/node-group",
	"worker.gardener.cloud/pool",
}

// customaryPoolLabels are those with which people name their own pools.
var customaryPoolLabels = []string{"agentpool", "nodepool", "node-pool", "pool"}

// PoolOf returns the name of a node's pool, or "" if no known label gives one.
func PoolOf(node *corev1.Node) string {
	_, name := firstLabel(node, slices.Concat([]string{NodePoolLabel}, groupLabels, customaryPoolLabels))
	return name
}

// GroupSelectorOf returns the selector of the provider's node group that a node is in, or "".
func GroupSelectorOf(node *corev1.Node) string {
	label, name := firstLabel(node, groupLabels)
	if label == "" || node.Labels[NodePoolLabel] != "" {
		return ""
	}
	return label + "=" + name
}

func firstLabel(node *corev1.Node, keys []string) (key, value string) {
	for _, key := range keys {
		if value := node.Labels[key]; value != "" {
			return key, value
		}
	}
	return "", ""
}

// cluster-autoscaler writes its status to this ConfigMap, even where the provider runs it out of sight.
const (
	StatusConfigMapNamespace = "kube-system"
	StatusConfigMapName      = "cluster-autoscaler-status"
)

// ShowsClusterAutoscaler reports whether cluster-autoscaler has tainted a node.
func ShowsClusterAutoscaler(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == toBeDeletedTaint || taint.Key == deletionCandidateTaint
	})
}

// RunsClusterAutoscaler reports whether a pod has an image of that name.
func RunsClusterAutoscaler(pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(container corev1.Container) bool {
		return strings.HasPrefix(container.Image[strings.LastIndexByte(container.Image, '/')+1:], "cluster-autoscaler")
	})
}

// otherAutoscalers are those that are not modelled. A node of theirs has a label whose value starts with the prefix.
var otherAutoscalers = []struct{ name, label, prefix string }{
	{"a Karpenter that has Provisioners", "karpenter.sh/provisioner-name", ""},
	{"GKE Autopilot", corev1.LabelHostname, "gk3-"},
	{"GKE's node auto-provisioning", "cloud.google.com/gke-nodepool", "nap-"},
	{"Fargate", "eks.amazonaws.com/compute-type", "fargate"},
	{"Spot Ocean", "spotinst.io/node-lifecycle", ""},
	{"CAST AI", "provisioner.cast.ai/managed-by", ""},
}

// OtherAutoscalerOf names the autoscaler that has made a node, if it is one that is not modelled. Otherwise it returns "".
func OtherAutoscalerOf(node *corev1.Node) string {
	for _, other := range otherAutoscalers {
		if value, found := node.Labels[other.label]; found && strings.HasPrefix(value, other.prefix) {
			return other.name
		}
	}
	return ""
}
