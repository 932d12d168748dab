package scheduling

import (
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// Assessment is what every plugin makes of every node for one pod.
type Assessment struct {
	Nodes []NodeAssessment
	// Best is the feasible node with the highest total, or "" if none fits.
	Best string
}

// NodeAssessment is the verdict on one node.
type NodeAssessment struct {
	Name string
	// RejectedBy names the first plugin that rules the node out, and Reasons says why.
	RejectedBy string
	Reasons    []string
	// Scores has the weighted score of each plugin that ranks a feasible node.
	Scores map[string]int64
	Total  int64
}

// Assess judges a pod of one of the scheduler's profiles against each node in turn.
// It uses nothing that was kept from other pods, and changes nothing.
func (s *Scheduler) Assess(pod *cluster.Pod) Assessment {
	e := s.uncachedAttempt(pod, true)
	nodes, profile := e.nodes, e.profile
	a := Assessment{Nodes: make([]NodeAssessment, len(nodes.nodes))}
	var feasible scratch
	for i := range nodes.nodes {
		node := &nodes.nodes[i]
		a.Nodes[i].Name = node.Object.Name
		plugin, rejection := e.filterNode(node)
		if refuser := e.rejectingPreFilter(); refuser >= 0 {
			plugin, rejection = refuser, e.preFilterRejections[refuser]
		}
		if rejection != nil {
			a.Nodes[i].RejectedBy, a.Nodes[i].Reasons = profile.Filters[plugin].Name(), rejection.Reasons
			continue
		}
		a.Nodes[i].Scores = map[string]int64{}
		feasible.candidates = append(feasible.candidates, scheduler.Candidate{Node: node, Count: 1})
	}
	if len(feasible.candidates) == 0 {
		return a
	}

	scores := make([]int64, len(feasible.candidates))
	for i, plugin := range profile.Scorers {
		if e.scorers[i] == nil {
			continue
		}
		new(newWeightedScorer(e.scorers[i], plugin.Weight)).scoreAll(feasible.candidates, scores)
		for j, candidate := range feasible.candidates {
			verdict := &a.Nodes[candidate.Node.Index]
			verdict.Scores[plugin.Name()] = scores[j] * plugin.Weight
			verdict.Total += scores[j] * plugin.Weight
		}
	}
	for _, candidate := range feasible.candidates {
		feasible.ranks = append(feasible.ranks, rankOf(a.Nodes[candidate.Node.Index].Total, nodes.tieBreakers[candidate.Node.Index]))
	}
	a.Best = feasible.best(nil).Object.Name
	return a
}
