package autoscaling

import (
	corev1 "k8s.io/api/core/v1"
)

// usage is what the nodes of a NodePool or a node group add up to.
type usage struct {
	nodes  int
	byZone map[string]int
	// capacity is kept only for a NodePool.
	capacity corev1.ResourceList
}

// count adds a node to the totals if sign is +1, and removes it if sign is -1.
func (p *Packer) count(node *corev1.Node, sign int) {
	p.nodes[node.Name] = node
	if sign < 0 {
		delete(p.nodes, node.Name)
	}
	if pool := node.Labels[NodePoolLabel]; pool != "" {
		total := p.usageOf(pool)
		total.count(node, sign)
		total.countCapacity(node, sign)
	}
	for _, group := range p.Catalog.groups {
		if group.Has(node) {
			p.usageOf(group.key()).count(node, sign)
		}
	}
}

func (p *Packer) usageOf(group string) *usage {
	if p.usage[group] == nil {
		p.usage[group] = &usage{byZone: map[string]int{}, capacity: corev1.ResourceList{}}
	}
	return p.usage[group]
}

func (u *usage) count(node *corev1.Node, sign int) {
	u.nodes += sign
	u.byZone[node.Labels[corev1.LabelTopologyZone]] += sign
}

func (u *usage) countCapacity(node *corev1.Node, sign int) {
	for name, amount := range capacityOf(node) {
		total := u.capacity[name]
		if sign > 0 {
			total.Add(amount)
		} else {
			total.Sub(amount)
		}
		u.capacity[name] = total
	}
}
