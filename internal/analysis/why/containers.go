package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/simnode"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// maxPullTime is how long an image may take to arrive.
const maxPullTime = 15 * time.Minute

// container is one of a pod's containers, and its status.
type container struct {
	*corev1.Container
	status *corev1.ContainerStatus
	// runsToCompletion is set for an init container that the others wait for.
	runsToCompletion bool
}

func containersOf(pod *corev1.Pod) (all []container) {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for i, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == spec.Name }); at >= 0 {
			all = append(all, container{&spec, &statuses[at], i < len(pod.Spec.InitContainers) && !cluster.IsSidecar(&spec)})
		}
	}
	return all
}

// examineContainers is for a pod that is on a working node, and not ready.
func (e *Explainer) examineContainers(pod *cluster.Pod) *podProblem {
	since := cmp.Or(pod.ReadyChanged, pod.Bound, pod.Created).Time()
	whole, _ := e.Details.Whole(pod.Ref()).(*corev1.Pod)
	if whole == nil {
		return newPodProblem(Starting, Progressing, since, "has just gone", "have just gone")
	}
	containers := containersOf(whole)
	for _, c := range containers {
		if t := e.examineWaiting(pod, c); t != nil {
			t.since = since
			return t
		}
	}
	for _, c := range containers {
		if c.status.State.Running != nil && (c.runsToCompletion || !c.status.Ready) {
			return e.examineRunning(pod, c, since)
		}
	}
	if pod.ContainersReady && !pod.ReadinessGatesPassed {
		return newPodProblem(ReadinessGate, e.stateAfter(since, reactionTime), since, "is not ready", "are not ready", describeReadinessGates(whole))
	}
	if e.recent(since) {
		return newPodProblem(Starting, Progressing, since, "is starting", "are starting")
	}
	var last Event
	if events := e.Details.Events(pod); len(events) > 0 {
		last = events[len(events)-1]
	}
	switch last.Reason {
	case "Pulling":
		return newPodProblem(ImagePull, e.stateAfter(last.At, maxPullTime), since, "is pulling an image", "are pulling an image", progressing(ImagePull, last.Message))
	case "FailedMount", "FailedAttachVolume":
		return newPodProblem(Volume, Stuck, since, "cannot mount a volume", "cannot mount a volume", stuck(Volume, last.Message, "create or free what that volume needs"))
	}
	return newPodProblem(Unknown, Stuck, since, "does not start", "do not start", e.unknownCause(pod))
}

func (e *Explainer) stateAfter(since time.Time, allowed time.Duration) State {
	if e.Now.Sub(since) < allowed && !e.Final {
		return Progressing
	}
	return Stuck
}

// examineWaiting returns the trouble of a container that cannot run, or nil.
func (e *Explainer) examineWaiting(pod *cluster.Pod, c container) *podProblem {
	waiting := cmp.Or(c.status.State.Waiting, &corev1.ContainerStateWaiting{})
	ended := c.status.State.Terminated
	switch {
	case cluster.IsPullError(waiting.Reason):
		cause := stuck(ImagePull, fmt.Sprintf("container %s has the image %s: %s", c.Name, c.Image, e.pullError(pod, waiting)),
			"correct the image's name or tag", "give the pod imagePullSecrets for its registry")
		return newPodProblem(ImagePull, Stuck, time.Time{}, "cannot pull an image", "cannot pull an image", e.noteSimulatedOutcome(pod, cause))
	case waiting.Reason == cluster.CrashLoopBackOff, ended != nil && c.status.RestartCount > 0 && (ended.ExitCode != 0 || !c.runsToCompletion):
		return newPodProblem(CrashLoop, Stuck, time.Time{}, "keeps crashing", "keep crashing", e.noteSimulatedOutcome(pod, e.explainCrash(pod, c)))
	case strings.HasSuffix(waiting.Reason, "Error"):
		cause := stuck(ContainerError, fmt.Sprintf("container %s has %s: %s", c.Name, waiting.Reason, waiting.Message), "supply what it lacks", "correct the template")
		return newPodProblem(ContainerError, Stuck, time.Time{}, "cannot start a container", "cannot start a container", cause)
	}
	return nil
}

// pullError prefers the runtime's words, which a status that says "back-off" may have lost.
func (e *Explainer) pullError(pod *cluster.Pod, waiting *corev1.ContainerStateWaiting) string {
	for _, event := range slices.Backward(e.Details.Events(pod)) {
		if event.Reason == "Failed" && strings.Contains(event.Message, "pull") {
			return event.Message
		}
	}
	return cmp.Or(waiting.Message, waiting.Reason)
}

func (e *Explainer) explainCrash(pod *cluster.Pod, c container) *Finding {
	last := cmp.Or(c.status.State.Terminated, c.status.LastTerminationState.Terminated, &corev1.ContainerStateTerminated{})
	subject := fmt.Sprintf("container %s has restarted %s, and last", c.Name, text.Count(c.status.RestartCount, "time"))
	if last.Reason == "OOMKilled" {
		if limit := c.Resources.Limits.Memory(); !limit.IsZero() {
			return stuck(CrashLoop, fmt.Sprintf("%s ran out of memory, at its limit of %s", subject, limit), "raise its memory limit")
		}
		return stuck(CrashLoop, subject+" was killed when its node ran out of memory", "raise its memory request")
	}
	f := stuck(CrashLoop, fmt.Sprintf("%s exited with status %d", subject, last.ExitCode), "find the fault with "+e.command("kubectl logs --previous -c "+c.Name, pod.Ref()))
	if last.Message != "" {
		f.Notes = []string{fmt.Sprintf("its last words: %.300s", last.Message)}
	}
	if probe := e.lastWarning(pod, "Unhealthy"); probe != nil && !strings.HasPrefix(probe.Message, "Readiness") {
		f.Notes, f.fixes = append(f.Notes, probe.Message), append(f.fixes, "give that probe more time")
	}
	return f
}

