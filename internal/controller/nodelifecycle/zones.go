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

// Stock's limits on how fast a zone's nodes are emptied.
const (
	primaryEvictionInterval = 10 * time.Second
	// A zone in which more than two nodes, and this share of all, are down is in trouble.
	unhealthyZonePercent = 55
	// A troubled zone of more than largeZone nodes is emptied slowly, and a smaller one not at all.
	largeZoneSize             = 50
	secondaryEvictionInterval = 100 * time.Second

	excludeDisruptionLabel = "node.kubernetes.io/exclude-disruption"
)

// zones paces evictions. When many nodes seem to fail at once, the fault is more likely
// in the network or the control plane, and evicting their pods would only add to it.
type zones struct {
	// down are the nodes that report not ready, or are silent.
	down map[string]bool
	// overdue are the nodes whose backlog waits for its turn.
	overdue      map[string]bool
	lastEviction map[string]time.Time
	// allDown is set while no zone has a ready node, and lightsOn is when that last ended.
	allDown     bool
	recoveredAt time.Time
	// queues are by zone. They are nil when they have to be drawn up afresh, which takes a look at every node.
	queues []*zoneQueue
}

// zoneQueue is the nodes of one zone that wait for their turn, by how long they have been down.
type zoneQueue struct {
	zone   string
	health zoneHealth
	nodes  []string
}

func newZones() zones {
	return zones{down: map[string]bool{}, overdue: map[string]bool{}, lastEviction: map[string]time.Time{}}
}

func isDown(node *corev1.Node) bool {
	return node != nil && cluster.NodeReadiness(node) != corev1.ConditionTrue && cluster.NodeReadiness(node) != ""
}

// observe reports whether the zones need judging after a node's change.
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
	if len(z.down)+len(z.overdue) == 0 && !z.allDown {
		z.queues = nil
		return false
	}
	if old == nil || node == nil || cluster.NodeReadiness(old) != cluster.NodeReadiness(node) ||
		!maps.Equal(old.Labels, node.Labels) || hasEvictionTaint(old) && !hasEvictionTaint(node) {
		z.queues = nil
	}
	return z.queues == nil
}

type zoneHealth struct{ up, down int }

// evictionInterval is the time between two nodes' turns, or false if they get none.
func (c zoneHealth) evictionInterval() (time.Duration, bool) {
	size := c.up + c.down
	if c.up == 0 || c.down <= 2 || c.down*100 < size*unhealthyZonePercent {
		return primaryEvictionInterval, true
	}
	return secondaryEvictionInterval, size > largeZoneSize
}

// healthByZone counts a node that is overdue as down already, or the first of many to be
// marked would seem to have failed alone.
func (c *Controller) healthByZone(in controller.Input) (byZone map[string]zoneHealth, anyUp bool) {
	byZone = map[string]zoneHealth{}
	for _, node := range c.view.Nodes.In("") {
		if _, excluded := node.Labels[excludeDisruptionLabel]; excluded {
			continue
		}
		zone := topology.GetZoneKey(node)
		count := byZone[zone]
		if cluster.NodeReadiness(node) == corev1.ConditionTrue && in.Now.Before(c.heartbeatDeadline(node, &c.nodes[node.Name].heartbeat, in)) {
			count.up, anyUp = count.up+1, true
		} else {
			count.down++
		}
		byZone[zone] = count
	}
	return byZone, anyUp
}

