package autoscaling

import (
	"cmp"
	"slices"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// packWithKarpenter returns the nodes that Karpenter adds, and the pods that are left. Karpenter fills each new node for
// as long as any size could hold its pods, and then launches the cheapest that does.
func (p *Packer) packWithKarpenter(pods []*cluster.Pod, refusals Refusals) (added []NewNode, left []*cluster.Pod) {
	for {
		var nodes []NewNode
		nodes, left = p.fillLargestNodes(pods)
		isSmaller := false
		for i := range nodes {
			isSmaller = p.shrink(&nodes[i]) || isSmaller
		}
		added = append(added, nodes...)
		// Smaller nodes leave more of a limit for the other pods.
		if !isSmaller || len(left) == 0 {
			break
		}
		pods = left
	}
	for _, pod := range left {
		if _, known := refusals[pod.Shape]; !known {
			refusals[pod.Shape] = p.refusalsOfKarpenter(pod)
		}
	}
	return added, left
}

func (p *Packer) fillLargestNodes(pods []*cluster.Pod) (added []NewNode, left []*cluster.Pod) {
	hasNoRoom := map[*scheduler.Shape]bool{}
	for _, pod := range pods {
		if !hasNoRoom[pod.Shape] {
			if p.placeOnAnyNode(pod) {
				continue
			}
			if node, found := p.addLargestNode(pod); found {
				added = append(added, node)
				continue
			}
		}
		hasNoRoom[pod.Shape] = true
		left = append(left, pod)
	}
	return added, left
}

// activePools returns the NodePools that add nodes for pending pods.
func (p *Packer) activePools() []*NodePool {
	return slices.DeleteFunc(slices.Clone(p.NodePools), func(pool *NodePool) bool { return pool.IsStatic || !pool.isUsable })
}

func (p *Packer) addLargestNode(pod *cluster.Pod) (NewNode, bool) {
	if p.isFull() {
		return NewNode{}, false
	}
	for _, pool := range p.activePools() {
		for _, t := range p.offersFor(pod, pool) {
			if p.exceededLimit(pool, t.status.Capacity) != "" {
				continue
			}
			if name := p.placeOnNewNode(pod, t); name != "" {
				return NewNode{Template: t, By: Karpenter, Group: pool.Name, For: pod, name: name}, true
			}
		}
	}
	return NewNode{}, false
}

// offersFor returns the nodes of known sizes that a NodePool could add for a pod, with the one to try first at the
// front. That is the largest of those with the fewest devices, in the zone where the NodePool has the fewest nodes.
func (p *Packer) offersFor(pod *cluster.Pod, pool *NodePool) (offers []Template) {
	if cluster.HasUntoleratedTaint(pool.taints, pod.Spec().Tolerations) {
		return nil
	}
	sizes := p.sizesFor(pool)
	slices.Reverse(sizes)
	slices.SortStableFunc(sizes, func(a, b Template) int { return cmp.Compare(a.size().countDevices(), b.size().countDevices()) })
	selection := selectionOf(pod.Spec())
	zones := p.Catalog.zonesFor(pool)
	byZone := p.usageOf(pool.Name).byZone
	slices.SortStableFunc(zones, func(a, b string) int { return cmp.Compare(byZone[a], byZone[b]) })
	for _, zone := range zones {
		for _, like := range sizes {
			if t, isAllowed := p.Catalog.offer(pool, like, zone, selection); isAllowed {
				offers = append(offers, t)
			}
		}
	}
	return offers
}

// sizesFor returns a new slice with one template of each size, cheapest first. It prefers the NodePool's own nodes.
func (p *Packer) sizesFor(pool *NodePool) (sizes []Template) {
	positions := map[size]int{}
	for _, t := range p.Catalog.sizes {
		i, isKnown := positions[t.size()]
		switch {
		case !isKnown:
			positions[t.size()] = len(sizes)
			sizes = append(sizes, t)
		case t.labels[NodePoolLabel] == pool.Name, sizes[i].labels[NodePoolLabel] == "":
			// A node of any NodePool has the labels that requirements ask about, which other nodes may lack.
			sizes[i] = t
		}
	}
	return sizes
}

// shrink replaces a new node with the cheapest one that holds its pods, and reports whether there was a cheaper one.
func (p *Packer) shrink(node *NewNode) bool {
	pool := p.NodePools[slices.IndexFunc(p.NodePools, func(pool *NodePool) bool { return pool.Name == node.Group })]
	var requests scheduler.Resources
	for _, pod := range p.placed[node.name] {
		requests.MilliCPU += pod.Shape.Requests.MilliCPU
		requests.Memory += pod.Shape.Requests.Memory
	}
	for _, like := range p.sizesFor(pool) {
		if like.size().compareCost(node.size()) >= 0 {
			break
		}
		t, isAllowed := p.Catalog.offer(pool, like, node.Zone(), selectionOf(node.For.Spec()))
		if isAllowed && holds(t.status.Allocatable, &requests) && p.resize(node, t, pool) {
			node.Template = t
			return true
		}
	}
	return false
}

// resize gives a new node another template, unless one of its pods would then not fit, or a limit would be exceeded.
func (p *Packer) resize(node *NewNode, to Template, pool *NodePool) bool {
	name, from, pods := node.name, node.Template, slices.Clone(p.placed[node.name])
	restore := func() {
		p.tearDownNode(name)
		p.setUpNode(from, name)
		for _, pod := range pods {
			p.Trial.AddPod(pod, name)
		}
	}
	p.tearDownNode(name)
	isWithinLimits := p.exceededLimit(pool, to.status.Capacity) == ""
	p.setUpNode(to, name)
	for _, pod := range pods {
		if !isWithinLimits || p.IsRuledOut(pod, to) || !p.Trial.Fits(pod, name) {
			restore()
			return false
		}
		p.Trial.AddPod(pod, name)
	}
	p.undo = append(p.undo, restore)
	return true
}
