package apiserver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const defaultTolerationSeconds = 300

// admitTaintNodesByCondition gives a new node the not-ready taint, which keeps pods off it until the node
// lifecycle controller has seen that it is Ready.
func admitTaintNodesByCondition(_ *Server, node *corev1.Node) error {
	notReady := corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
	if !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&notReady) }) {
		node.Spec.Taints = append(node.Spec.Taints, notReady)
	}
	return nil
}

// admitDefaultTolerationSeconds lets a pod stay for five minutes on a node that is not ready or is
// unreachable, unless the pod has its own toleration for that taint.
func admitDefaultTolerationSeconds(_ *Server, pod *corev1.Pod) error {
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if hasNoExecuteToleration(pod, key) {
			continue
		}
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
			Key:               key,
			Operator:          corev1.TolerationOpExists,
			Effect:            corev1.TaintEffectNoExecute,
			TolerationSeconds: new(int64(defaultTolerationSeconds)),
		})
	}
	return nil
}

func hasNoExecuteToleration(pod *corev1.Pod, key string) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(toleration corev1.Toleration) bool {
		matchesKey := toleration.Key == key || toleration.Key == ""
		matchesEffect := toleration.Effect == corev1.TaintEffectNoExecute || toleration.Effect == ""
		return matchesKey && matchesEffect
	})
}
