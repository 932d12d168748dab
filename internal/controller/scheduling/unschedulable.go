package scheduling

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// pollInterval is how often a pod is tried again when it was rejected by a plugin that
// may change its mind with no event.
const pollInterval = 5 * time.Minute

// handleUnschedulable makes room for the pod if it can, sends it to the waiting room, and tells it
// why if that is news.
func (s *Scheduler) handleUnschedulable(d *effect.Decision, pod *cluster.Pod, why *diagnosis, now time.Time) {
	nominated := why.preemption.node
	if why.keepsNomination {
		nominated = s.placer.nominations.nodeOf(pod)
	}
	if nominated != s.placer.nominations.nodeOf(pod) {
		s.nominate(pod, nominated, &d.Enqueue)
	}
	s.preemptVictims(d, pod, why.preemption, now)

	g := s.unschedulable.add(pod, nominated != "", &d.Enqueue)
	g.requeueOn = why.requeueOn
	s.unschedulable.subscribe(g)
	if g.first().Key == pod.Ref() {
		g.attempts++
		g.backoffUntil = now.Add(controller.Backoff(s.options.FirstBackoff, s.options.LastBackoff, g.attempts))
		if why.poll {
			d.RequeueAt, d.Periodic = now.Add(pollInterval), true
		}
	}
	s.unschedulable.recordMessage(pod.Ref(), why.message, &d.Enqueue)
	d.Waiting = effect.Reason{Code: effect.Unschedulable, Detail: why.message}

	condition := corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
		Message: why.message, ObservedGeneration: pod.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	if old := pod.Unscheduled; old != nil {
		if old.Reason == condition.Reason && old.Message == condition.Message && pod.NominatedNode == nominated {
			return
		}
		condition.LastTransitionTime = old.LastTransitionTime
	}
	d.Status = new(effect.PatchStatus(pod, effect.Changes{
		PodConditions: []corev1.PodCondition{condition},
		Fields:        []effect.Assignment{effect.NominatedNodeName.To(nominated)},
	}))
	d.Events = append(d.Events, schedulerWarning(pod, why.message))
}

func (s *Scheduler) nominate(pod *cluster.Pod, node string, queue *effect.Queue) {
	if s.placer.nominate(pod, node) {
		s.unschedulable.requeueFor(PodLeft, queue)
	}
}

// preemptVictims deletes the victims, and takes the node from less important pods that were promised it.
func (s *Scheduler) preemptVictims(d *effect.Decision, pod *cluster.Pod, e preemptionCandidate, now time.Time) {
	var notices, deletes []effect.Write
	for _, other := range slices.Clone(s.placer.nominations.byNode[e.node]) {
		if other.Shape.Priority() < pod.Shape.Priority() {
			s.nominate(other, "", &d.Enqueue)
			s.unschedulable.remove(other.Ref(), &d.Enqueue)
			d.Enqueue = append(d.Enqueue, effect.QueueItem{Key: other.Ref(), Priority: other.Shape.Priority()})
		}
	}
	for _, victim := range e.victims {
		if victim.Deletion != nil {
			continue
		}
		notices = append(notices, effect.SetPodCondition(victim, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, ObservedGeneration: victim.Generation,
			Reason: corev1.PodReasonPreemptionByScheduler, Message: pod.Spec().SchedulerName + ": preempting to accommodate a higher priority pod",
		}, now))
		preempted := fromSchedulerOf(pod, effect.Normal(victim, "Preempted", fmt.Sprintf("Preempted by pod %s on node %s", pod.UID, e.node)))
		deletes = append(deletes, effect.Delete(victim).WithEvents(preempted, schedulerWarning(pod, "Preempting "+victim.Name+": ")))
	}
	d.Then(notices...)
	d.Then(deletes...)
}
