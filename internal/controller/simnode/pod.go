package simnode

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling/plugins"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/scheduler"
)

// steadyCrashLoopRestarts is after how many restarts a crash loop is no longer news.
const steadyCrashLoopRestarts = 3

func (c *Controller) reconcilePod(d *effect.Decision, pod *cluster.Pod, node *corev1.Node, now time.Time) {
	s, err := behaviourOf(pod)
	if pod.Deletion != nil {
		c.terminate(d, pod, node, s, now)
		return
	}
	if pod.Finished() {
		return
	}
	start, started := c.startTime(pod)
	if !started {
		if _, judged := c.rejected[pod.UID]; !judged {
			if why := c.admissionFailure(pod, node, s); why != nil {
				c.rejected[pod.UID] = rejection{*why, now.Add(failureDelay)}
			}
		}
		if r, refused := c.rejected[pod.UID]; refused {
			r.report(d, pod, now)
			return
		}
		start, c.admitted[pod.UID] = now, now
	}

	current, until := s.stateAt(now.Sub(start), pod)
	if err != nil {
		current, until = podState{phase: corev1.PodPending, waitingReason: "CreateContainerConfigError", message: err.Error()}, 0
	}
	if until > 0 {
		d.RequeueAt, d.Periodic = start.Add(until), current.restarts >= steadyCrashLoopRestarts
	}
	if current.isReportedBy(pod) {
		return
	}
	d.Status = new(effect.SetPodStatus(pod, c.podStatus(pod, node, current, start, now)))
	if current.waitingReason != "" && current.waitingReason != pod.WaitingReason {
		reason := "Failed"
		if strings.HasSuffix(current.waitingReason, "BackOff") {
			reason = "BackOff"
		}
		d.Events = append(d.Events, effect.Warning(pod, reason, current.message))
	}
}

func (c *Controller) startTime(pod *cluster.Pod) (time.Time, bool) {
	if start, found := c.admitted[pod.UID]; found {
		return start, true
	}
	return pod.Started.Time(), pod.Started != 0
}

// admissionFailure returns why the kubelet would not take the pod, or nil. A pod that names
// its node, or that another scheduler placed, has had no other check.
func (c *Controller) admissionFailure(pod *cluster.Pod, object *corev1.Node, s behaviour) *podState {
	refused := func(reason, message string) *podState {
		return &podState{phase: corev1.PodFailed, reason: reason, message: "Pod was rejected: " + message}
	}
	if s.outcome == outcomeRejected {
		return refused("UnexpectedAdmissionError", cluster.OutcomeAnnotation+" is "+string(outcomeRejected))
	}
	var node scheduler.Node
	node.SetObject(object)
	for _, other := range c.view.PodsOn(object.Name) {
		if _, started := c.startTime(other); started && !other.Finished() {
			node.Add(scheduler.Resident{Shape: other.Shape, Name: other.Name})
		}
	}
	for _, plugin := range []scheduler.FilterPlugin{plugins.NewFit(plugins.FitArgs{}), &plugins.NodeAffinity{}, plugins.NodePorts{}} {
		filter, _ := plugin.PreFilter(pod.Shape, nil)
		if filter == nil {
			continue
		}
		rejection := filter.Filter(&node)
		if rejection == nil {
			continue
		}
		if resource, short := strings.CutPrefix(strings.Replace(rejection.Reasons[0], "Too many ", "Insufficient ", 1), "Insufficient "); short {
			return refused("OutOf"+resource, "Node didn't have enough resource: "+resource)
		}
		return refused(plugin.Name(), "Predicate "+plugin.Name()+" failed: "+rejection.Reasons[0])
	}
	return nil
}

// rejection is why a pod will not run, and when it is told.
type rejection struct {
	podState
	due time.Time
}

func (r rejection) report(d *effect.Decision, pod *cluster.Pod, now time.Time) {
	if now.Before(r.due) {
		d.RequeueAt = r.due
		return
	}
	status := corev1.PodStatus{Phase: r.phase, Reason: r.reason, Message: r.message}
	d.Status = new(effect.SetPodStatus(pod, status).WithEvents(effect.Warning(pod, r.reason, r.message), nil))
}

// terminate removes a pod once its containers would have exited.
func (c *Controller) terminate(d *effect.Decision, pod *cluster.Pod, node *corev1.Node, s behaviour, now time.Time) {
	start, started := c.startTime(pod)
	if pod.Deletion.Grace == 0 {
		// Only a finalizer keeps it now, and whoever set that may wait for the pod to end.
		if !pod.Finished() {
			killed := podState{phase: corev1.PodFailed, restarts: pod.Restarts}
			d.Status = new(effect.SetPodStatus(pod, c.podStatus(pod, node, killed, effect.Earliest(start, now), now)))
		}
		return
	}
	asked := pod.Deletion.Deadline.Add(-pod.Deletion.Grace)
	if due := asked.Add(min(s.stopAfter, pod.Deletion.Grace)); started && !pod.Finished() && s.stopAfter > 0 && now.Before(due) {
		d.RequeueAt = due
		return
	}
	removal := effect.Delete(pod)
	removal.GraceSeconds = new(int64)
	d.Then(removal)
}
