package plugins

import (
	"slices"

	"github.com/muster-k8s/muster/scheduler"
)

// PreScore implements scheduler.ScorePlugin.
func (p *InterPodAffinity) PreScore(pod *scheduler.Shape, nodes scheduler.Cluster) scheduler.Scorer {
	preferred := p.compile(pod.Pod).preferred
	if len(preferred) == 0 && (p.args.IgnorePreferredTermsOfExistingPods || len(p.scoringKeys) == 0) {
		return nil
	}
	return &podAffinityScorer{p, pod, preferred, newTopologyCounts(nodes, preferred, p.scoringKeys)}
}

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
		if theirs := s.plugin.termsOf(resident); theirs != nil {
			s.plugin.addMatches(s.weights, theirs.scoredForOthers, s.pod)
		}
	}
	s.weights.commit(node)
}

func (s *podAffinityScorer) Class(node *scheduler.Node) uint64 { return s.weights.class(0, node) }
func (s *podAffinityScorer) Score(node *scheduler.Node) int64  { return s.weights.inDomainOf(node) }

func (*podAffinityScorer) Normalize(scores []int64) {
	lowest, highest := slices.Min(scores), slices.Max(scores)
	for i, score := range scores {
		scores[i] = 0
		if highest > lowest {
			scores[i] = int64(scheduler.MaxScore * (float64(score-lowest) / float64(highest-lowest)))
		}
	}
}
