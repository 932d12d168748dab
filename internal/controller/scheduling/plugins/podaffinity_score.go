package plugins

import (
	"slices"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// PreScore implements scheduler.ScorePlugin.
func (p *InterPodAffinity) PreScore(pod *scheduler.Shape, nodes scheduler.Cluster) scheduler.Scorer {
	preferred := p.compile(pod.Pod).preferred
	if len(preferred) == 0 && (p.args.IgnorePreferredTermsOfExistingPods || len(p.scoringKeys) == 0) {
		return nil
	}
	weights := newTopologyCounts(nodes, preferred, p.scoringKeys)
	return &podAffinityScorer{plugin: p, pod: pod, preferred: preferred, weights: weights}
}

// podAffinityScorer sums, over a node's topology domains, the weights of the pod's preferred terms that match
// existing pods, and of the existing pods' terms that match the pod. The sum may be negative.
type podAffinityScorer struct {
	plugin    *InterPodAffinity
	pod       *scheduler.Shape
	preferred []affinityTerm
	weights   topologyCounts
}

func (s *podAffinityScorer) Track(node *scheduler.Node) {
	for i := range node.Pods {
		resident := node.Pods[i].Shape
		s.plugin.addMatches(s.weights, s.preferred, resident)
		if existing := s.plugin.termsOf(resident); existing != nil {
			s.plugin.addMatches(s.weights, existing.scoredForOthers, s.pod)
		}
	}
	s.weights.commit(node)
}

// IsSelective implements scheduling.SelectiveTracker.
func (*podAffinityScorer) IsSelective() bool { return true }

// VisitCounted implements scheduling.SelectiveTracker.
func (s *podAffinityScorer) VisitCounted(residents *scheduling.Residents, visit func(*scheduler.Shape)) {
	s.plugin.visitMatchedBy(s.preferred, residents, visit)
	s.plugin.visitMatching(s.pod, false, visit)
}

func (s *podAffinityScorer) Class(node *scheduler.Node) uint64 { return s.weights.mixClass(0, node) }
func (s *podAffinityScorer) Score(node *scheduler.Node) int64  { return s.weights.inDomainOf(node) }

// Normalize maps the lowest score to zero and the highest to MaxScore. If all are equal, they become zero.
func (*podAffinityScorer) Normalize(scores []int64) {
	lowest, highest := slices.Min(scores), slices.Max(scores)
	for i, score := range scores {
		scores[i] = 0
		if highest > lowest {
			scores[i] = int64(scheduler.MaxScore * (float64(score-lowest) / float64(highest-lowest)))
		}
	}
}
