package simnode

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// writeStatus returns the write that reports a pod's status. Someone else may have given the pod a terminal phase
// since the view saw it, or may do so before a lost write is sent again. The scheduler then gives the pod's place to
// another pod, so the write must fail instead of making the pod run again. Only the resourceVersion can guard a patch
// that merges conditions.
func writeStatus(pod *cluster.Pod, status corev1.PodStatus) effect.Write {
	return effect.SetPodStatus(pod, status).IfUnchanged()
}

// podStatus expands a state into the status that a kubelet would write. It allocates the pod's IP address if necessary.
func (c *Controller) podStatus(pod *cluster.Pod, node *corev1.Node, state podState, start, now time.Time) corev1.PodStatus {
	spec := pod.Spec()
	hostIP := internalIP(node)
	podIP := hostIP
	if !spec.HostNetwork {
		podIP = c.addresses.forPod(pod.UID, node)
	}
	// A Pending pod is stuck on its init containers, if it has any.
	initialized := state.phase != corev1.PodPending || len(spec.InitContainers) == 0
	status := corev1.PodStatus{
		Phase:              state.phase,
		ObservedGeneration: pod.Generation,
		StartTime:          new(metav1.NewTime(start)),
		HostIP:             hostIP,
		HostIPs:            []corev1.HostIP{{IP: hostIP}},
		PodIP:              podIP,
		PodIPs:             []corev1.PodIP{{IP: podIP}},
		Conditions:         podConditions(pod, state, initialized, start, now),
	}
	if state.phase == corev1.PodFailed {
		status.Message = state.message
	}

	for i := range spec.InitContainers {
		container := &spec.InitContainers[i]
		initStatus := containerStatus(pod, container, initContainerState(container, state), start, now)
		status.InitContainerStatuses = append(status.InitContainerStatuses, initStatus)
	}
	containerState := state
	if !initialized {
		containerState = podState{phase: corev1.PodPending, waitingReason: "PodInitializing"}
	}
	for i := range spec.Containers {
		regularStatus := containerStatus(pod, &spec.Containers[i], containerState, start, now)
		status.ContainerStatuses = append(status.ContainerStatuses, regularStatus)
	}
	return status
}

// unmountedStatus is the status of a pod that waits for a volume. Unlike a kubelet's, it has no startTime, from which
// the pod's behaviour is timed.
func unmountedStatus(pod *cluster.Pod, now time.Time) corev1.PodStatus {
	spec := pod.Spec()
	state := podState{phase: corev1.PodPending, waitingReason: "ContainerCreating"}
	if len(spec.InitContainers) > 0 {
		state.waitingReason = "PodInitializing"
	}
	status := corev1.PodStatus{Phase: state.phase, ObservedGeneration: pod.Generation, Conditions: []corev1.PodCondition{
		podCondition(corev1.PodReadyToStartContainers, false, "", now),
		podCondition(corev1.PodInitialized, len(spec.InitContainers) == 0, "ContainersNotInitialized", now),
		podCondition(corev1.PodReady, false, "ContainersNotReady", now),
		podCondition(corev1.ContainersReady, false, "ContainersNotReady", now),
	}}
	for i := range spec.InitContainers {
		initStatus := containerStatus(pod, &spec.InitContainers[i], state, now, now)
		status.InitContainerStatuses = append(status.InitContainerStatuses, initStatus)
	}
	for i := range spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, containerStatus(pod, &spec.Containers[i], state, now, now))
	}
	return status
}

// initContainerState returns the state of an init container in a pod with the given state. An ordinary init container
// completes at once. A sidecar container runs for as long as the pod does.
func initContainerState(container *corev1.Container, pod podState) podState {
	switch {
	case pod.phase == corev1.PodPending:
		return pod
	case !cluster.IsSidecar(container):
		return podState{phase: corev1.PodSucceeded, ready: true}
	case pod.phase == corev1.PodRunning:
		return podState{phase: corev1.PodRunning, ready: true}
	}
	return podState{phase: corev1.PodSucceeded}
}

func podConditions(pod *cluster.Pod, state podState, initialized bool, start, now time.Time) []corev1.PodCondition {
	notReadyReason := "ContainersNotReady"
	switch {
	case state.phase == corev1.PodSucceeded:
		notReadyReason = "PodCompleted"
	case state.phase == corev1.PodFailed:
		notReadyReason = "PodFailed"
	case state.ready:
		notReadyReason = "ReadinessGatesNotReady"
	}
	ready := state.ready && pod.ReadinessGatesPassed
	// minReadySeconds counts from the lastTransitionTime of Ready, so that time changes only when readiness does.
	readyChanged := now
	if ready == pod.Ready && pod.ReadyChanged != 0 {
		readyChanged = pod.ReadyChanged.Time()
	}
	hasSandbox := state.phase == corev1.PodPending || state.phase == corev1.PodRunning
	return []corev1.PodCondition{
		podCondition(corev1.PodReadyToStartContainers, hasSandbox, "", start),
		podCondition(corev1.PodInitialized, initialized, "ContainersNotInitialized", start),
		podCondition(corev1.PodReady, ready, notReadyReason, readyChanged),
		podCondition(corev1.ContainersReady, state.ready, notReadyReason, readyChanged),
		podCondition(corev1.PodScheduled, true, "", start),
	}
}

func podCondition(conditionType corev1.PodConditionType, isTrue bool, reasonIfFalse string, since time.Time) corev1.PodCondition {
	condition := corev1.PodCondition{Type: conditionType, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(since)}
	if !isTrue {
		condition.Status = corev1.ConditionFalse
		condition.Reason = reasonIfFalse
	}
	return condition
}

// containerStatus returns the status of one container. The phase of the state describes that container alone.
func containerStatus(pod *cluster.Pod, container *corev1.Container, state podState, start, now time.Time) corev1.ContainerStatus {
	status := corev1.ContainerStatus{
		Name:         container.Name,
		Image:        container.Image,
		Ready:        state.ready,
		RestartCount: state.restarts,
		Started:      new(state.phase == corev1.PodRunning && state.waitingReason == ""),
	}
	if state.phase != corev1.PodPending {
		status.ImageID = "simulated://" + container.Image
		status.ContainerID = "simulated://" + string(pod.UID) + "-" + container.Name
	}
	terminated := func(exitCode int32, reason string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode:   exitCode,
			Reason:     reason,
			StartedAt:  metav1.NewTime(start),
			FinishedAt: metav1.NewTime(now),
		}}
	}
	switch {
	case state.waitingReason != "":
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: state.waitingReason, Message: state.message}
	case state.phase == corev1.PodSucceeded:
		status.State = terminated(0, "Completed")
	case state.phase == corev1.PodFailed:
		status.State = terminated(1, "Error")
	default:
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(start)}
	}
	if state.restarts > 0 {
		status.LastTerminationState = terminated(1, "Error")
	}
	return status
}
