package parity

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// verdict is what stock makes of one pod, with every node considered.
type verdict struct {
	rejections map[string]*fwk.Status
	// scores are weighted, and by plugin and then node.
	scores map[string]map[string]int64
	totals map[string]int64

	// preemptsOn is the node on which victims would make room.
	preemptsOn string
	victims    []string
}

func (s *stock) judge(pod *corev1.Pod) verdict {
	// A kept snapshot has each image's spread as of when its node last changed.
	*s.snapshot = *cache.NewEmptySnapshot()
	s.must(s.Cache.UpdateSnapshot(s.log, s.snapshot))
	nodes, err := s.snapshot.NodeInfos().List()
	s.must(err)

	v := verdict{rejections: map[string]*fwk.Status{}, scores: map[string]map[string]int64{}, totals: map[string]int64{}}
	state := framework.NewCycleState()
	narrowed, refusal, _ := s.profile.RunPreFilterPlugins(s.ctx, state, pod)
	var feasible, crowded []fwk.NodeInfo
	for _, node := range nodes {
		status := refusal
		if status.IsSuccess() {
			if narrowed.AllNodes() || narrowed.NodeNames.Has(node.Node().Name) {
				status = s.profile.RunFilterPluginsWithNominatedPods(s.ctx, state, pod, node)
			} else {
				status = fwk.NewStatus(fwk.UnschedulableAndUnresolvable)
			}
		}
		switch status.Code() {
		case fwk.Success:
			feasible = append(feasible, node)
			continue
		case fwk.Unschedulable:
			crowded = append(crowded, node)
		case fwk.UnschedulableAndUnresolvable:
		default:
			s.must(status.AsError())
		}
		v.rejections[node.Node().Name] = status
	}
	if len(feasible) > 0 {
		s.score(&v, state, pod, feasible)
	} else if eligible, _ := s.preemption.PodEligibleToPreemptOthers(s.ctx, pod, nil); eligible && len(crowded) > 0 {
		s.preempt(&v, state, pod, crowded)
	}
	return v
}

func (s *stock) score(v *verdict, state fwk.CycleState, pod *corev1.Pod, feasible []fwk.NodeInfo) {
	s.must(s.profile.RunPreScorePlugins(s.ctx, state, pod, feasible).AsError())
	nodes, status := s.profile.RunScorePlugins(s.ctx, state, pod, feasible)
	s.must(status.AsError())
	for _, node := range nodes {
		v.totals[node.Name] = node.TotalScore
		for _, score := range node.Scores {
			if v.scores[score.Name] == nil {
				v.scores[score.Name] = map[string]int64{}
			}
			v.scores[score.Name][node.Name] = score.Score
		}
	}
}

func (s *stock) preempt(v *verdict, state fwk.CycleState, pod *corev1.Pod, crowded []fwk.NodeInfo) {
	budgets, err := s.informers.Policy().V1().PodDisruptionBudgets().Lister().List(labels.Everything())
	s.must(err)
	// Its error is about single nodes, which stock too passes over.
	candidates, _, _ := s.preemption.Evaluator.DryRunPreemption(s.ctx, state, pod, crowded, budgets, 0, int32(len(crowded)))
	if best := s.preemption.Evaluator.SelectCandidate(s.ctx, candidates); best != nil {
		v.preemptsOn = best.Name()
		for _, victim := range best.Victims().Pods {
			v.victims = append(v.victims, victim.Name)
		}
		slices.Sort(v.victims)
	}
}
