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
	name  string
	state nodeState
	pods  int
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

// zones returns the current nodes, grouped into zones that are sorted by name.
func (s *simulation) zones() (zones []zone) {
	nodesByZone := map[string][]nodeLoad{}
	for _, node := range s.sim.View().Nodes.All() {
		name := cmp.Or(zoneOf(node), noZone)
		nodesByZone[name] = append(nodesByZone[name], s.loadOf(node))
	}
	for _, name := range slices.Sorted(maps.Keys(nodesByZone)) {
		zones = append(zones, zone{name, nodesByZone[name]})
	}
	return zones
}

func (s *simulation) loadOf(node *corev1.Node) nodeLoad {
	result := nodeLoad{name: node.Name, state: s.stateOf(node)}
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
