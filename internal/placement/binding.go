package placement

import (
	"errors"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/effect"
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

// assumption is a pod that counts as being on a node, though it is not bound yet.
type assumption struct {
	pod  *cluster.Pod
	node string
	// deadline is set while the pod is being prepared, and awaits lists what for.
	deadline time.Time
	awaits   []cluster.Ref
}

var (
	errNodeGone = errors.New("the node is gone")
	errTimedOut = errors.New("timed out waiting for the pod's volumes")
)

// assume puts the pod on the node in the scheduler's own books, so that the next pod
// need not wait for the API server, and starts on binding it.
func (s *Scheduler) assume(d *effect.Decision, pod *cluster.Pod, node *scheduler.Node, now time.Time) {
	key := pod.Ref()
	a := assumption{pod: pod, node: node.Object.Name}
	var writes []effect.Write
	for _, preparer := range s.placer.profileFor(pod).preparers {
		if p := preparer.Prepare(pod, node); len(p.Awaits) > 0 {
			writes, a.awaits, a.deadline = append(writes, p.Writes...), append(a.awaits, p.Awaits...), effect.Earliest(a.deadline, now.Add(p.Timeout))
		}
	}
	for _, object := range a.awaits {
		s.awaited[object] = append(s.awaited[object], key)
	}
	s.assumed[key] = a
	s.placer.occupy(a.node, pod)
	s.waiting.leave(key, &d.Marks)
	s.waiting.wake(PodArrived, &d.Marks)
	if a.deadline.IsZero() {
		d.Then(bind(pod, a.node))
		return
	}
	for i := range writes {
		writes[i].OnRefusal = schedulerWarning(pod, "Binding volumes: ")
	}
	d.Then(writes...)
	d.Again = true
}

func bind(pod *cluster.Pod, node string) effect.Write {
	scheduled := effect.Normal(pod, "Scheduled", "Successfully assigned "+pod.GetNamespace()+"/"+pod.Name+" to "+node)
	scheduled.Source = pod.Spec().SchedulerName
	return effect.Bind(pod, node).Reporting(scheduled, schedulerWarning(pod, "Binding rejected: "))
}

func schedulerWarning(pod *cluster.Pod, message string) *effect.Event {
	event := effect.Warning(pod, "FailedScheduling", message)
	event.Source = pod.Spec().SchedulerName
	return event
}

// continueBinding binds an assumed pod once it is prepared, or sends it back to the queue.
func (s *Scheduler) continueBinding(d *effect.Decision, a assumption, now time.Time) {
	if a.deadline.IsZero() {
		return // the bind has been sent, and the watch will show it
	}
	key := a.pod.Ref()
	ready, err := s.prepared(a)
	if err == nil && !ready && !now.Before(a.deadline) {
		err = errTimedOut
	}
	switch {
	case err != nil:
		s.RollBack(key, &d.Marks)
		s.setbacks[key] = setback{s.setbacks[key].count + 1, now.Add(controller.Backoff(s.options.FirstBackoff, s.options.LastBackoff, s.setbacks[key].count+1))}
		d.Events = append(d.Events, schedulerWarning(a.pod, "Binding volumes: "+err.Error()))
		d.WakeAt = s.setbacks[key].until
	case ready:
		a.deadline = time.Time{}
		s.assumed[key] = a
		d.Then(bind(a.pod, a.node))
	default:
		d.WakeAt, d.Waiting = a.deadline, effect.Reason{Code: effect.VolumesPending, On: a.awaits[0]}
	}
}

// setback keeps a pod whose preparation failed from being tried again at once.
type setback struct {
	count int
	until time.Time
}

func (s *Scheduler) prepared(a assumption) (bool, error) {
	node := s.placer.nodes.get(a.node)
	if node == nil {
		return false, errNodeGone
	}
	for _, preparer := range s.placer.profileFor(a.pod).preparers {
		if ready, err := preparer.Prepared(a.pod, node); !ready || err != nil {
			return false, err
		}
	}
	return true, nil
}

// RollBack implements controller.Assumer.
func (s *Scheduler) RollBack(key cluster.Ref, marks *effect.Marks) {
	if a, found := s.assumed[key]; found {
		s.forget(a)
		s.placer.vacate(a.node, a.pod)
		s.waiting.wake(PodLeft, marks)
	}
}

// forget ends an assumption, and leaves the pod where it is in the books.
func (s *Scheduler) forget(a assumption) {
	key := a.pod.Ref()
	delete(s.assumed, key)
	for _, object := range a.awaits {
		if s.awaited[object] = slices.DeleteFunc(s.awaited[object], func(pod cluster.Ref) bool { return pod == key }); len(s.awaited[object]) == 0 {
			delete(s.awaited, object)
		}
	}
	for _, preparer := range s.placer.profileFor(a.pod).preparers {
		preparer.Release(a.pod)
	}
}
