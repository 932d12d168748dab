package placement

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/effect"
)

// pollInterval is how often a pod is tried again when a plugin that does not say
// what it depends on has rejected it.
const pollInterval = 5 * time.Minute

// Options configure a Scheduler.
type Options struct {
	Profiles []*Profile
	// Seed decides ties between nodes.
	Seed uint64
	// FirstBackoff and LastBackoff bound the time between costly attempts at a pod.
	FirstBackoff, LastBackoff time.Duration
}

// Scheduler is the controller that binds pods to nodes.
type Scheduler struct {
	view    *cluster.View
	options Options
	placer  *placer
	waiting *waitingRoom
	assumed map[cluster.Ref]assumption
	// awaited has, for each object that assumed pods wait for, those pods.
	awaited  map[cluster.Ref][]cluster.Ref
	setbacks map[cluster.Ref]setback
}

// New returns a scheduler.
func New(view *cluster.View, options Options) *Scheduler {
	return &Scheduler{
		view: view, options: options,
		placer:   newPlacer(options.Profiles, options.Seed),
		waiting:  newWaitingRoom(),
		assumed:  map[cluster.Ref]assumption{},
		awaited:  map[cluster.Ref][]cluster.Ref{},
		setbacks: map[cluster.Ref]setback{},
	}
}

// Name implements controller.Controller.
func (s *Scheduler) Name() string { return s.options.Profiles[0].SchedulerName }

// Watches implements controller.Controller.
func (s *Scheduler) Watches() []cluster.Kind {
	kinds := []cluster.Kind{cluster.KindPod, cluster.KindNode}
	for _, profile := range s.options.Profiles {
		for _, reader := range implementing[Reader](profile.plugins()) {
			kinds = append(kinds, reader.Reads()...)
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// Decide implements controller.Controller.
func (s *Scheduler) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	pod := s.view.Pods.Get(key.Namespace, key.Name)
	if !s.needsNode(pod) {
		return d
	}
	if a, assumed := s.assumed[key]; assumed {
		s.continueBinding(&d, a, in.Now)
		return d
	}
	if until := s.setbacks[key].until; in.Now.Before(until) {
		d.WakeAt, d.Waiting = until, effect.Reason{Code: effect.BackingOff}
		return d
	}
	if len(pod.Spec().SchedulingGates) > 0 {
		// The API server has set the condition, and removing a gate changes the shape.
		d.Waiting = effect.Reason{Code: effect.SchedulingGated}
		return d
	}
	g := s.waiting.groupOf(key)
	backingOff := g != nil && in.Now.Before(g.notBefore) && g.first().Key == key && pod.Unscheduled != nil
	if backingOff && !s.placer.isCheap(pod) && !s.clusterIsSmall() {
		d.WakeAt, d.Waiting = g.notBefore, effect.Reason{Code: effect.BackingOff}
		return d
	}
	e := s.placer.entryFor(pod)
	switch node := s.placer.place(pod, e); {
	case node != nil:
		s.assume(&d, pod, node, in.Now)
	case backingOff:
		// Only the message may be out of date, and that can wait.
		s.waiting.sleep(g)
		d.WakeAt, d.Waiting = g.notBefore, effect.Reason{Code: effect.BackingOff}
	default:
		s.turnAway(&d, pod, s.placer.diagnose(pod, e), in.Now)
	}
	return d
}

// clusterIsSmall reports whether trying every waiting group afresh takes only milliseconds.
func (s *Scheduler) clusterIsSmall() bool {
	return len(s.waiting.groups)*len(s.placer.nodes.nodes) <= 100_000
}

// turnAway sends the pod to the waiting room, and tells it why if that is news.
func (s *Scheduler) turnAway(d *effect.Decision, pod *cluster.Pod, diagnosis *Diagnosis, now time.Time) {
	g := s.waiting.join(pod)
	g.wakeOn = diagnosis.wakeOn
	s.waiting.sleep(g)
	if g.first().Key == pod.Ref() {
		g.attempts++
		g.notBefore = now.Add(controller.Backoff(s.options.FirstBackoff, s.options.LastBackoff, g.attempts))
		if diagnosis.poll {
			d.WakeAt, d.Routine = now.Add(pollInterval), true
		}
	}
	d.Waiting = effect.Reason{Code: effect.Unschedulable, Detail: diagnosis.Message}

	condition := corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
		Message: diagnosis.Message, ObservedGeneration: pod.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	if old := pod.Unscheduled; old != nil {
		if old.Reason == condition.Reason && old.Message == condition.Message {
			return
		}
		condition.LastTransitionTime = old.LastTransitionTime
	}
	d.Status = new(effect.PatchStatus(pod, corev1.PodStatus{Conditions: []corev1.PodCondition{condition}}))
	d.Events = append(d.Events, schedulerWarning(pod, diagnosis.Message))
	if next, found := s.waiting.behind(pod.Ref()); found {
		d.Marks = append(d.Marks, effect.Mark{Key: next, Priority: math.MinInt32})
	}
}
