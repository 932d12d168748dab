package simnode

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

type outcome string

const (
	outcomeReady      outcome = "ready"
	outcomeNeverReady outcome = "never-ready"
	outcomeCrashLoop  outcome = "crash-loop"
	outcomePullError  outcome = "image-pull-error"
	outcomeRejected   outcome = "rejected"
	outcomeFailed     outcome = "failed"
)

var outcomes = []outcome{outcomeReady, outcomeNeverReady, outcomeCrashLoop, outcomePullError, outcomeRejected, outcomeFailed}

const (
	// failureDelay is how long the quickest failure takes. Without it, a controller
	// that replaces failed pods would spin for ever in one instant of simulated time.
	failureDelay = 500 * time.Millisecond

	initialCrashBackoff = 10 * time.Second
	maxCrashBackoff     = 5 * time.Minute
	pullRetry           = 10 * time.Second
)

// behaviour is how a pod behaves.
type behaviour struct {
	outcome               outcome
	readyAfter, stopAfter time.Duration
}

func behaviourOf(pod *cluster.Pod) (behaviour, error) {
	s := behaviour{outcome: outcomeReady}
	if pod.SimAnnotations == nil {
		return s, nil
	}
	var readyErr, stopErr, outcomeErr error
	s.readyAfter, readyErr = parseDelay(cluster.ReadyAfterAnnotation, pod.SimAnnotations.ReadyAfter)
	s.stopAfter, stopErr = parseDelay(cluster.StopAfterAnnotation, pod.SimAnnotations.StopAfter)
	if s.outcome = cmp.Or(outcome(pod.SimAnnotations.Outcome), outcomeReady); !slices.Contains(outcomes, s.outcome) {
		outcomeErr = fmt.Errorf("%s is %q, which is none of %v", cluster.OutcomeAnnotation, s.outcome, outcomes)
	}
	return s, cmp.Or(readyErr, stopErr, outcomeErr)
}

func parseDelay(annotation, text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	delay, err := time.ParseDuration(text)
	if err != nil || delay < 0 {
		return 0, fmt.Errorf("%s is %q, which is not a duration such as 5s or 2m", annotation, text)
	}
	return delay, nil
}

// podState is where a pod stands in its script.
type podState struct {
	phase    corev1.PodPhase
	ready    bool // the containers are, whatever the readiness gates say
	restarts int32
	// waitingReason is why the containers are not running.
	waitingReason string
	// reason is why the kubelet refused the pod, and message explains either.
	reason, message string
}

// isReportedBy reports whether the pod's status is already that of the stage.
func (s podState) isReportedBy(pod *cluster.Pod) bool {
	return pod.Phase == s.phase && pod.ContainersReady == s.ready && pod.Ready == (s.ready && pod.ReadinessGatesPassed) &&
		pod.Restarts == s.restarts && pod.WaitingReason == s.waitingReason &&
		(pod.ObservedGeneration == pod.Generation || pod.ObservedGeneration == 0 && pod.Started != 0)
}

// stateAt returns the stage of a pod some time after its start, and the age at which it
// moves on, or zero.
func (s behaviour) stateAt(age time.Duration, pod *cluster.Pod) (current podState, until time.Duration) {
	running := podState{phase: corev1.PodRunning}
	switch {
	case s.outcome == outcomeNeverReady:
		return running, 0
	case s.outcome == outcomePullError && age < pullRetry:
		return podState{phase: corev1.PodPending, waitingReason: "ErrImagePull", message: "simulated failure to pull the image"}, pullRetry
	case s.outcome == outcomePullError:
		return podState{phase: corev1.PodPending, waitingReason: "ImagePullBackOff", message: "Back-off pulling the image"}, 0
	case s.outcome == outcomeReady && age < s.readyAfter:
		return running, s.readyAfter
	case s.outcome == outcomeReady && isJobPod(pod):
		return podState{phase: corev1.PodSucceeded}, 0
	case s.outcome == outcomeReady:
		return podState{phase: corev1.PodRunning, ready: true}, 0
	}
	life := max(s.readyAfter, failureDelay)
	switch {
	case age < life:
		return running, life
	case s.outcome == outcomeFailed || pod.Spec().RestartPolicy == corev1.RestartPolicyNever:
		return podState{phase: corev1.PodFailed, message: "a container exited with status 1"}, 0
	}
	return crashLoop(age-life, life)
}

// crashLoop follows the kubelet: the first restart is at once, and later ones back off.
func crashLoop(sinceFirstCrash, offset time.Duration) (podState, time.Duration) {
	restarts, next := 1, initialCrashBackoff
	for next <= sinceFirstCrash {
		restarts++
		next += controller.Backoff(initialCrashBackoff, maxCrashBackoff, restarts)
	}
	return podState{phase: corev1.PodRunning, restarts: int32(restarts), waitingReason: "CrashLoopBackOff", message: "back-off restarting failed container"}, offset + next
}

func isJobPod(pod *cluster.Pod) bool {
	owner := cluster.ControllerOf(pod)
	return owner != nil && owner.Kind == "Job"
}
