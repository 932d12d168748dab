package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
)

// NodeCondition returns the node's condition of that type, or nil.
func NodeCondition(node *corev1.Node, kind corev1.NodeConditionType) *corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == kind {
			return &node.Status.Conditions[i]
		}
	}
	return nil
}

// NodeReadiness is the status of the node's Ready condition, or "" if it has none.
func NodeReadiness(node *corev1.Node) corev1.ConditionStatus {
	if ready := NodeCondition(node, corev1.NodeReady); ready != nil {
		return ready.Status
	}
	return ""
}

// TolerationFor returns the first toleration that covers the taint, or nil.
func TolerationFor(tolerations []corev1.Toleration, taint *corev1.Taint) *corev1.Toleration {
	for i := range tolerations {
		// The logger is used only by the Lt and Gt operators, whose feature gate is off in stock 1.37.
		if t := &tolerations[i]; (t.Effect == "" || t.Effect == taint.Effect) && t.ToleratesTaint(klog.Logger{}, taint, false) {
			return &tolerations[i]
		}
	}
	return nil
}

// CountUntolerated counts the taints with the given effect that no toleration covers.
func CountUntolerated(taints []corev1.Taint, tolerations []corev1.Toleration, effect corev1.TaintEffect) int {
	count := 0
	for i := range taints {
		if taints[i].Effect == effect && TolerationFor(tolerations, &taints[i]) == nil {
			count++
		}
	}
	return count
}

// HasUntoleratedTaint reports whether a NoSchedule or NoExecute taint keeps a new pod with these tolerations off a node.
func HasUntoleratedTaint(taints []corev1.Taint, tolerations []corev1.Toleration) bool {
	for i := range taints {
		if taints[i].Effect != corev1.TaintEffectPreferNoSchedule && TolerationFor(tolerations, &taints[i]) == nil {
			return true
		}
	}
	return false
}

// SameTaints compares two lists of taints in order, ignoring timeAdded.
func SameTaints(a, b []corev1.Taint) bool {
	return slices.EqualFunc(a, b, func(x, y corev1.Taint) bool { return x.MatchTaint(&y) && x.Value == y.Value })
}