// noteSimulatedOutcome owns up to a failure that a simulated node was asked for.
func (e *Explainer) noteSimulatedOutcome(pod *cluster.Pod, f *Finding) *Finding {
	if e.isSimulated(pod) && pod.SimAnnotations.Outcome != "" && pod.SimAnnotations.Outcome != "ready" {
		f.Notes = append(f.Notes, fmt.Sprintf("as its annotation %s: %s asks of a simulated node", cluster.OutcomeAnnotation, pod.SimAnnotations.Outcome))
		f.state, f.fixes = Stuck, []string{"remove that annotation"}
	}
	return f
}

func (e *Explainer) isSimulated(pod *cluster.Pod) bool {
	node := e.View.Node(pod.NodeName)
	return pod.SimAnnotations != nil && simnode.IsSimulated(node) && !e.Final
}

// examineRunning is for a container that runs, and has yet to be ready or to end.
func (e *Explainer) examineRunning(pod *cluster.Pod, c container, since time.Time) *podProblem {
	allowed := reactionTime + probeAllowance(c.StartupProbe) + probeAllowance(c.ReadinessProbe)
	if e.isSimulated(pod) {
		delay, _ := time.ParseDuration(pod.SimAnnotations.ReadyAfter)
		allowed += delay
	}
	logs := "see what it is doing with " + e.command("kubectl logs -c "+c.Name, pod.Ref())
	cause := stuck(NotReady, fmt.Sprintf("container %s is running, and has not reported ready", c.Name), logs)
	switch {
	case c.runsToCompletion:
		cause.Text = fmt.Sprintf("init container %s has not finished", c.Name)
	case c.StartupProbe != nil && !ptr.Deref(c.status.Started, true):
		cause.Text = fmt.Sprintf("container %s has not passed its startup probe, %s", c.Name, describeProbe(c.StartupProbe))
	case c.ReadinessProbe != nil:
		cause.Text = fmt.Sprintf("container %s fails its readiness probe, %s", c.Name, describeProbe(c.ReadinessProbe))
	}
	if probe := e.lastWarning(pod, "Unhealthy"); probe != nil {
		cause.Notes, cause.fixes = []string{probe.Message}, append(cause.fixes, "correct the probe")
	}
	if cause.state = e.stateAfter(c.status.State.Running.StartedAt.Time, allowed); cause.state == Progressing {
		cause.fixes = nil
	}
	return newPodProblem(NotReady, e.noteSimulatedOutcome(pod, cause).state, since, "is not ready", "are not ready", cause)
}

// probeAllowance is how long a probe's author expects that it may fail.
func probeAllowance(probe *corev1.Probe) time.Duration {
	if probe == nil {
		return 0
	}
	return time.Duration(probe.InitialDelaySeconds+probe.PeriodSeconds*probe.FailureThreshold) * time.Second
}

func describeProbe(probe *corev1.Probe) string {
	switch {
	case probe.HTTPGet != nil:
		return fmt.Sprintf("GET %s on port %s", probe.HTTPGet.Path, &probe.HTTPGet.Port)
	case probe.TCPSocket != nil:
		return "a connection to port " + probe.TCPSocket.Port.String()
	case probe.GRPC != nil:
		return fmt.Sprint("a gRPC check on port ", probe.GRPC.Port)
	}
	return "a command"
}

func describeReadinessGates(pod *corev1.Pod) *Finding {
	var closed []string
	for _, gate := range pod.Spec.ReadinessGates {
		if !cluster.ReadinessGatePassed(pod, gate) {
			closed = append(closed, string(gate.ConditionType))
		}
	}
	return &Finding{Code: ReadinessGate, Text: "its containers are, but not its readiness gate " + text.List(closed), fixes: []string{"check the controller that sets that condition"}}
}

// explainFailedPod explains a pod that has failed for good.
func (e *Explainer) explainFailedPod(pod *cluster.Pod) *Finding {
	if whole, _ := e.Details.Whole(pod.Ref()).(*corev1.Pod); whole != nil && whole.Status.Reason == "" {
		for _, c := range containersOf(whole) {
			if ended := c.status.State.Terminated; ended != nil && ended.ExitCode != 0 {
				return e.noteSimulatedOutcome(pod, stuck(PodFailed, fmt.Sprintf("container %s exited with status %d (%s)", c.Name, ended.ExitCode, ended.Reason),
					"find the fault with "+e.command("kubectl logs -c "+c.Name, pod.Ref())))
			}
		}
	}
	if pod.Failure == "" {
		return e.unknownCause(pod)
	}
	return e.noteSimulatedOutcome(pod, stuck(PodFailed, "its node says "+pod.Failure))
}
