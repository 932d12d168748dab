package scheduling

import (
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Options configure a Scheduler.
type Options struct {
	Profiles []*Profile
	// Seed decides ties between nodes.
	Seed uint64
	// Parallel, if set, shares out the work on a new shape.
	Parallel Parallel
	// FirstBackoff and LastBackoff bound the time between costly attempts at a pod.
	FirstBackoff, LastBackoff time.Duration
}

// Parallel calls work on ranges that together cover so many items, perhaps at the same
// time, and returns when all are done.
type Parallel func(items int, work func(from, to int))

// Scheduler is the controller that binds pods to nodes.
type Scheduler struct {
	view          *cluster.View
	options       Options
	placer        *placer
	unschedulable *unschedulablePods
	assumed       map[cluster.Ref]assumedPod
	// awaited has, for each object that assumed pods wait for, those pods.
	awaited      map[cluster.Ref][]cluster.Ref
	bindBackoffs map[cluster.Ref]bindBackoff
}

// New returns a scheduler.
func New(view *cluster.View, options Options) *Scheduler {
	return &Scheduler{
		view: view, options: options,
		placer:        newPlacer(view, options),
		unschedulable: newUnschedulablePods(),
		assumed:       map[cluster.Ref]assumedPod{},
		awaited:       map[cluster.Ref][]cluster.Ref{},
		bindBackoffs:  map[cluster.Ref]bindBackoff{},
	}
}

// Name implements controller.Controller.
func (s *Scheduler) Name() string { return s.options.Profiles[0].SchedulerName }

// Watches implements controller.Controller.
func (s *Scheduler) Watches() []cluster.Kind {
	kinds := []cluster.Kind{cluster.KindPod, cluster.KindNode}
	for _, profile := range s.options.Profiles {
		if profile.Preemption != nil {
			kinds = append(kinds, cluster.KindDisruptionBudget)
		}
		for _, reader := range implementing[Reader](profile.filtersAndScorers()) {
			kinds = append(kinds, reader.Reads()...)
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// WantsWholePods implements controller.WholePodReader.
func (s *Scheduler) WantsWholePods() bool {
	return slices.ContainsFunc(s.options.Profiles, func(p *Profile) bool { return p.WholePods })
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
	if until := s.bindBackoffs[key].until; in.Now.Before(until) {
		d.RequeueAt, d.Waiting = until, effect.Reason{Code: effect.BackingOff}
		return d
	}
	if len(pod.Spec().SchedulingGates) > 0 {
		// The API server has set the condition, and removing a gate changes the shape.
		d.Waiting = effect.Reason{Code: effect.SchedulingGated}
		return d
	}
	g := s.unschedulable.groupOf(key)
	backingOff := g != nil && in.Now.Before(g.backoffUntil) && g.first().Key == key && pod.Unscheduled != nil
	if backingOff && !s.placer.hasCachedResults(pod) && !s.clusterIsSmall() {
		d.RequeueAt, d.Waiting = g.backoffUntil, effect.Reason{Code: effect.BackingOff}
		return d
	}
	a := s.placer.beginAttempt(pod)
	switch node := a.findNode(); {
	case node != nil:
		s.assume(&d, pod, node, in.Now)
	case backingOff:
		// A new message can wait and, as in stock, so does preemption.
		s.unschedulable.subscribe(g)
		d.RequeueAt, d.Waiting = g.backoffUntil, effect.Reason{Code: effect.BackingOff}
	default:
		s.handleUnschedulable(&d, pod, a.diagnose(in.Now), in.Now)
	}
	a.end()
	return d
}

// clusterIsSmall reports whether trying every waiting group afresh takes only milliseconds.
func (s *Scheduler) clusterIsSmall() bool {
	return len(s.unschedulable.groups)*len(s.placer.nodes.nodes) <= 100_000
}
