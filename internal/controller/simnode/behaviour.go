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

// outcome is a value of the annotation sim.muster.dev/outcome.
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
	// failureDelay is the minimum time that a pod takes to fail. Without it, a controller that replaces failed pods
	// would loop forever while the virtual clock stands still.
	failureDelay = 500 * time.Millisecond

	// These are the limits of a stock kubelet's CrashLoopBackOff.
	initialCrashBackoff = 10 * time.Second
	maxCrashBackoff     = 5 * time.Minute

	// errImagePullDuration is how long a pod shows ErrImagePull before it changes to ImagePullBackOff.
	errImagePullDuration = 10 * time.Second
)

// podBehaviour is what a pod's sim.muster.dev annotations tell it to do.
type podBehaviour struct {
	outcome outcome
	// readyAfter is how long the pod runs before it becomes ready, succeeds, fails or first crashes.
	readyAfter time.Duration
	// stopAfter is how long the pod takes to terminate.
	stopAfter time.Duration
	// succeeds is set for a pod that finishes when another would become ready.
	succeeds bool
}

// behaviourOf parses the pod's annotations, and returns an error for the first invalid one. The valid ones are still
// set in the result.
func behaviourOf(pod *cluster.Pod) (podBehaviour, error) {
	annotations := pod.SimAnnotations
	if annotations == nil {
		return podBehaviour{outcome: outcomeReady}, nil
	}
	readyAfter, readyErr := parseDelay(cluster.ReadyAfterAnnotation, annotations.ReadyAfter)
	stopAfter, stopErr := parseDelay(cluster.StopAfterAnnotation, annotations.StopAfter)
	wanted, outcomeErr := parseOutcome(annotations.Outcome)
	return podBehaviour{outcome: wanted, readyAfter: readyAfter, stopAfter: stopAfter}, cmp.Or(readyErr, stopErr, outcomeErr)
}

func parseDelay(annotation, value string) (time.Duration, error) {
	if value == "" {
		return 0, nil
	}
	delay, err := time.ParseDuration(value)
	if err != nil || delay < 0 {
		return 0, fmt.Errorf("%s is %q, which is not a duration such as 5s or 2m", annotation, value)
	}
	return delay, nil
}

func parseOutcome(value string) (outcome, error) {
	if value == "" {
		return outcomeReady, nil
	}
	if !slices.Contains(outcomes, outcome(value)) {
		return "", fmt.Errorf("%s is %q, which is none of %v", cluster.OutcomeAnnotation, value, outcomes)
	}
	return outcome(value), nil
}

// podState summarizes a pod's status at one moment. All of its regular containers are in the same state.
type podState struct {
	phase corev1.PodPhase
	// ready is the readiness of the containers. The pod's Ready condition also depends on its readiness gates.
	ready    bool
	restarts int32
	// waitingReason is why the containers are waiting to run, or "" if they are not waiting.
	waitingReason string
	// message explains the waitingReason or the Failed phase.
	message string
}

// isReportedBy reports whether the pod's status already shows the state.
func (s podState) isReportedBy(pod *cluster.Pod) bool {
	sameReadiness := pod.ContainersReady == s.ready && pod.Ready == (s.ready && pod.ReadinessGatesPassed)
	sameContainerState := pod.Restarts == s.restarts && pod.WaitingReason == s.waitingReason
	// An older API server drops status.observedGeneration, so writing the status again would never set it.
	generationDropped := pod.ObservedGeneration == 0 && pod.Started != 0
	generationObserved := pod.ObservedGeneration == pod.Generation || generationDropped
	return pod.Phase == s.phase && sameReadiness && sameContainerState && generationObserved
}

// stateAt returns the state of the pod at the given time since its start. nextChange is the age at which the state
// changes next, or zero if it never does.
func (b podBehaviour) stateAt(age time.Duration, pod *cluster.Pod) (state podState, nextChange time.Duration) {
	switch b.outcome {
	case outcomeReady:
		return b.healthyState(age)
	case outcomeNeverReady:
		return podState{phase: corev1.PodRunning}, 0
	case outcomePullError:
		return pullErrorState(age)
	default:
		return b.crashingState(age, pod)
	}
}

// healthyState makes the pod ready after readyAfter. A Job's pod succeeds instead.
func (b podBehaviour) healthyState(age time.Duration) (state podState, nextChange time.Duration) {
	switch {
	case age < b.readyAfter:
		return podState{phase: corev1.PodRunning}, b.readyAfter
	case b.succeeds:
		return podState{phase: corev1.PodSucceeded}, 0
	}
	return podState{phase: corev1.PodRunning, ready: true}, 0
}

func pullErrorState(age time.Duration) (state podState, nextChange time.Duration) {
	if age < errImagePullDuration {
		state = podState{phase: corev1.PodPending, waitingReason: "ErrImagePull", message: "simulated failure to pull the image"}
		return state, errImagePullDuration
	}
	return podState{phase: corev1.PodPending, waitingReason: "ImagePullBackOff", message: "Back-off pulling the image"}, 0
}

// crashingState makes the pod's containers exit after readyAfter. The pod then fails, or enters CrashLoopBackOff. As
// with a stock kubelet, the first restart is immediate, and the delay doubles for later ones.
func (b podBehaviour) crashingState(age time.Duration, pod *cluster.Pod) (state podState, nextChange time.Duration) {
	firstCrash := max(b.readyAfter, failureDelay)
	if age < firstCrash {
		return podState{phase: corev1.PodRunning}, firstCrash
	}
	if b.outcome == outcomeFailed || pod.Spec().RestartPolicy == corev1.RestartPolicyNever {
		return podState{phase: corev1.PodFailed, message: "a container exited with status 1"}, 0
	}
	restarts := 1
	nextRestart := firstCrash + initialCrashBackoff
	for nextRestart <= age {
		restarts++
		delay := controller.Backoff(initialCrashBackoff, maxCrashBackoff, restarts)
		if delay == maxCrashBackoff {
			// The delay no longer grows, so the restarts of a pod that has crashed for years are counted at once.
			skipped := (age - nextRestart) / delay
			restarts += int(skipped)
			nextRestart += skipped * delay
		}
		nextRestart += delay
	}
	state = podState{
		phase:         corev1.PodRunning,
		restarts:      int32(restarts),
		waitingReason: "CrashLoopBackOff",
		message:       "back-off restarting failed container",
	}
	return state, nextRestart
}

func isJobPod(pod *cluster.Pod) bool {
	owner := cluster.ControllerOf(pod)
	return owner != nil && owner.Kind == "Job"
}
