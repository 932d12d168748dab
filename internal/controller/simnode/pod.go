package simnode

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// steadyCrashLoopRestarts is the number of restarts after which a crash loop counts as a steady state. Later
// restarts are periodic requeues, which a simulation does not wait for.
const steadyCrashLoopRestarts = 3

func (c *Controller) reconcilePod(d *effect.Decision, pod *cluster.Pod, node *corev1.Node, now time.Time) {
	behaviour, annotationErr := behaviourOf(pod)
	if pod.Deletion != nil {
		c.terminate(d, pod, node, cmp.Or(behaviour.stopAfter, c.StopAfter), now)
		return
	}
	if pod.Finished() {
		return
	}
	if !c.hasMounted(pod) && c.rejected[pod.UID] == nil {
		if wait := c.attachments.waitOf(pod, c.hasMounted, now); wait != nil {
			wait.report(d, pod, now)
			return
		}
	}
	start, started := c.startTime(pod)
	if !started {
		rejected := c.admit(pod, node, behaviour.outcome, now)
		if rejected != nil {
			rejected.report(d, pod, now)
			return
		}
		start = now
	}

	if annotationErr != nil {
		state := podState{phase: corev1.PodPending, waitingReason: "CreateContainerConfigError", message: annotationErr.Error()}
		c.reportState(d, pod, node, state, start, now)
		return
	}
	behaviour.succeeds = isJobPod(pod) && (c.KeepsRunning == nil || !c.KeepsRunning(pod))
	state, nextChange := behaviour.stateAt(now.Sub(start), pod)
	switch {
	case nextChange <= 0:
	case state.restarts >= steadyCrashLoopRestarts:
		d.RepeatAt = start.Add(nextChange)
	default:
		d.RequeueAt = start.Add(nextChange)
	}
	c.reportState(d, pod, node, state, start, now)
}

// hasMounted also counts a pod whose first status has not reached the view. Otherwise a pod on another node could be
// given the same volume in the meantime.
func (c *Controller) hasMounted(pod *cluster.Pod) bool {
	_, admitted := c.admitted[pod.UID]
	return admitted || cluster.HasMounted(pod)
}

func (c *Controller) hasStarted(pod *cluster.Pod) bool {
	return pod.Started != 0 || !c.admitted[pod.UID].IsZero()
}

// startTime returns when the pod was admitted. It returns the zero time and false if the pod has not been.
func (c *Controller) startTime(pod *cluster.Pod) (time.Time, bool) {
	if start, found := c.admitted[pod.UID]; found {
		return start, true
	}
	return pod.Started.Time(), pod.Started != 0
}

// reportState writes the pod's status unless it already shows the state. A new waiting reason also gets an event.
func (c *Controller) reportState(d *effect.Decision, pod *cluster.Pod, node *corev1.Node, state podState, start, now time.Time) {
	if state.isReportedBy(pod) {
		return
	}
	d.Status = new(writeStatus(pod, c.podStatus(pod, node, state, start, now)))
	if state.waitingReason == "" || state.waitingReason == pod.WaitingReason {
		return
	}
	reason := "Failed"
	if strings.HasSuffix(state.waitingReason, "BackOff") {
		reason = "BackOff"
	}
	d.Events = append(d.Events, effect.Warning(pod, reason, state.message))
}

// terminate simulates graceful termination. When the containers would have exited, which takes stopAfter or the
// grace period if that is shorter, it deletes the pod with a grace period of zero, as a kubelet does.
func (c *Controller) terminate(d *effect.Decision, pod *cluster.Pod, node *corev1.Node, stopAfter time.Duration, now time.Time) {
	start, started := c.startTime(pod)
	gracePeriod := pod.Deletion.Grace
	if gracePeriod == 0 {
		// The pod still exists only because of a finalizer, whose controller may be waiting for a terminal phase.
		if !pod.Finished() {
			killed := podState{phase: corev1.PodFailed, restarts: pod.Restarts}
			d.Status = new(writeStatus(pod, c.podStatus(pod, node, killed, effect.Earliest(start, now), now)))
		}
		return
	}

	requestedAt := pod.Deletion.Deadline.Add(-gracePeriod)
	exitAt := requestedAt.Add(min(stopAfter, gracePeriod))
	running := started && !pod.Finished()
	if running && stopAfter > 0 && now.Before(exitAt) {
		d.RequeueAt = exitAt
		return
	}
	finalDelete := effect.Delete(pod)
	finalDelete.GraceSeconds = new(int64(0))
	d.Then(finalDelete)
}
