package plugins

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// unscored is the raw score of a node that lacks one of the topology keys. Normalize turns it into zero.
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

// spreadScorer applies the constraints whose whenUnsatisfiable is ScheduleAnyway.
type spreadScorer struct {
	spreadCounter
	allowsMissingLabels bool
	// weights has an entry for each constraint, in the same order.
	weights []spreadWeight
	// seen has, for each domain, the last round of countDomains that counted it, so that it never needs
	// clearing. It is indexed by the domain plus one, and the nodes without the label count as the domain at
	// index zero.
	seen  []uint32
	round uint32
}

// spreadWeight is what one matching pod adds to a raw score. It grows with the number of feasible domains,
// because each of many domains holds few pods, and their counts would otherwise matter too little.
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
		count = s.count(c, node, count)
		if count > 0 && (c.byHostname || s.isEligible(c, node)) {
			c.set(node, count)
		} else {
			c.set(node, 0)
		}
	}
}

// matchingPods returns the count for the node's domain. For the hostname it is the count of the node alone, even
// if several nodes have the same hostname label.
func (c *spreadConstraint) matchingPods(node *scheduler.Node) int32 {
	if c.byHostname {
		return c.byNode.at(node.Index)
	}
	return c.inDomainOf(node)
}

func (s *spreadScorer) Class(node *scheduler.Node) uint64 {
	var class uint64
	for i := range s.constraints {
		c := &s.constraints[i]
		if c.byHostname && c.hasLabel(node) {
			class = scheduling.Mix(class, uint64(c.byNode.at(node.Index)))
		} else {
			class = scheduling.Mix(class, c.class(node))
		}
	}
	return class
}

// Survey implements scheduler.Surveyor. It sets each constraint's weight from the feasible nodes.
func (s *spreadScorer) Survey(feasible []scheduler.Candidate) {
	for i := range s.constraints {
		domains := s.countDomains(&s.constraints[i], feasible)
		weight := &s.weights[i]
		if weight.perPod == 0 || weight.domains != domains {
			*weight = spreadWeight{domains: domains, perPod: math.Log(float64(domains + 2))}
		}
	}
}

// countDomains returns how many of the constraint's domains have a feasible node that can be scored.
func (s *spreadScorer) countDomains(c *spreadConstraint, feasible []scheduler.Candidate) int {
	if !c.byHostname && len(s.seen) <= len(c.Size) {
		s.seen = make([]uint32, len(c.Size)+1)
	}
	s.round++
	domains := 0
	if c.byHostname && s.allowsMissingLabels {
		for _, candidate := range feasible {
			domains += candidate.Count
		}
		return domains
	}
	for _, candidate := range feasible {
		node := candidate.Node
		seenAt := c.Domain[node.Index] + 1
		switch {
		case !c.byHostname && s.seen[seenAt] == s.round, !s.canScore(node):
		case c.byHostname || c.isOnlyNodeInDomain(node):
			domains += candidate.Count
		default:
			s.seen[seenAt] = s.round
			domains++
		}
	}
	return domains
}

// Score grows with the number of matching pods in the node's domains, so lower is better until Normalize
// reverses the order. Adding maxSkew makes the differences between domains matter less for a lenient constraint.
func (s *spreadScorer) Score(node *scheduler.Node) int64 {
	if !s.canScore(node) {
		return unscored
	}
	var score float64
	for i := range s.constraints {
		if c := &s.constraints[i]; c.hasLabel(node) {
			score += float64(c.matchingPods(node))*s.weights[i].perPod + float64(c.maxSkew-1)
		}
	}
	return roundNonNegative(score)
}

// roundNonNegative is math.Round for a number that is not negative, and is several times as fast.
func roundNonNegative(value float64) int64 {
	whole := int64(value)
	if value-float64(whole) >= 0.5 {
		whole++
	}
	return whole
}

func (*spreadScorer) Normalize(scores []int64) {
	lowest := int64(math.MaxInt64)
	highest := int64(0)
	for _, score := range scores {
		if score != unscored {
			lowest = min(lowest, score)
			highest = max(highest, score)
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
