package transcript

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/cluster"
)

// timeline has a line for each instant after which a workload looked different.
type timeline struct {
	origin time.Time
	stale  bool
	last   map[string]string
	lines  []string
}

func (t *timeline) take() []string {
	lines := t.lines
	t.lines = nil
	return lines
}

func (t *timeline) note(store Store, now time.Time) {
	if !t.stale {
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
	t.last, t.stale = current, false
}

// Workload is an object that nothing controls, and the pods below it.
type Workload struct {
	Object   cluster.APIObject
	MinReady time.Duration
	Pods     []*corev1.Pod
}

// Workloads returns the workloads in a store.
func Workloads(store Store) []*Workload {
	var workloads []*Workload
	byUID := map[types.UID]*Workload{}
	for _, kind := range []cluster.Kind{
		cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindDaemonSet, cluster.KindReplicationController, cluster.KindReplicaSet, cluster.KindPod,
	} {
		for _, object := range store.List(kind) {
			pod, isPod := object.(*corev1.Pod)
			switch owner := cluster.ControllerOf(object); {
			case owner != nil && isPod && byUID[owner.UID] != nil:
				byUID[owner.UID].Pods = append(byUID[owner.UID].Pods, pod)
			case owner != nil && !isPod:
				byUID[object.GetUID()] = byUID[owner.UID]
			case !isPod:
				byUID[object.GetUID()] = &Workload{Object: object, MinReady: time.Duration(minReadySeconds(object)) * time.Second}
				workloads = append(workloads, byUID[object.GetUID()])
			}
		}
	}
	return workloads
}

func minReadySeconds(object cluster.APIObject) int32 {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return o.Spec.MinReadySeconds
	case *appsv1.StatefulSet:
		return o.Spec.MinReadySeconds
	case *appsv1.DaemonSet:
		return o.Spec.MinReadySeconds
	case *appsv1.ReplicaSet:
		return o.Spec.MinReadySeconds
	default:
		return object.(*corev1.ReplicationController).Spec.MinReadySeconds
	}
}

// Count is a number of pods. It is worked out here from the pods themselves, and so
// is a check on the controllers' own arithmetic.
type Count struct{ Active, Available, Terminating, Failed int }

// Count counts the workload's pods that have the image, or all for "".
func (w *Workload) Count(image string, now time.Time) Count {
	var count Count
	for _, pod := range w.Pods {
		switch {
		case image != "" && ImageOf(pod) != image, pod.Status.Phase == corev1.PodSucceeded:
		case pod.Status.Phase == corev1.PodFailed:
			count.Failed++
		case pod.DeletionTimestamp != nil:
			count.Terminating++
		default:
			count.Active++
			if ready := readyCondition(pod); ready != nil && !ready.LastTransitionTime.Add(w.MinReady).After(now) {
				count.Available++
			}
		}
	}
	return count
}

// readyCondition returns the pod's Ready condition, if it is true.
func readyCondition(pod *corev1.Pod) *corev1.PodCondition {
	for i, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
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
	return strings.TrimSpace(strings.Join(append(parts, w.verdict()), " "))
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
	return strings.TrimSpace(strings.Join(append(parts, w.verdict()), "  "))
}

func (w *Workload) verdict() string {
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
