package transcript

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// timeline has a line for each instant after which a workload looked different.
type timeline struct {
	origin time.Time
	dirty  bool
	last   map[string]string
	lines  []string
}

func (t *timeline) take() []string {
	lines := t.lines
	t.lines = nil
	return lines
}

func (t *timeline) record(store Store, now time.Time) {
	if !t.dirty {
		return
	}
	current := map[string]string{}
	for _, w := range Workloads(store) {
		current[w.Object.GetName()] = w.describe(now)
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(current)), maps.Keys(t.last))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		state, exists := current[name]
		if !exists {
			state = "gone"
		}
		if state != t.last[name] {
			t.lines = append(t.lines, fmt.Sprintf("%4gs  %s  %s", now.Sub(t.origin).Seconds(), name, state))
		}
	}
	t.last, t.dirty = current, false
}

// describeOrdinals lists a StatefulSet's pods. One that is not available is in brackets.
func (w *Workload) describeOrdinals(now time.Time) string {
	var parts []string
	for _, pod := range w.Pods {
		part := strings.TrimPrefix(pod.Name, w.Object.GetName()+"-") + ":" + ImageOf(pod)
		switch count := (&Workload{MinReady: w.MinReady, Pods: []*corev1.Pod{pod}}).Count("", now); {
		case count.Terminating > 0:
			part = "(" + part + " terminating)"
		case count.Available == 0:
			part = "(" + part + ")"
		}
		parts = append(parts, part)
	}
	return strings.TrimSpace(strings.Join(append(parts, w.rolloutState()), " "))
}

// describe gives available and active pods for each image.
func (w *Workload) describe(now time.Time) string {
	if _, ok := w.Object.(*appsv1.StatefulSet); ok && len(w.Pods) > 0 {
		return w.describeOrdinals(now)
	}
	var images, parts []string
	for _, pod := range w.Pods {
		images = append(images, ImageOf(pod))
	}
	slices.Sort(images)
	for _, image := range slices.Compact(images) {
		count := w.Count(image, now)
		part := fmt.Sprintf("%s %d/%d", image, count.Available, count.Active)
		if count.Terminating > 0 {
			part += fmt.Sprintf(" +%d terminating", count.Terminating)
		}
		if count.Failed > 0 {
			part += fmt.Sprintf(" +%d failed", count.Failed)
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 {
		parts = []string{"no pods"}
	}
	return strings.TrimSpace(strings.Join(append(parts, w.rolloutState()), "  "))
}

func (w *Workload) rolloutState() string {
	if w.Object.GetDeletionTimestamp() != nil {
		return "deleting"
	}
	if reason := RolloutReason(w.Object); reason != "" {
		return reason
	}
	d, ok := w.Object.(*appsv1.Deployment)
	if !ok {
		return ""
	}
	verdicts := map[string]string{"NewReplicaSetAvailable": "complete", "ProgressDeadlineExceeded": "timed out", "DeploymentPaused": "paused"}
	for _, condition := range d.Status.Conditions {
		if verdict := verdicts[condition.Reason]; verdict != "" && (verdict != "complete" || d.Status.AvailableReplicas == *d.Spec.Replicas) {
			return verdict
		}
	}
	return ""
}
