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
	// Profiles must have at least one element, and their scheduler names must differ.
	Profiles []*Profile
	// Seed determines how ties between nodes are broken.
	Seed uint64
	// Parallel divides the nodes among goroutines when a new shape is ranked. If it is nil, none are started.
	Parallel Parallel
	// InitialBackoff and MaxBackoff are podInitialBackoffSeconds and podMaxBackoffSeconds. The backoff follows a
	// failed binding cycle. For an unschedulable pod, it delays only expensive work: see Scheduler.schedule.
	InitialBackoff, MaxBackoff time.Duration
}

// Parallel calls work on disjoint ranges [from, to) that together cover [0, items). The calls may be concurrent.
// It returns when all of them have returned.
type Parallel func(items int, work func(from, to int))

// Scheduler is the controller that binds pods to nodes. Its keys are pods. It is not safe for concurrent use.
type Scheduler struct {
	view          *cluster.View
	options       Options
	placer        *placer
	unschedulable *unschedulablePods
	assumed       map[cluster.Ref]assumedPod
	// awaited maps an object, such as a PersistentVolumeClaim, to the assumed pods that wait for it to change.
	awaited map[cluster.Ref][]cluster.Ref
	// retries has the pending pods for which a binding cycle has failed.
	retries map[cluster.Ref]*retry
	// RetriesAsStock is for plans. It keeps the start of a pod's termination from prompting another attempt at the
	// unschedulable pods, which then get their turn only after the pod's replacement.
	RetriesAsStock bool
	// OnPlacement is for plans too. If it is not nil, it is told of each pod that gets a node, with its FeasibleNodes.
	OnPlacement func(pod *cluster.Pod, feasibleNodes int)
}

// New returns a scheduler that reads the view. It learns of pods and nodes only through Observe, which must be
// told of every object in the view.
func New(view *cluster.View, options Options) *Scheduler {
	return &Scheduler{
		view:          view,
		options:       options,
		placer:        newPlacer(view, options),
		unschedulable: newUnschedulablePods(),
		assumed:       map[cluster.Ref]assumedPod{},
		awaited:       map[cluster.Ref][]cluster.Ref{},
		retries:       map[cluster.Ref]*retry{},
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

// Decide implements controller.Controller. It runs a scheduling cycle for a pending pod, or continues the
// binding cycle of an assumed pod.
func (s *Scheduler) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	pod := s.view.Pods.Get(key.Namespace, key.Name)
	if !s.needsNode(pod) {
		return d
	}
	if assumed, found := s.assumed[key]; found {
		s.continueBinding(&d, assumed, in.Now)
		return d
	}
	if retry := s.retries[key]; retry != nil && in.Now.Before(retry.notBefore) {
		d.RequeueAt = retry.notBefore
		return d
	}
	if len(pod.Spec().SchedulingGates) > 0 {
		// The API server has already set the PodScheduled condition. Removing a gate changes the pod's shape, which
		// enqueues the pod again.
		return d
	}
	s.schedule(&d, key, pod, in.Now)
	return d
}

// schedule finds a node for the pod and assumes the pod there, or else handles it as unschedulable.
//
// Unlike stock, it tries an unschedulable pod even during its backoff, provided that doing so is cheap. So a
// pod is usually bound as soon as there is room for it.
func (s *Scheduler) schedule(d *effect.Decision, key cluster.Ref, pod *cluster.Pod, now time.Time) {
	// A group's backoff applies to its first pod, and only if that pod already has its PodScheduled condition.
	group := s.unschedulable.groupOf(key)
	backingOff := group != nil && now.Before(group.backoffUntil) && group.first().Key == key && pod.Unscheduled != nil
	if backingOff && !s.placer.hasCachedResults(pod) && !s.clusterIsSmall() {
		d.RequeueAt = group.backoffUntil
		return
	}

	a := s.placer.beginAttempt(pod)
	node := a.findNode(s.retries[key])
	switch {
	case node != nil:
		if s.OnPlacement != nil {
			s.OnPlacement(pod, a.scratch.feasibleNodes())
		}
		s.assume(d, pod, node, now)
	case backingOff:
		// Updating the condition's message waits for the end of the backoff. So does preemption, as in stock.
		s.unschedulable.subscribe(group)
		d.RequeueAt = group.backoffUntil
	default:
		s.handleUnschedulable(d, pod, a.diagnose(now), now)
	}
	a.close()
}

// clusterIsSmall reports whether trying every unschedulable group on every node would take only milliseconds,
// even with nothing cached.
func (s *Scheduler) clusterIsSmall() bool {
	return len(s.unschedulable.groups)*len(s.placer.nodes.nodes) <= 100_000
}
