package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	// containerStartTime is how long a container is assumed to need before its probes begin.
	containerStartTime = 2 * time.Second
	// maxTimeToReady is the longest time to ready that is believed. A pod that seems to have taken longer has
	// more likely lost its readiness at some point, and regained it.
	maxTimeToReady = 30 * time.Minute
	// readinessGracePeriod is how overdue a pod in the snapshot may be, before it is assumed never to become ready.
	readinessGracePeriod = 2 * time.Minute
)

// revisionKey identifies the pods of one revision of one owner, which are expected to behave alike.
type revisionKey struct {
	owner types.UID
	// revision is the controller-revision-hash label. The pods of a ReplicaSet have none, and need none.
	revision string
}

func revisionKeyOf(pod *corev1.Pod) revisionKey {
	if owner := cluster.ControllerOf(pod); owner != nil {
		return revisionKey{owner.UID, pod.Labels[appsv1.ControllerRevisionHashLabelKey]}
	}
	return revisionKey{owner: pod.UID}
}

// podBehavior predicts from the snapshot whether each pod will become ready, and when. It passes the predictions
// to the stand-in kubelet in the annotations that simulated nodes read. It is part of the baseline, and so is
// never changed after learnPodBehavior returns.
type podBehavior struct {
	start *snapshot.Snapshot
	// newestPod is when the last of its pods was created.
	newestPod time.Time
	// starting has an annotated copy of each pod in the snapshot that is not ready yet but is expected to be.
	starting map[types.UID]*corev1.Pod
	// failures has the sim.muster.dev/outcome of each revision that has broken pods and no ready pod.
	failures map[revisionKey]string
}

// learnPodBehavior examines the snapshot's pods. It records each workload's time to ready in the index.
func learnPodBehavior(start *snapshot.Snapshot, workloads *workloadIndex) *podBehavior {
	var ready, unready []*corev1.Pod
	var newestPod time.Time
	hasReadyPod := map[revisionKey]bool{}
	for _, object := range start.Of(cluster.KindPod) {
		pod := object.(*corev1.Pod)
		newestPod = effect.Latest(newestPod, pod.CreationTimestamp.Time)
		switch {
		case cluster.ReadySince(pod) != nil:
			ready = append(ready, pod)
			hasReadyPod[revisionKeyOf(pod)] = true
		case isActive(pod):
			unready = append(unready, pod)
		}
	}
	learnTimesToReady(ready, workloads)

	b := &podBehavior{
		start: start, newestPod: newestPod, starting: map[types.UID]*corev1.Pod{}, failures: map[revisionKey]string{},
	}
	var compactor cluster.Compactor
	waitsForVolume := podsWaitingForVolumes(start, unready)
	for _, pod := range unready {
		delay, _ := estimateTimeToReady(pod, workloads)
		failure := diagnose(compactor.Pod(pod), delay, start.Taken)
		node, _ := start.Get(cluster.NodeRef(pod.Spec.NodeName)).(*corev1.Node)
		switch {
		case node != nil && cluster.NodeReadiness(node) != corev1.ConditionTrue:
			// The node is at fault, so the pod says nothing about its revision.
		case failure == "", waitsForVolume[pod.UID]:
			annotated := pod.DeepCopy()
			if waitsForVolume[pod.UID] {
				annotated.Status.StartTime = nil // Its time to ready counts from when it gets the volume.
			}
			b.annotate(annotated, workloads)
			b.starting[pod.UID] = annotated
		case !hasReadyPod[revisionKeyOf(pod)]:
			b.failures[revisionKeyOf(pod)] = failure
		}
	}
	return b
}

// isActive is cluster.Pod.Active for a whole pod.
func isActive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !cluster.IsFinal(pod.Status.Phase)
}

