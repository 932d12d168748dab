package simnode

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

func podCondition(kind corev1.PodConditionType, holds bool, otherwise string, since time.Time) corev1.PodCondition {
	if holds {
		return corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(since)}
	}
	return corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: otherwise, LastTransitionTime: metav1.NewTime(since)}
}

func (c *Controller) podStatus(pod *cluster.Pod, node *corev1.Node, s podState, start, now time.Time) corev1.PodStatus {
	hostIP := nodeAddress(node)
	podIP := hostIP
	if !pod.Spec().HostNetwork {
		podIP = c.addresses.forPod(pod.UID, node)
	}
	status := corev1.PodStatus{
		Phase: s.phase, ObservedGeneration: pod.Generation, StartTime: new(metav1.NewTime(start)),
		HostIP: hostIP, HostIPs: []corev1.HostIP{{IP: hostIP}}, PodIP: podIP, PodIPs: []corev1.PodIP{{IP: podIP}},
	}
	if s.phase == corev1.PodFailed {
		status.Message = s.message
	}
	for i := range pod.Spec().InitContainers {
		container, own := &pod.Spec().InitContainers[i], podState{phase: corev1.PodSucceeded, ready: true}
		switch {
		case s.phase == corev1.PodPending:
			own = s
		case cluster.IsSidecar(container) && s.phase == corev1.PodRunning:
			own.phase = corev1.PodRunning
		case cluster.IsSidecar(container):
			own.ready = false
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, containerStatus(pod, container, own, start, now))
	}
	initialized := s.phase != corev1.PodPending || len(pod.Spec().InitContainers) == 0
	for i := range pod.Spec().Containers {
		own := s
		if !initialized {
			own = podState{phase: corev1.PodPending, waitingReason: "PodInitializing"}
		}
		status.ContainerStatuses = append(status.ContainerStatuses, containerStatus(pod, &pod.Spec().Containers[i], own, start, now))
	}
	status.Conditions = podConditions(pod, s, initialized, start, now)
	return status
}

func podConditions(pod *cluster.Pod, s podState, initialized bool, start, now time.Time) []corev1.PodCondition {
	notReady := "ContainersNotReady"
	switch {
	case s.phase == corev1.PodSucceeded:
		notReady = "PodCompleted"
	case s.phase == corev1.PodFailed:
		notReady = "PodFailed"
	case s.ready:
		notReady = "ReadinessGatesNotReady"
	}
	ready, since := s.ready && pod.ReadinessGatesPassed, now
	if ready == pod.Ready && pod.ReadyChanged != 0 {
		since = pod.ReadyChanged.Time()
	}
	return []corev1.PodCondition{
		podCondition(corev1.PodReadyToStartContainers, s.phase == corev1.PodPending || s.phase == corev1.PodRunning, "", start),
		podCondition(corev1.PodInitialized, initialized, "ContainersNotInitialized", start),
		podCondition(corev1.PodReady, ready, notReady, since),
		podCondition(corev1.ContainersReady, s.ready, notReady, since),
		podCondition(corev1.PodScheduled, true, "", start),
	}
}

func containerStatus(pod *cluster.Pod, container *corev1.Container, s podState, start, now time.Time) corev1.ContainerStatus {
	status := corev1.ContainerStatus{
		Name: container.Name, Image: container.Image, Ready: s.ready, RestartCount: s.restarts,
		Started: new(s.phase == corev1.PodRunning && s.waitingReason == ""),
	}
	if s.phase != corev1.PodPending {
		status.ImageID, status.ContainerID = "simulated://"+container.Image, "simulated://"+string(pod.UID)+"-"+container.Name
	}
	exit := func(code int32, reason string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: code, Reason: reason, StartedAt: metav1.NewTime(start), FinishedAt: metav1.NewTime(now),
		}}
	}
	switch {
	case s.waitingReason != "":
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: s.waitingReason, Message: s.message}
	case s.phase == corev1.PodSucceeded:
		status.State = exit(0, "Completed")
	case s.phase == corev1.PodFailed:
		status.State = exit(1, "Error")
	default:
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(start)}
	}
	if s.restarts > 0 {
		status.LastTerminationState = exit(1, "Error")
	}
	return status
}
