package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// zone holds the nodes of one zone at one moment, for the HTML page.
type zone struct {
	name  string
	nodes []nodeLoad
}

// nodeLoad says how full a node is. A node that is down counts as empty.
type nodeLoad struct {
	name, zone string
	state      nodeState
	pods       int
	// load is the fraction of the allocatable CPU or memory that is requested, whichever is greater.
	load float64
}

// nodeState is both a word that the page shows and a CSS class in page.html.
type nodeState string

const (
	nodeReady    nodeState = "ready"
	nodeNew      nodeState = "new"
	nodeCordoned nodeState = "cordoned"
	nodeDown     nodeState = "down"
)

// zoneChanges describes the nodes before and after a change.
type zoneChanges struct {
	before []zone
	// changed has the nodes to which, or to whose pods, something has happened. It has nil for one that has gone.
	changed map[string]*nodeLoad
	// areSeveral is set if the nodes are in more than one zone after the change.
	areSeveral bool
}

// zones returns the current nodes, grouped into zones.
func (s *simulation) zones() []zone {
	var nodes []nodeLoad
	for _, node := range s.sim.View().Nodes.In("") {
		nodes = append(nodes, s.loadOf(node))
	}
	return groupByZone(nodes)
}

// groupByZone sorts both the zones and their nodes by name.
func groupByZone(nodes []nodeLoad) (zones []zone) {
	slices.SortFunc(nodes, func(a, b nodeLoad) int { return cmp.Or(cmp.Compare(a.zone, b.zone), cmp.Compare(a.name, b.name)) })
	for _, node := range nodes {
		if len(zones) == 0 || zones[len(zones)-1].name != node.zone {
			zones = append(zones, zone{name: node.zone})
		}
		last := &zones[len(zones)-1]
		last.nodes = append(last.nodes, node)
	}
	return zones
}

func (s *simulation) zoneChanges() zoneChanges {
	changes := zoneChanges{before: s.zonesBefore, changed: map[string]*nodeLoad{}}
	sizes := map[string]int{}
	for _, z := range s.zonesBefore {
		sizes[z.name] = len(z.nodes)
	}
	for name := range s.changedNodes {
		if before := s.before.sim.View().Node(name); before != nil {
			sizes[cmp.Or(zoneOf(before), noZone)]--
		}
		changes.changed[name] = nil
		if node := s.sim.View().Node(name); node != nil {
			changes.changed[name] = new(s.loadOf(node))
			sizes[changes.changed[name].zone]++
		}
	}
	maps.DeleteFunc(sizes, func(_ string, nodes int) bool { return nodes == 0 })
	changes.areSeveral = len(sizes) > 1
	return changes
}

func (c *zoneChanges) after() []zone {
	var nodes []nodeLoad
	for _, z := range c.before {
		for _, node := range z.nodes {
			if _, hasChanged := c.changed[node.name]; !hasChanged {
				nodes = append(nodes, node)
			}
		}
	}
	for _, node := range c.changed {
		if node != nil {
			nodes = append(nodes, *node)
		}
	}
	return groupByZone(nodes)
}

func (s *simulation) loadOf(node *corev1.Node) nodeLoad {
	result := nodeLoad{name: node.Name, zone: cmp.Or(zoneOf(node), noZone), state: s.stateOf(node)}
	if result.state == nodeDown {
		return result
	}
	var requested Requests
	for _, pod := range s.sim.View().PodsOn(node.Name) {
		if pod.Active() {
			result.pods++
			requested.MilliCPU += pod.Shape.Requests.MilliCPU
			requested.Memory += pod.Shape.Requests.Memory
		}
	}
	allocatable := node.Status.Allocatable
	cpu := float64(requested.MilliCPU) / float64(max(allocatable.Cpu().MilliValue(), 1))
	memory := float64(requested.Memory) / float64(max(allocatable.Memory().Value(), 1))
	result.load = max(cpu, memory)
	return result
}

func (s *simulation) stateOf(node *corev1.Node) nodeState {
	switch {
	case cluster.NodeReadiness(node) != corev1.ConditionTrue:
		return nodeDown
	case node.Spec.Unschedulable:
		return nodeCordoned
	case s.baseline.start.Get(cluster.RefOf(node)) == nil:
		return nodeNew
	}
	return nodeReady
}
