package nodelifecycle

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/topology"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// zones holds the state that limits the rate of evictions in each zone. When many nodes seem to fail at once, the
// fault is more likely in the network or the control plane, and evicting their pods would make the outage worse.
//
// The rate counts nodes, not pods. To evict a node means to allow its NoExecute taint or, for a node in overdue, the
// deletion of its overdue pods.
type zones struct {
	// sizes has the number of nodes that count towards each zone's health.
	sizes map[string]int
	// down is the set of nodes for which isDown is true.
	down map[string]bool
	// overdue is the set of nodes that wait to evict pods whose tolerationSeconds expired before the controller
	// started.
	overdue map[string]bool
	// lastEviction holds the time of each zone's last eviction of a node.
	lastEviction map[string]time.Time
	// allDown is true while every zone is in full disruption. No node is evicted then, and the not-ready and
	// unreachable NoExecute taints are removed.
	allDown bool
	// recoveredAt is when allDown last became false.
	recoveredAt time.Time
	// queues has a queue for each zone with nodes to evict. It is nil when it is out of date, and empty when no node
	// waits. It is kept between reconciles because rebuilding it reads every node.
	queues []*zoneQueue
}

// zoneQueue lists the nodes of one zone that wait for eviction, in the order of nodesAwaitingEviction.
type zoneQueue struct {
	zone   string
	health zoneHealth
	nodes  []string
}

func newZones() zones {
	return zones{sizes: map[string]int{}, down: map[string]bool{}, overdue: map[string]bool{}, lastEviction: map[string]time.Time{}}
}

func (z *zones) clone() zones {
	cloned := *z
	cloned.sizes = maps.Clone(z.sizes)
	cloned.down = maps.Clone(z.down)
	cloned.overdue = maps.Clone(z.overdue)
	cloned.lastEviction = maps.Clone(z.lastEviction)
	cloned.queues = slices.Clone(z.queues)
	for i, queue := range cloned.queues {
		cloned.queues[i] = new(*queue)
	}
	return cloned
}

// observe records a change to a node, and reports whether the zones must be reconciled. old is nil for a new node,
// and node is nil for a deleted one.
func (z *zones) observe(old, node *corev1.Node) bool {
	switch {
	case isDown(node):
		z.down[node.Name] = true
	case old != nil:
		delete(z.down, old.Name)
	}
	if node == nil {
		delete(z.overdue, old.Name)
	}
	if len(z.down) == 0 && len(z.overdue) == 0 && !z.allDown {
		z.queues = nil
		return false
	}
	if invalidatesQueues(old, node) {
		z.queues = nil
	}
	return z.queues == nil
}

// invalidatesQueues reports whether a change to a node can affect a zone's health or the nodes that await eviction.
func invalidatesQueues(old, node *corev1.Node) bool {
	if old == nil || node == nil {
		return true
	}
	if cluster.NodeReadiness(old) != cluster.NodeReadiness(node) || !maps.Equal(old.Labels, node.Labels) {
		return true
	}
	return hasEvictionTaint(old) && !hasEvictionTaint(node)
}

// addOverdue makes the node wait for its zone's eviction rate. The caller must enqueue zonesKey.
func (z *zones) addOverdue(nodeName string) {
	z.overdue[nodeName] = true
	z.queues = nil
}

// reconcileZones evicts the waiting nodes that the eviction rates allow, and requeues itself for the others.
func (c *Controller) reconcileZones(d *effect.Decision, in controller.Input) {
	z := &c.zones
	if z.queues == nil {
		c.rebuildQueues(d, in)
	}
	d.Coalesce = true

	var anySuspended bool
	for _, waiting := range z.queues {
		interval, evicts := waiting.health.evictionInterval()
		for len(waiting.nodes) > 0 {
			node := c.view.Node(waiting.nodes[0])
			if hasEvictionTaint(node) && !z.overdue[node.Name] {
				// The node was tainted after it was queued, so it does not use up the zone's rate.
				waiting.nodes = waiting.nodes[1:]
				continue
			}
			if z.allDown || !evicts {
				anySuspended = true
				break
			}
			nextEviction := z.lastEviction[waiting.zone].Add(interval)
			if in.Now.Before(nextEviction) {
				d.Requeue(nextEviction)
				break
			}
			z.lastEviction[waiting.zone] = in.Now
			c.allowEviction(node, &d.Enqueue)
			waiting.nodes = waiting.nodes[1:]
		}
	}

	if anySuspended {
		// healthByZone may have counted a Ready node as down because its heartbeat was late. The arrival of that
		// heartbeat enqueues nothing, so the nodes are counted again at intervals while any evictions are suspended.
		z.queues = nil
		d.Repeat(in.Now.Add(primaryEvictionInterval))
	}
}

// rebuildQueues recomputes the health of the zones, allDown and the queues.
func (c *Controller) rebuildQueues(d *effect.Decision, in controller.Input) {
	z := &c.zones
	health, anyUp := c.healthByZone(in)
	allDown := !anyUp && len(z.down) > 0
	if allDown != z.allDown {
		z.allDown = allDown
		if !allDown {
			z.recoveredAt = in.Now
		}
		// The nodes that are down must lose their NoExecute taints, or wait for the eviction rate to get them again.
		for _, name := range slices.Sorted(maps.Keys(z.down)) {
			c.stateOf(name).mayTaint = false
			d.Enqueue.Add(cluster.NodeRef(name))
		}
	}

	z.queues = []*zoneQueue{}
	for _, node := range c.nodesAwaitingEviction() {
		zone := topology.GetZoneKey(node)
		i := slices.IndexFunc(z.queues, func(q *zoneQueue) bool { return q.zone == zone })
		if i < 0 {
			i = len(z.queues)
			z.queues = append(z.queues, &zoneQueue{zone: zone, health: health[zone]})
		}
		z.queues[i].nodes = append(z.queues[i].nodes, node.Name)
	}
}

// nodesAwaitingEviction returns the nodes that need a NoExecute taint or have overdue pods. The node whose Ready
// condition changed first, which has been down the longest, comes first.
func (c *Controller) nodesAwaitingEviction() []*corev1.Node {
	var waiting []*corev1.Node
	for name := range c.zones.down {
		node := c.view.Node(name)
		if !hasEvictionTaint(node) && !c.nodes.Get(name).mayTaint && !c.zones.overdue[name] {
			waiting = append(waiting, node)
		}
	}
	for name := range c.zones.overdue {
		waiting = append(waiting, c.view.Node(name))
	}
	lastTransition := func(node *corev1.Node) int64 {
		if ready := cluster.NodeCondition(node, corev1.NodeReady); ready != nil {
			return ready.LastTransitionTime.Unix()
		}
		return 0
	}
	slices.SortFunc(waiting, func(a, b *corev1.Node) int {
		return cmp.Or(cmp.Compare(lastTransition(a), lastTransition(b)), cluster.ByName(a, b))
	})
	return waiting
}

// allowEviction lets the node get its NoExecute taint and lose its overdue pods. It enqueues the node and the pods,
// whose own reconciles make the writes.
func (c *Controller) allowEviction(node *corev1.Node, queue *effect.Queue) {
	state := c.stateOf(node.Name)
	state.mayTaint = isDown(node)
	state.mayEvictOverdue = true
	queue.Add(cluster.NodeRef(node.Name))
	if c.zones.overdue[node.Name] {
		delete(c.zones.overdue, node.Name)
		c.enqueuePods(node.Name, queue)
	}
}
