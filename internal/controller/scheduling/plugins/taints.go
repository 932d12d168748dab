package plugins

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// TaintToleration keeps a pod off nodes with a NoSchedule or NoExecute taint that it does not tolerate. It
// scores nodes lower for each PreferNoSchedule taint that the pod does not tolerate.
type TaintToleration struct {
	dependsOnNode
	readsNodeSelection
}

var untoleratedTaint = unresolvable("node(s) had untolerated taint(s)")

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

// tolerations is both the filter and the scorer.
type tolerations struct{ list []corev1.Toleration }

func (t *tolerations) Filter(node *scheduler.Node) *scheduler.Rejection {
	if len(node.Taints) > 0 && cluster.HasUntoleratedTaint(node.Taints, t.list) {
		return untoleratedTaint
	}
	return nil
}

// Cause implements scheduling.CauseReporter.
func (t *tolerations) Cause(node *scheduler.Node) scheduling.Cause {
	return TaintCause(node.Taints, t.list)
}

// TaintCause returns the taints that keep a pod with these tolerations off a node.
func TaintCause(taints []corev1.Taint, tolerations []corev1.Toleration) scheduling.UntoleratedTaints {
	var cause scheduling.UntoleratedTaints
	for i := range taints {
		if cluster.HasUntoleratedTaint(taints[i:i+1], tolerations) {
			cause.Taints = append(cause.Taints, taints[i])
		}
	}
	return cause
}

// Score counts the untolerated PreferNoSchedule taints. Normalize reverses the order, so that fewer is better.
func (t *tolerations) Score(node *scheduler.Node) int64 {
	if len(node.Taints) == 0 {
		return 0
	}
	return int64(cluster.CountUntolerated(node.Taints, t.list, corev1.TaintEffectPreferNoSchedule))
}

func (*tolerations) Normalize(scores []int64) {
	scaleToHighest(scores)
	for i, score := range scores {
		scores[i] = scheduler.MaxScore - score
	}
}
