package scheduling

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/scheduler"
)

// Preparer is a plugin that has to arrange something before a pod can be bound.
type Preparer interface {
	// Prepare sets aside what the pod needs on the node, and returns the writes that ask for it.
	Prepare(pod *cluster.Pod, node *scheduler.Node) Preparation
	// Prepared reports whether all is ready. An error means that it never will be on this node.
	Prepared(pod *cluster.Pod, node *scheduler.Node) (bool, error)
	// Release forgets what was set aside, once the pod is bound or has been given up on.
	Release(pod *cluster.Pod)
}

// Preparation is what a Preparer has started.
type Preparation struct {
	Writes []effect.Write
	// Awaits are the objects whose changes may complete it. If there are none, it is complete.
	Awaits  []cluster.Ref
	Timeout time.Duration
}

// assumedPod is a pod that counts as being on a node, though it is not bound yet.
type assumedPod struct {
	pod   *cluster.Pod
	node  string
	since time.Time
	stage bindingStage
	// preparation is that of all the Preparers together, and deadline is when it times out.
	preparation Preparation
	deadline    time.Time
}

type bindingStage uint8

const (
	awaitingPermit bindingStage = iota
	preparing
	bindSent
)

// bindBackoff keeps a pod that failed after its node was chosen from being tried again at once.
type bindBackoff struct {
	count int
	until time.Time
}

// assume puts the pod on the node in the scheduler's own books, so that the next pod
// need not wait for the API server, and starts on binding it.
func (s *Scheduler) assume(d *effect.Decision, pod *cluster.Pod, node *scheduler.Node, now time.Time) {
	key, profile := pod.Ref(), s.placer.profileFor(pod)
	a := assumedPod{pod: pod, node: node.Object.Name, since: now}
	for _, preparer := range profile.preparers {
		p := preparer.Prepare(pod, node)
		a.preparation = Preparation{append(a.preparation.Writes, p.Writes...), append(a.preparation.Awaits, p.Awaits...), max(a.preparation.Timeout, p.Timeout)}
	}
	s.enqueueAwaiting(anyOtherPod, &d.Enqueue)
	if len(profile.Permitters) > 0 {
		s.awaited[anyOtherPod] = append(s.awaited[anyOtherPod], key)
	}
	for _, object := range a.preparation.Awaits {
		s.awaited[object] = append(s.awaited[object], key)
	}
	s.assumed[key] = a
	s.placer.addPod(a.node, pod)
	s.unschedulable.remove(key, &d.Enqueue)
	s.nominate(pod, "", &d.Enqueue)
	s.unschedulable.requeueFor(PodArrived, &d.Enqueue)
	if err := profile.reserve(a); err != nil {
		s.failBinding(d, a, err, now)
		return
	}
	s.continueBinding(d, a, now)
}

func (s *Scheduler) enqueueAwaiting(object cluster.Ref, queue *effect.Queue) {
	for _, pod := range s.awaited[object] {
		queue.Add(pod)
	}
}

// continueBinding takes an assumed pod as far as it can go now.
func (s *Scheduler) continueBinding(d *effect.Decision, a assumedPod, now time.Time) {
	profile := s.placer.profileFor(a.pod)
	var err error
	if a.stage == awaitingPermit {
		if d.RequeueAt, err = profile.permit(a, now); err == nil && d.RequeueAt.IsZero() {
			a.stage, a.deadline = preparing, now.Add(a.preparation.Timeout)
			for _, write := range a.preparation.Writes {
				d.Then(write.WithEvents(nil, schedulerWarning(a.pod, "Binding volumes: ")))
			}
			d.RequeueAfterWrites = len(d.Stages) > 0
		} else {
			d.Waiting = effect.Reason{Code: effect.PermitPending}
		}
	}
	if a.stage == preparing && !d.RequeueAfterWrites {
		var ready bool
		if ready, err = s.prepared(a, now); ready {
			a.stage = bindSent
			profile.preBind(d, a)
			d.Then(bind(a.pod, a.node))
		} else if err == nil {
			d.RequeueAt, d.Waiting = a.deadline, effect.Reason{Code: effect.VolumesPending, On: a.preparation.Awaits[0]}
		}
	}
	if s.assumed[a.pod.Ref()] = a; err != nil {
		s.failBinding(d, a, err, now)
	}
}

func (s *Scheduler) prepared(a assumedPod, now time.Time) (bool, error) {
	node := s.placer.nodes.get(a.node)
	if node == nil {
		return false, fmt.Errorf("node %s is gone", a.node)
	}
	for _, preparer := range s.placer.profileFor(a.pod).preparers {
		ready, err := preparer.Prepared(a.pod, node)
		if !ready && err == nil && !now.Before(a.deadline) {
			err = errors.New("timed out")
		}
		if err != nil {
			return false, fmt.Errorf("binding volumes: %w", err)
		}
		if !ready {
			return false, nil
		}
	}
	return true, nil
}

func bind(pod *cluster.Pod, node string) effect.Write {
	scheduled := fromSchedulerOf(pod, effect.Normal(pod, effect.ReasonScheduled, "Successfully assigned "+pod.GetNamespace()+"/"+pod.Name+" to "+node))
	return effect.Bind(pod, node).WithEvents(scheduled, schedulerWarning(pod, "Binding rejected: "))
}

func schedulerWarning(pod *cluster.Pod, message string) *effect.Event {
	return fromSchedulerOf(pod, effect.Warning(pod, "FailedScheduling", message))
}

// fromSchedulerOf has an event come from the profile that the pod names.
func fromSchedulerOf(pod *cluster.Pod, event *effect.Event) *effect.Event {
	event.Source = pod.Spec().SchedulerName
	return event
}

// failBinding sends an assumed pod back to the queue, to be tried again after a back-off.
func (s *Scheduler) failBinding(d *effect.Decision, a assumedPod, why error, now time.Time) {
	key := a.pod.Ref()
	s.RollBack(key, &d.Enqueue)
	count := s.bindBackoffs[key].count + 1
	s.bindBackoffs[key] = bindBackoff{count, now.Add(controller.Backoff(s.options.FirstBackoff, s.options.LastBackoff, count))}
	d.Events = append(d.Events, schedulerWarning(a.pod, why.Error()))
	d.RequeueAt, d.Waiting = s.bindBackoffs[key].until, effect.Reason{Code: effect.BackingOff, Detail: why.Error()}
}

// RollBack implements controller.Assumer.
func (s *Scheduler) RollBack(key cluster.Ref, queue *effect.Queue) {
	if a, found := s.assumed[key]; found {
		s.forget(a, false, queue)
		s.placer.removePod(a.node, a.pod)
		s.unschedulable.requeueFor(PodLeft, queue)
	}
}

// forget ends an assumption, and leaves the pod where it is in the books.
func (s *Scheduler) forget(a assumedPod, bound bool, queue *effect.Queue) {
	key, profile := a.pod.Ref(), s.placer.profileFor(a.pod)
	delete(s.assumed, key)
	for _, object := range append(a.preparation.Awaits, anyOtherPod) {
		if s.awaited[object] = slices.DeleteFunc(s.awaited[object], func(pod cluster.Ref) bool { return pod == key }); len(s.awaited[object]) == 0 {
			delete(s.awaited, object)
		}
	}
	for _, preparer := range profile.preparers {
		preparer.Release(a.pod)
	}
	if !bound {
		profile.unreserve(a)
		s.enqueueAwaiting(anyOtherPod, queue)
	}
}