// reconcileZones gives nodes their turns: to be tainted NoExecute, or to have their backlog evicted.
func (c *Controller) reconcileZones(d *effect.Decision, in controller.Input) {
	z := &c.zones
	if z.queues == nil {
		c.rebuildQueues(d, in)
	}
	d.Coalesce = true
	held := false
	for _, q := range z.queues {
		interval, evicts := q.health.evictionInterval()
		for ; len(q.nodes) > 0; q.nodes = q.nodes[1:] {
			node, next := c.view.Node(q.nodes[0]), z.lastEviction[q.zone].Add(interval)
			if hasEvictionTaint(node) && !z.overdue[node.Name] {
				continue
			}
			if z.allDown || !evicts {
				// The census may count a node as down whose heartbeat then turns up, unannounced.
				d.Requeue(in.Now.Add(primaryEvictionInterval))
				held = true
				break
			}
			if in.Now.Before(next) {
				d.Requeue(next)
				break
			}
			z.lastEviction[q.zone] = in.Now
			c.allowEviction(node, &d.Enqueue)
		}
	}
	if held {
		d.Periodic = !slices.ContainsFunc(z.queues, func(q *zoneQueue) bool {
			_, evicts := q.health.evictionInterval()
			return evicts && !z.allDown && len(q.nodes) > 0
		})
		z.queues = nil
	}
}

func (c *Controller) rebuildQueues(d *effect.Decision, in controller.Input) {
	z := &c.zones
	byZone, anyUp := c.healthByZone(in)
	if blackout := !anyUp && len(z.down) > 0; blackout != z.allDown {
		if z.allDown = blackout; !blackout {
			z.recoveredAt = in.Now
		}
		for _, name := range slices.Sorted(maps.Keys(z.down)) {
			c.nodes[name].mayTaint = false
			d.Enqueue.Add(cluster.NodeRef(name))
		}
	}
	z.queues = []*zoneQueue{}
	for _, node := range c.nodesAwaitingEviction() {
		zone := topology.GetZoneKey(node)
		i := slices.IndexFunc(z.queues, func(q *zoneQueue) bool { return q.zone == zone })
		if i < 0 {
			i, z.queues = len(z.queues), append(z.queues, &zoneQueue{zone: zone, health: byZone[zone]})
		}
		z.queues[i].nodes = append(z.queues[i].nodes, node.Name)
	}
}

// nodesAwaitingEviction lists nodes by how long they have been down.
func (c *Controller) nodesAwaitingEviction() []*corev1.Node {
	var waiting []*corev1.Node
	for name := range c.zones.down {
		if node := c.view.Node(name); !hasEvictionTaint(node) && !c.nodes[name].mayTaint && !c.zones.overdue[name] {
			waiting = append(waiting, node)
		}
	}
	for name := range c.zones.overdue {
		waiting = append(waiting, c.view.Node(name))
	}
	since := func(node *corev1.Node) int64 {
		if ready := cluster.NodeCondition(node, corev1.NodeReady); ready != nil {
			return ready.LastTransitionTime.Unix()
		}
		return 0
	}
	slices.SortFunc(waiting, func(a, b *corev1.Node) int { return cmp.Or(cmp.Compare(since(a), since(b)), cluster.ByName(a, b)) })
	return waiting
}

func (c *Controller) allowEviction(node *corev1.Node, marks *effect.Queue) {
	state := c.nodes[node.Name]
	state.mayTaint, state.mayEvictOverdue = isDown(node), true
	marks.Add(cluster.NodeRef(node.Name))
	if c.zones.overdue[node.Name] {
		delete(c.zones.overdue, node.Name)
		c.enqueuePods(node.Name, marks)
	}
}

func hasEvictionTaint(node *corev1.Node) bool {
	return slices.ContainsFunc(noExecuteTaints(node), func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	})
}

// evictionTaints are the two NoExecute taints. A node that has one swaps it for the other
// without waiting for another turn.
func (c *Controller) evictionTaints(node *corev1.Node, state *nodeState) []taintRule {
	state.mayTaint = state.mayTaint && isDown(node) && !hasEvictionTaint(node)
	allowed := !c.zones.allDown && (state.mayTaint || hasEvictionTaint(node))
	return []taintRule{
		{corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute, allowed && cluster.NodeReadiness(node) == corev1.ConditionFalse},
		{corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute, allowed && isUnreachable(node)},
	}
}
