package nodelifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/topology"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// These are the defaults of stock's flags. Muster does not make them configurable.
const (
	// primaryEvictionInterval is the inverse of the eviction rate, --node-eviction-rate=0.1.
	primaryEvictionInterval = 10 * time.Second
	// secondaryEvictionInterval is the inverse of the secondary eviction rate, --secondary-node-eviction-rate=0.01.
	secondaryEvictionInterval = 100 * time.Second
	// unhealthyZonePercent is --unhealthy-zone-threshold=0.55.
	unhealthyZonePercent = 55
	// largeZoneSize is --large-cluster-size-threshold=50, which applies to each zone despite its name.
	largeZoneSize = 50
)

// excludeDisruptionLabel marks a node that does not count towards the health of its zone.
const excludeDisruptionLabel = "node.kubernetes.io/exclude-disruption"

// zoneState is a zone's disruption state, which determines its eviction rate.
type zoneState uint8

const (
	zoneNormal zoneState = iota
	// zonePartialDisruption means that more than two nodes, and at least unhealthyZonePercent of all, are down.
	zonePartialDisruption
	// zoneFullDisruption means that no node is up.
	zoneFullDisruption
)

// zoneHealth counts the nodes of one zone.
type zoneHealth struct{ up, down int }

func (h zoneHealth) size() int { return h.up + h.down }

func (h zoneHealth) state() zoneState {
	switch {
	case h.up == 0:
		return zoneFullDisruption
	case h.down > 2 && h.down*100 >= h.size()*unhealthyZonePercent:
		return zonePartialDisruption
	}
	return zoneNormal
}

// evictionInterval returns the minimum time between the evictions of two nodes in the zone. evicts is false if the
// zone's eviction rate is zero.
//
// A zone in partial disruption uses the secondary rate if it is large, and otherwise evicts nothing. A zone in full
// disruption uses the primary rate, so that its pods move to the other zones. See zones.allDown for the exception.
func (h zoneHealth) evictionInterval() (interval time.Duration, evicts bool) {
	if h.state() == zonePartialDisruption {
		return secondaryEvictionInterval, h.size() > largeZoneSize
	}
	return primaryEvictionInterval, true
}

// healthByZone counts the nodes of every zone, and reports whether any counted node is up.
//
// A node whose grace period has ended counts as down even if it is still Ready in the view. When many nodes fail
// together, they are marked Unknown one by one. The first would otherwise seem to have failed alone, and be evicted
// at the primary rate.
func (c *Controller) healthByZone(in controller.Input) (byZone map[string]zoneHealth, anyUp bool) {
	byZone = map[string]zoneHealth{}
	for zone, size := range c.zones.sizes {
		byZone[zone] = zoneHealth{up: size}
	}
	for _, node := range c.nodesThatMayBeDown() {
		ready := cluster.NodeReadiness(node) == corev1.ConditionTrue
		isUp := ready && in.Now.Before(c.heartbeatDeadline(node, &c.nodes.Get(node.Name).heartbeat, in))
		if !isUp && countsForZone(node) {
			zone := topology.GetZoneKey(node)
			byZone[zone] = zoneHealth{up: byZone[zone].up - 1, down: byZone[zone].down + 1}
		}
	}
	for _, health := range byZone {
		anyUp = anyUp || health.up > 0
	}
	return byZone, anyUp
}

// nodesThatMayBeDown returns every node, in no useful order, unless heartbeats are simulated.
func (c *Controller) nodesThatMayBeDown() (nodes []*corev1.Node) {
	if c.simulatedHeartbeat == nil {
		return c.view.Nodes.In("")
	}
	for name := range c.suspects {
		nodes = append(nodes, c.view.Node(name))
	}
	return nodes
}

func countsForZone(node *corev1.Node) bool {
	_, excluded := node.Labels[excludeDisruptionLabel]
	return !excluded
}

// countInZone adds a version of a node to zones.sizes and suspects if change is 1, and removes it if change is -1. The node
// may be nil.
func (c *Controller) countInZone(node *corev1.Node, change int) {
	if node == nil {
		return
	}
	delete(c.suspects, node.Name)
	if change > 0 && c.simulatedHeartbeat != nil {
		if cluster.NodeReadiness(node) != corev1.ConditionTrue || !c.simulatedHeartbeat(node).IsZero() {
			c.suspects[node.Name] = true
		}
	}
	if !countsForZone(node) {
		return
	}
	zone := topology.GetZoneKey(node)
	c.zones.sizes[zone] += change
	if c.zones.sizes[zone] == 0 {
		delete(c.zones.sizes, zone)
	}
}
