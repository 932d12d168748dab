package manager

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAPodIsUnattendedUntilASchedulerReportsOnIt(t *testing.T) {
	verdict := func(reason string) []corev1.PodCondition {
		return []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: reason, LastTransitionTime: metav1.Unix(1, 0)}}
	}
	for _, test := range []struct {
		name       string
		gates      []corev1.PodSchedulingGate
		conditions []corev1.PodCondition
		want       bool
	}{
		{"a new pod", nil, nil, true},
		{"a second scheduler's verdict, however old", nil, verdict(corev1.PodReasonUnschedulable), false},
		{"a gated pod", []corev1.PodSchedulingGate{{Name: "quota"}}, verdict(corev1.PodReasonSchedulingGated), false},
		{"a pod whose gates are lifted", nil, verdict(corev1.PodReasonSchedulingGated), true},
	} {
		pod := &corev1.Pod{
			Spec:   corev1.PodSpec{SchedulingGates: test.gates},
			Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: test.conditions},
		}
		if got := isUnattended(pod); got != test.want {
			t.Errorf("%s: got %t, want %t", test.name, got, test.want)
		}
	}
}
