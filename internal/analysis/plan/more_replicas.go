package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Room says how many more replicas of a workload would run, if nothing else changed. Scripts depend on its JSON.
type Room struct {
	// More is a number with which every new pod has become available in every try, and with one more has not.
	More int `json:"more"`
	// AtLeast is set if More is only where the search ended.
	AtLeast bool `json:"atLeast,omitempty"`
	// TieBreak is set if one more ran in some of the tries.
	TieBreak bool `json:"tieBreak,omitempty"`
	// InFreeRoom is how many of them need neither preemption nor a new node. Preempted counts the pods that the others
	// push out, and AddedNodes the nodes that autoscalers add.
	InFreeRoom int `json:"inFreeRoom"`
	Preempted  int `json:"preempted,omitempty"`
	AddedNodes int `json:"addedNodes,omitempty"`
	// Why explains the workload with one more replica than that. It is nil if AtLeast is set.
	Why *why.Explanation `json:"why,omitempty"`

	Doubts Doubts `json:"-"`
}

const (
	// firstStep is how many replicas the estimate adds first. Each later step multiplies them by stepFactor.
	firstStep, stepFactor = 8, 3
	// mostTriesOfRoom is enough for one try with each timing.
	mostTriesOfRoom = 6
)

// replicaSearch finds the Room of one workload. It believes only fresh plans that add all the replicas at once, as
// "kubectl scale" would. Such a plan is costly, so the search starts from an estimate that is usually right.
type replicaSearch struct {
	ctx      context.Context
	baseline *Baseline
	ref      cluster.Ref
	replicas int
}

// MoreReplicas looks for room for up to some number of replicas. The workload must be of one of the ScalableKinds. The
// bounds of its HorizontalPodAutoscaler do not apply. It may be called concurrently, as Judge may.
func (b *Baseline) MoreReplicas(ctx context.Context, ref cluster.Ref, upTo int) (*Room, error) {
	object, err := new(change).findWorkload(b, "headroom", FlagValue(ref), ScalableKinds())
	if err != nil {
		return nil, err
	}
	search := &replicaSearch{ctx: ctx, baseline: b, ref: ref, replicas: int(*cluster.Replicas(object))}
	estimate, err := search.estimate(upTo)
	if err != nil || estimate.AtLeast {
		return estimate, err
	}
	return search.refine(estimate.More, upTo)
}

// probe is a simulation in which the workload grows.
type probe struct {
	*simulation
	ref cluster.Ref
	// inFreeRoom counts the workload's pods that were placed before any pod was preempted, or any new node joined.
	inFreeRoom int
}

func (r *replicaSearch) startProbe(more, try int) (*probe, *change, error) {
	c, err := r.baseline.resolve(Scenario{Scale: []string{fmt.Sprintf("%s=%d", FlagValue(r.ref), r.replicas+more)}})
	if err != nil {
		return nil, nil, err
	}
	c.ignoresHPAs = true
	s, err := r.baseline.startSimulation(r.ctx, try, false)
	if err != nil {
		return nil, nil, err
	}
	p := &probe{simulation: s, ref: r.ref}
	s.onPlacement = func(pod *cluster.Pod) {
		stats := s.workloads.of(pod)
		if stats != nil && stats.ref == r.ref && !s.tracker.hasPreempted && !s.launcher.hasAddedNodes() {
			p.inFreeRoom++
		}
	}
	return p, c, nil
}

// room describes a probe in which that many more replicas run.
func (p *probe) room(more int) *Room {
	room := &Room{More: more, InFreeRoom: more}
	for _, stats := range p.workloads.changed() {
		room.Preempted += stats.preempted.count
	}
	if room.Preempted > 0 || len(p.launcher.all) > 0 {
		room.InFreeRoom = min(p.inFreeRoom, more)
	}
	if room.InFreeRoom < more {
		room.AddedNodes = len(p.launcher.all)
	}
	return room
}

// estimate grows the workload in ever larger steps, until some of its pods do not run.
func (r *replicaSearch) estimate(upTo int) (*Room, error) {
	more := min(firstStep, upTo)
	p, c, err := r.startProbe(more, 0)
	if err != nil {
		return nil, err
	}
	for err = p.simulate(c); err == nil; err = p.resize(r.replicas + more) {
		stats := p.workloads.find(r.ref)
		if missing := p.standingOf(stats).shortfall - stats.before.shortfall; missing > 0 {
			return &Room{More: max(more-missing, 0)}, nil
		}
		if more == upTo {
			room := p.room(more)
			room.AtLeast = true
			room.Doubts = p.report(p.atRest).Doubts()
			return room, p.rerunErr
		}
		more = min(stepFactor*more, upTo)
	}
	return nil, err
}

func (p *probe) resize(replicas int) error {
	if _, err := p.sim.API.Do(new(effect.SetFields(p.get(p.ref), effect.Replicas.To(new(int32(replicas)))))); err != nil {
		return err
	}
	return p.settle()
}

// refine moves away from the estimate in steps that double, and then halves the gap that is left.
func (r *replicaSearch) refine(estimate, upTo int) (*Room, error) {
	// runs is the largest size that is known to run, and fails the smallest that is known not to.
	runs, fails := &Room{}, &Room{More: upTo + 1, AtLeast: true}
	next := min(max(estimate, 1), upTo)
	for step := 1; runs.More+1 < fails.More; step *= 2 {
		result, err := r.check(next)
		if err != nil {
			return nil, err
		}
		if result.Why == nil {
			runs = result
			next = min(runs.More+step, (runs.More+fails.More+1)/2)
		} else {
			fails = result
			next = max(fails.More-step, (runs.More+fails.More)/2)
		}
	}
	runs.AtLeast = fails.AtLeast
	if !fails.AtLeast {
		runs.Why = fails.Why
		runs.TieBreak = fails.TieBreak
		runs.Doubts = fails.Doubts
	}
	return runs, nil
}

// check plans one size. The result has an explanation if the workload is stuck in any try.
func (r *replicaSearch) check(more int) (result *Room, err error) {
	failures, tries := 0, r.triesFor(more)
	for try := range tries {
		p, c, err := r.startProbe(more, try)
		if err != nil {
			return nil, err
		}
		report, err := p.run(c)
		if err != nil {
			return nil, err
		}
		w := report.Workloads[slices.IndexFunc(report.Workloads, func(w *Workload) bool { return w.ref == r.ref })]
		if result == nil || w.Why != nil && result.Why == nil {
			result = p.room(more)
			result.Why = w.Why
			result.Doubts = report.Doubts()
		}
		if w.Why != nil {
			failures++
		}
	}
	result.TieBreak = failures > 0 && failures < tries
	return result, nil
}

func (r *replicaSearch) triesFor(more int) int {
	b := r.baseline
	if b.tries > 0 {
		return b.tries
	}
	objects := more + len(b.nodes) + len(b.start.Of(cluster.KindPod))
	return min(max(objectsForTries/objects, 1), mostTriesOfRoom)
}