// learnTimesToReady sets the medianTimeToReady of each workload from its ready pods.
func learnTimesToReady(ready []*corev1.Pod, workloads *workloadIndex) {
	hasRestarted := func(container corev1.ContainerStatus) bool { return container.RestartCount > 0 }
	times := map[*workloadStats][]time.Duration{}
	for _, pod := range ready {
		stats := workloads.of(pod)
		// After a restart, the Ready condition does not say when the pod first became ready.
		if stats == nil || pod.Status.StartTime == nil || slices.ContainsFunc(pod.Status.ContainerStatuses, hasRestarted) {
			continue
		}
		took := cluster.ReadySince(pod).Sub(pod.Status.StartTime.Time)
		if took >= 0 && took <= maxTimeToReady {
			times[stats] = append(times[stats], took)
		}
	}
	for stats, durations := range times {
		slices.Sort(durations)
		// Timestamps are in whole seconds, so a quick pod can appear to have taken no time.
		stats.medianTimeToReady = max(durations[len(durations)/2], time.Second)
	}
}

// diagnose returns the sim.muster.dev/outcome that an unready pod shows, or "" if it may just be starting.
func diagnose(pod *cluster.Pod, timeToReady time.Duration, now time.Time) string {
	switch {
	case pod.PullFailing:
		return "image-pull-error"
	case pod.CrashLoopRestarts > 0:
		return "crash-loop"
	case pod.Started != 0 && now.Sub(pod.Started.Time()) > timeToReady+readinessGracePeriod:
		return "never-ready"
	}
	return ""
}

// estimateTimeToReady returns how long a pod will take from starting to being ready, and the estimate's source.
func estimateTimeToReady(pod *corev1.Pod, workloads *workloadIndex) (time.Duration, Basis) {
	if delay, err := time.ParseDuration(pod.Annotations[cluster.ReadyAfterAnnotation]); err == nil {
		return delay, FromAnnotation
	}
	if stats := workloads.of(pod); stats != nil && stats.medianTimeToReady > 0 {
		return stats.medianTimeToReady, FromPods
	}
	if delay := probeDelay(pod); delay > 0 {
		return containerStartTime + delay, FromProbes
	}
	return containerStartTime, Assumed
}

// probeDelay returns how long the slowest container's startupProbe and readinessProbe take to succeed.
func probeDelay(pod *corev1.Pod) time.Duration {
	var slowest int32
	for _, container := range pod.Spec.Containers {
		var delay int32
		for _, probe := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe} {
			if probe != nil {
				delay += probe.InitialDelaySeconds + probe.PeriodSeconds*probe.SuccessThreshold
			}
		}
		slowest = max(slowest, delay)
	}
	return time.Duration(slowest) * time.Second
}

// annotate adds the predictions to a pod, unless it has those annotations already. It also records the estimate
// in the stats of the pod's workload, for the report.
func (b *podBehavior) annotate(pod *corev1.Pod, workloads *workloadIndex) {
	delay, basis := estimateTimeToReady(pod, workloads)
	failure := b.failures[revisionKeyOf(pod)]
	if basis == FromAnnotation && workloads.keepsRunning(pod) {
		// On a simulated node, the annotation says when a Job's pod finishes, and the pod is not ready before that.
		failure = cmp.Or(failure, "never-ready")
	} else if stats := workloads.of(pod); stats != nil {
		stats.timeToReady = &TimeToReady{seconds(delay), basis}
	}
	readyAfter := cmp.Or(pod.Annotations[cluster.ReadyAfterAnnotation], delay.String())
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, cluster.ReadyAfterAnnotation, readyAfter)
	if outcome := cmp.Or(pod.Annotations[cluster.OutcomeAnnotation], failure); outcome != "" {
		pod.Annotations[cluster.OutcomeAnnotation] = outcome
	}
}

// keepsStatus reports whether the stand-in kubelet leaves a pod as it is until it is deleted. That applies to
// every pod in the snapshot except those that are starting.
func (b *podBehavior) keepsStatus(pod *cluster.Pod) bool {
	return b.isInSnapshot(pod) && b.starting[pod.UID] == nil
}

// isInSnapshot can tell from the age of nearly every pod, which is quicker than to look it up.
func (b *podBehavior) isInSnapshot(pod *cluster.Pod) bool {
	switch created := pod.Created.Time(); {
	case created.Before(b.start.Taken):
		return true
	case created.After(b.newestPod):
		return false
	}
	original := b.start.Get(pod.Ref())
	return original != nil && original.GetUID() == pod.UID
}
