package parity

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// stockDecision is what stock makes of one pod, with every node considered.
type stockDecision struct {
	rejections map[string]*fwk.Status
	// scores are weighted, and by plugin and then node.
	scores map[string]map[string]int64
	totals map[string]int64

	// nominatedNode is the node on which victims would make room.
	nominatedNode string
	victims       []string
}

func (s *stockScheduler) decide(pod *corev1.Pod) stockDecision {
	// A kept snapshot has each image's spread as of when its node last changed.
	*s.snapshot = *cache.NewEmptySnapshot()
	s.must(s.Cache.UpdateSnapshot(s.log, s.snapshot))
	nodes, err := s.snapshot.NodeInfos().List()
	s.must(err)

	decision := stockDecision{
		rejections: map[string]*fwk.Status{},
		scores:     map[string]map[string]int64{},
		totals:     map[string]int64{},
	}
	state := framework.NewCycleState()
	preFilterResult, preFilterStatus, _ := s.profile.RunPreFilterPlugins(s.ctx, state, pod)
	var feasible, resolvable []fwk.NodeInfo
	for _, node := range nodes {
		status := preFilterStatus
		if status.IsSuccess() {
			if preFilterResult.AllNodes() || preFilterResult.NodeNames.Has(node.Node().Name) {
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
			resolvable = append(resolvable, node)
		case fwk.UnschedulableAndUnresolvable:
		default:
			s.must(status.AsError())
		}
		decision.rejections[node.Node().Name] = status
	}
	if len(feasible) > 0 {
		s.score(&decision, state, pod, feasible)
	} else if eligible, _ := s.preemption.PodEligibleToPreemptOthers(s.ctx, pod, nil); eligible && len(resolvable) > 0 {
		s.preempt(&decision, state, pod, resolvable)
	}
	return decision
}

func (s *stockScheduler) score(decision *stockDecision, state fwk.CycleState, pod *corev1.Pod, feasible []fwk.NodeInfo) {
	s.must(s.profile.RunPreScorePlugins(s.ctx, state, pod, feasible).AsError())
	nodes, status := s.profile.RunScorePlugins(s.ctx, state, pod, feasible)
	s.must(status.AsError())
	for _, node := range nodes {
		decision.totals[node.Name] = node.TotalScore
		for _, score := range node.Scores {
			if decision.scores[score.Name] == nil {
				decision.scores[score.Name] = map[string]int64{}
			}
			decision.scores[score.Name][node.Name] = score.Score
		}
	}
}

func (s *stockScheduler) preempt(decision *stockDecision, state fwk.CycleState, pod *corev1.Pod, resolvable []fwk.NodeInfo) {
	budgets, err := s.informers.Policy().V1().PodDisruptionBudgets().Lister().List(labels.Everything())
	s.must(err)
	// Its error is about single nodes, which stock too passes over.
	candidates, _, _ := s.preemption.Evaluator.DryRunPreemption(s.ctx, state, pod, resolvable, budgets, 0, int32(len(resolvable)))
	if best := s.preemption.Evaluator.SelectCandidate(s.ctx, candidates); best != nil {
		decision.nominatedNode = best.Name()
		for _, victim := range best.Victims().Pods {
			decision.victims = append(decision.victims, victim.Name)
		}
		slices.Sort(decision.victims)
	}
}
