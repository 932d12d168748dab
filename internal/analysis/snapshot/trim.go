package snapshot

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// Slimmer cuts pods down to what a plan reads, and lets those that are alike share it.
// No command, argument or environment variable is among that.
type Slimmer struct {
	compactor cluster.Compactor
	// shapes keeps the compactor from forgetting them.
	shapes map[*scheduler.Shape]bool
}

// NewSlimmer returns a Slimmer.
func NewSlimmer() *Slimmer { return &Slimmer{shapes: map[*scheduler.Shape]bool{}} }

var keptPodAnnotations = []string{corev1.PodDeletionCost, cluster.ReadyAfterAnnotation, cluster.StopAfterAnnotation, cluster.OutcomeAnnotation}

// Slim returns a new pod, which must not be changed.
func (s *Slimmer) Slim(pod *corev1.Pod) *corev1.Pod {
	record := s.compactor.Pod(pod)
	s.shapes[record.Shape] = true
	shape := record.Shape.Pod
	slim := &corev1.Pod{ObjectMeta: shape.ObjectMeta, Spec: shape.Spec, Status: shape.Status}
	slim.Name, slim.UID, slim.ResourceVersion = pod.Name, pod.UID, pod.ResourceVersion
	if pod.DeletionTimestamp != nil && !slices.Equal(pod.Finalizers, []string{batchv1.JobTrackingFinalizer}) {
		slim.Finalizers = pod.Finalizers // those of other pods are taken to be lifted in time
	}
	slim.CreationTimestamp, slim.DeletionTimestamp, slim.DeletionGracePeriodSeconds = pod.CreationTimestamp, pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds
	for _, key := range keptPodAnnotations {
		if value, found := pod.Annotations[key]; found {
			metav1.SetMetaDataAnnotation(&slim.ObjectMeta, key, value)
		}
	}

	spec := &slim.Spec
	spec.NodeName, spec.PriorityClassName, spec.ActiveDeadlineSeconds = pod.Spec.NodeName, pod.Spec.PriorityClassName, pod.Spec.ActiveDeadlineSeconds
	spec.TerminationGracePeriodSeconds = pod.Spec.TerminationGracePeriodSeconds
	if record.PinnedTo != "" {
		spec.Affinity = pod.Spec.Affinity
	}
	if isEphemeral := func(v corev1.Volume) bool { return v.Ephemeral != nil }; slices.ContainsFunc(spec.Volumes, isEphemeral) {
		spec.Volumes = slices.DeleteFunc(slices.Clone(spec.Volumes), isEphemeral)
		spec.Volumes = append(spec.Volumes, slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool { return !isEphemeral(v) })...)
	}
	copyPodStatus(&slim.Status, &pod.Status)
	if record.Started != 0 && (!record.Ready || record.Restarts > 0) {
		keepSymptoms(slim, pod)
	}
	return slim
}

func copyPodStatus(slim, status *corev1.PodStatus) {
	slim.Phase, slim.StartTime, slim.NominatedNodeName, slim.Reason, slim.Message = status.Phase, status.StartTime, status.NominatedNodeName, status.Reason, status.Message
	conditions := slices.Clone(slim.Conditions)
	for _, c := range status.Conditions {
		if c.Type == corev1.PodScheduled || c.Type == corev1.PodReady || c.Type == corev1.DisruptionTarget {
			conditions = append(conditions, c)
		}
	}
	slim.Conditions = slices.Clone(conditions) // with no room to spare
}

// keepSymptoms keeps what tells why a pod is unwell.
func keepSymptoms(slim, pod *corev1.Pod) {
	statuses := func(all []corev1.ContainerStatus) []corev1.ContainerStatus {
		all = slices.Clone(all)
		for i := range all {
			for _, state := range []*corev1.ContainerState{&all[i].State, &all[i].LastTerminationState} {
				if waiting := state.Waiting; waiting != nil && !cluster.IsPullError(waiting.Reason) && waiting.Reason != "CreateContainerConfigError" {
					state.Waiting = &corev1.ContainerStateWaiting{Reason: waiting.Reason} // the runtime may quote the command
				}
				if ended := state.Terminated; ended != nil {
					state.Terminated = &corev1.ContainerStateTerminated{ExitCode: ended.ExitCode, Reason: ended.Reason} // its message is the program's own output
				}
			}
		}
		return all
	}
	slim.Status.ContainerStatuses, slim.Status.InitContainerStatuses = statuses(pod.Status.ContainerStatuses), statuses(pod.Status.InitContainerStatuses)
}
