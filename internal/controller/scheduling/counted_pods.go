package scheduling

import (
	"slices"

	"github.com/muster-k8s/muster/scheduler"
)

// countedPods keeps the trackers of one shape up to date. For a SelectiveTracker it takes the cheaper of two ways: to
// replay the change log, or to compare the pods that it counts with those that it counted before. The first suits the
// next replica of a large workload, and the second a workload that has not had a pod scheduled for a while.
type countedPods struct {
	// nodes has the node of each counted pod, as of the log position comparedAt.
	nodes      []int32
	comparedAt uint64
	// replayed has the nodes that have been tracked from the log since then.
	replayed []int32
	// cost is the number of shapes and pods that the last comparison looked at.
	cost int
}

func isSelective(tracker scheduler.Tracker) bool {
	selective, ok := tracker.(SelectiveTracker)
	return ok && selective.IsSelective()
}

// start brings new trackers up to date.
func (c *countedPods) start(plugins *shapePlugins, nodes *nodeTable, s *scratch) {
	*c = countedPods{nodes: c.nodes[:0], replayed: c.replayed[:0]}
	for _, tracker := range plugins.trackers {
		if !isSelective(tracker) {
			nodes.visitAll(tracker.Track)
		}
	}
	c.compare(plugins, nodes, s)
}

// catchUp brings the trackers up to date from a position in the change log.
func (c *countedPods) catchUp(plugins *shapePlugins, nodes *nodeTable, position uint64, s *scratch) {
	if len(plugins.trackers) == 0 || position == nodes.logEnd() {
		return
	}
	// Tracking a node takes several times as long as comparing a pod.
	const trackCost = 8
	isLogged := position >= nodes.logStart
	changes := int(nodes.logEnd() - position)
	if isLogged && changes*trackCost <= c.cost && len(c.replayed) <= c.cost {
		nodes.changedSince(position, func(node *scheduler.Node) {
			plugins.track(node)
			c.replayed = append(c.replayed, node.Index)
		})
		return
	}
	for _, tracker := range plugins.trackers {
		switch {
		case isSelective(tracker):
		case isLogged:
			nodes.changedSince(position, tracker.Track)
		default:
			nodes.visitAll(tracker.Track)
		}
	}
	c.compare(plugins, nodes, s)
}

// compare tracks the nodes that have gained or lost a counted pod since the last comparison.
func (c *countedPods) compare(plugins *shapePlugins, nodes *nodeTable, s *scratch) {
	if !slices.ContainsFunc(plugins.trackers, isSelective) {
		return
	}
	// The pods that were counted add to their node's surplus, as do new pods. Each that is still there takes its share back.
	involved := append(append(s.involved[:0], c.nodes...), c.replayed...)
	if len(s.surplus) < len(nodes.nodes) {
		s.surplus = make([]int32, len(nodes.nodes))
	}
	surplus := s.surplus
	// A tracker that panics leaves the slice dirty, so it is put back only at the end.
	s.surplus = nil
	for _, node := range involved {
		surplus[node]++
	}
	c.nodes = c.nodes[:0]
	c.replayed = c.replayed[:0]
	searched := nodes.residents.shapesSearched
	visit := func(shape *scheduler.Shape) {
		for _, pod := range nodes.residents.byShape.Get(shape) {
			c.nodes = append(c.nodes, pod.node)
			if pod.addedAt <= c.comparedAt {
				surplus[pod.node]--
				continue
			}
			surplus[pod.node]++
			involved = append(involved, pod.node)
		}
	}
	for _, tracker := range plugins.trackers {
		if isSelective(tracker) {
			tracker.(SelectiveTracker).VisitCounted(&nodes.residents, visit)
		}
	}
	for _, node := range involved {
		if surplus[node] != 0 {
			surplus[node] = 0
			plugins.track(&nodes.nodes[node])
		}
	}
	s.surplus = surplus
	s.involved = involved
	c.comparedAt = nodes.logEnd()
	c.cost = len(c.nodes) + nodes.residents.shapesSearched - searched
}
