package plugins

import (
	"slices"

	"github.com/muster-k8s/muster/scheduler"
)

// PreScore implements scheduler.ScorePlugin.
func (p *PodAffinity) PreScore(pod *scheduler.Shape, nodes scheduler.Cluster) scheduler.Scorer {
	preferred := p.compile(pod.Pod).preferred
	if len(preferred) == 0 && (p.args.IgnoreOthersPreferences || len(p.weighingLabels) == 0) {
		return nil
	}
	return &podAffinityScorer{p, pod, preferred, newLabelTallies(nodes, preferred, p.weighingLabels)}
}

type podAffinityScorer struct {
	plugin    *PodAffinity
	pod       *scheduler.Shape
	preferred []podTerm
	pull      labelTallies
}

func (s *podAffinityScorer) Track(node *scheduler.Node) {
	for i := range node.Pods {
		resident := node.Pods[i].Shape
		s.plugin.addMatches(s.pull, s.preferred, resident)
		if theirs := s.plugin.termsOf(resident); theirs != nil {
			s.plugin.addMatches(s.pull, theirs.towardsOthers, s.pod)
		}
	}
	s.pull.commit(node)
}

func (s *podAffinityScorer) Class(node *scheduler.Node) uint64 { return s.pull.class(0, node) }
func (s *podAffinityScorer) Score(node *scheduler.Node) int64  { return s.pull.around(node) }

func (*podAffinityScorer) Normalize(scores []int64) {
	lowest, highest := slices.Min(scores), slices.Max(scores)
	for i, score := range scores {
		scores[i] = 0
		if highest > lowest {
			scores[i] = int64(scheduler.MaxScore * (float64(score-lowest) / float64(highest-lowest)))
		}
	}
}
