package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// zone is the nodes of one zone, as the page shows them.
type zone struct {
	name  string
	nodes []nodeLoad
}

type nodeLoad struct {
	name  string
	state nodeState
	pods  int
	// load is the share of the CPU or, if that is more, the memory that is requested.
	load float64
}

type nodeState string

const (
	nodeReady    nodeState = "ready"
	nodeNew      nodeState = "new"
	nodeCordoned nodeState = "cordoned"
	nodeDown     nodeState = "down"
)

func (t *simulation) zones() (zones []zone) {
	byName := map[string][]nodeLoad{}
	for _, node := range t.sim.View().Nodes.All() {
		n := nodeLoad{name: node.Name, state: nodeReady}
		switch {
		case cluster.NodeReadiness(node) != corev1.ConditionTrue:
			n.state = nodeDown
		case node.Spec.Unschedulable:
			n.state = nodeCordoned
		case t.baseline.start.Get(cluster.RefOf(node)) == nil:
			n.state = nodeNew
		}
		var requested Requests
		for _, pod := range t.sim.View().PodsOn(node.Name) {
			if pod.Active() && n.state != nodeDown {
				n.pods, requested = n.pods+1, Requests{requested.MilliCPU + pod.Shape.Requests.MilliCPU, requested.Memory + pod.Shape.Requests.Memory}
			}
		}
		room := node.Status.Allocatable
		n.load = max(float64(requested.MilliCPU)/float64(max(room.Cpu().MilliValue(), 1)), float64(requested.Memory)/float64(max(room.Memory().Value(), 1)))
		byName[cmp.Or(zoneOf(node), noZone)] = append(byName[cmp.Or(zoneOf(node), noZone)], n)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		zones = append(zones, zone{name, byName[name]})
	}
	return zones
}
