package plugins

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// unscored is the raw score of a node that lacks one of the labels.
const unscored = -1

// PreScore implements scheduler.ScorePlugin.
func (p *PodTopologySpread) PreScore(pod *scheduler.Shape, nodes scheduler.Cluster) scheduler.Scorer {
	s := &spreadScorer{
		spreadCounter:       p.newCounter(pod.Pod, nodes, corev1.ScheduleAnyway),
		allowsMissingLabels: p.systemDefaults && len(pod.Pod.Spec.TopologySpreadConstraints) == 0,
	}
	if len(s.constraints) == 0 {
		return nil
	}
	s.weights = make([]spreadWeight, len(s.constraints))
	return s
}

type spreadScorer struct {
	spreadCounter
	allowsMissingLabels bool
	weights             []spreadWeight
	// seen marks, with the current round, the domains that a survey has counted.
	seen  []uint32
	round uint32
}

// spreadWeight is what one pod counts for. It grows with the number of feasible
// domains, since among many a single pod is a greater crowd.
type spreadWeight struct {
	domains int
	perPod  float64
}

func (s *spreadScorer) canScore(node *scheduler.Node) bool {
	return s.allowsMissingLabels || s.hasEveryLabel(node)
}

func (s *spreadScorer) Track(node *scheduler.Node) {
	if !s.canScore(node) {
		return
	}
	var count int32
	for i := range s.constraints {
		c := &s.constraints[i]
		if count = s.count(c, node, count); count > 0 && (c.byHostname || s.isEligible(c, node)) {
			c.set(node, count)
		} else {
			c.set(node, 0)
		}
	}
}

// matchingPods counts by node for the hostname, even if nodes share one.
func (c *spreadConstraint) matchingPods(node *scheduler.Node) int32 {
	if c.byHostname {
		return c.byNode[node.Index]
	}
	return c.inDomainOf(node)
}

func (s *spreadScorer) Class(node *scheduler.Node) uint64 {
	var class uint64
	for i := range s.constraints {
		if c := &s.constraints[i]; c.byHostname && c.hasLabel(node) {
			class = scheduling.Mix(class, uint64(c.byNode[node.Index]))
		} else {
			class = scheduling.Mix(class, c.class(node))
		}
	}
	return class
}

func (s *spreadScorer) Survey(feasible []scheduler.Candidate) {
	for i := range s.constraints {
		domains := s.countDomains(&s.constraints[i], feasible)
		if weight := &s.weights[i]; weight.perPod == 0 || weight.domains != domains {
			*weight = spreadWeight{domains, math.Log(float64(domains + 2))}
		}
	}
}

func (s *spreadScorer) countDomains(c *spreadConstraint, feasible []scheduler.Candidate) int {
	if !c.byHostname && len(s.seen) <= len(c.Size) {
		s.seen = make([]uint32, len(c.Size)+1) // nodes without the label are one more domain
	}
	s.round++
	domains := 0
	for _, candidate := range feasible {
		switch node := candidate.Node; {
		case !s.canScore(node):
		case c.byHostname || c.isOnlyNodeInDomain(node):
			domains += candidate.Count
		case s.seen[c.Domain[node.Index]+1] != s.round:
			s.seen[c.Domain[node.Index]+1] = s.round
			domains++
		}
	}
	return domains
}

// Score is how crowded the node is, so lower is better until Normalize turns it round.
func (s *spreadScorer) Score(node *scheduler.Node) int64 {
	if !s.canScore(node) {
		return unscored
	}
	var crowding float64
	for i := range s.constraints {
		if c := &s.constraints[i]; c.hasLabel(node) {
			crowding += float64(c.matchingPods(node))*s.weights[i].perPod + float64(c.maxSkew-1)
		}
	}
	return int64(math.Round(crowding))
}

func (*spreadScorer) Normalize(scores []int64) {
	var lowest, highest int64 = math.MaxInt64, 0
	for _, score := range scores {
		if score != unscored {
			lowest, highest = min(lowest, score), max(highest, score)
		}
	}
	for i, score := range scores {
		switch {
		case score == unscored:
			scores[i] = 0
		case highest == 0:
			scores[i] = scheduler.MaxScore
		default:
			scores[i] = scheduler.MaxScore * (highest + lowest - score) / highest
		}
	}
}
