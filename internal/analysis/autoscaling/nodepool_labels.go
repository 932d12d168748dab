package autoscaling

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// This file works out the labels of the nodes that a NodePool could add.

const capacityTypeLabel = "karpenter.sh/capacity-type"

// machineLabels has the starts of the keys of the labels that follow from the choice of a machine.
var machineLabels = []string{
	corev1.LabelArchStable,
	corev1.LabelOSStable,
	corev1.LabelInstanceTypeStable,
	corev1.LabelTopologyRegion,
	corev1.LabelWindowsBuild,
	corev1.LabelFailureDomainBetaRegion,
	"beta.kubernetes.io/",
	"karpenter.k8s.aws/instance-",
	"eks.amazonaws.com/instance-",
	"karpenter.azure.com/sku-",
}

func isMachineLabel(key string) bool { return hasAnyPrefix(key, machineLabels) }

// offer returns the node that a NodePool would make of a size in a zone, for a pod with the given selection. It
// reports false if the requirements of the NodePool or of the pod rule that out.
func (c *Catalog) offer(pool *NodePool, like Template, zone string, selection nodeSelection) (Template, bool) {
	isOwn := like.labels[NodePoolLabel] == pool.Name
	labels := maps.Clone(like.labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return !isOwn && !isMachineLabel(key) })
	return c.complete(pool, like, labels, zone, selection, func(key string) bool { return !isMachineLabel(key) })
}

// offerOtherSize is offer for a machine that is none of the known instance types. It has whatever labels of machines
// the pod asks for, and the size of like.
func (c *Catalog) offerOtherSize(
	pool *NodePool, like Template, zone string, selection nodeSelection, knownTypes []string,
) (Template, bool) {
	narrowed := *pool
	narrowed.requirements = append(slices.Clone(pool.requirements),
		corev1.NodeSelectorRequirement{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpExists},
		corev1.NodeSelectorRequirement{Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpNotIn, Values: knownTypes},
	)
	labels := map[string]string{corev1.LabelOSStable: "linux"}
	return c.complete(&narrowed, like, labels, zone, selection, func(string) bool { return true })
}

// complete adds the labels of the zone and of the NodePool, and chooses the values of those for which isOpen is true.
func (c *Catalog) complete(
	pool *NodePool, like Template, base map[string]string, zone string, selection nodeSelection, isOpen func(key string) bool,
) (Template, bool) {
	for _, wanted := range selection {
		labels := map[string]string{}
		maps.Copy(labels, base)
		c.moveToZone(labels, zone)
		all := slices.Concat(pool.requirements, wanted)
		for _, key := range pool.openLabels(wanted) {
			if isOpen(key) && !isZoneLabel(key) {
				chooseValue(labels, key, all)
			}
		}
		maps.Copy(labels, pool.labels)
		labels[NodePoolLabel] = pool.Name
		labels[corev1.LabelHostname] = anyValue
		if all.match(labels) {
			like.labels = labels
			like.taints = pool.taints
			return like, true
		}
	}
	return Template{}, false
}

// openLabels returns the labels whose values Karpenter chooses. A label that only the pod asks for is among them only
// if Karpenter knows it.
func (p *NodePool) openLabels(wanted requirements) []string {
	keys := []string{capacityTypeLabel}
	for _, r := range p.requirements {
		keys = append(keys, r.Key)
	}
	for _, r := range wanted {
		if isMachineLabel(r.Key) {
			keys = append(keys, r.Key)
		}
	}
	return keys
}

// chooseValue gives a label a value that the requirements allow, or else removes it. It prefers the present value.
func chooseValue(labels map[string]string, key string, all requirements) {
	candidates := all.valuesOf(key)
	if present, found := labels[key]; found {
		candidates = slices.Insert(candidates, 0, present)
	}
	if key == capacityTypeLabel {
		candidates = append(candidates, "on-demand", "spot")
	} else {
		candidates = append(candidates, anyValue)
	}
	delete(labels, key)
	if i := slices.IndexFunc(candidates, func(value string) bool { return all.allow(key, value) }); i >= 0 {
		labels[key] = candidates[i]
	}
}
