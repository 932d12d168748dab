package plugins

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// TaintToleration keeps pods off nodes whose taints they do not tolerate, and away
// from those that would prefer it.
type TaintToleration struct{ ofNode }

var tainted = final("node(s) had untolerated taint(s)")

// Name implements scheduler.Plugin.
func (TaintToleration) Name() string { return "TaintToleration" }

// PreFilter implements scheduler.FilterPlugin.
func (TaintToleration) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	return &tolerations{pod.Pod.Spec.Tolerations}, nil
}

// PreScore implements scheduler.ScorePlugin.
func (TaintToleration) PreScore(pod *scheduler.Shape, _ scheduler.Cluster) scheduler.Scorer {
	return &tolerations{pod.Pod.Spec.Tolerations}
}

type tolerations struct{ list []corev1.Toleration }

func (t *tolerations) Filter(node *scheduler.Node) *scheduler.Rejection {
	if len(node.Taints) > 0 && cluster.Repels(node.Taints, t.list) {
		return tainted
	}
	return nil
}

func (t *tolerations) Score(node *scheduler.Node) int64 {
	if len(node.Taints) == 0 {
		return 0
	}
	return int64(cluster.Untolerated(node.Taints, t.list, corev1.TaintEffectPreferNoSchedule))
}

func (*tolerations) Normalize(scores []int64) {
	scaleToHighest(scores)
	for i, score := range scores {
		scores[i] = scheduler.MaxScore - score
	}
}
