package plan

import (
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// promoter models a person who runs "muster rollout promote" as soon as a rollout reaches a manual pause. It
// promotes only the workloads that the scenario edits, and does not merely scale.
type promoter struct {
	simulation *simulation
	// paused are the revisions that may have reached a manual pause since the last call of act.
	paused []cluster.Ref
	// pauses are the pauses that have been promoted, by workload.
	pauses map[cluster.Ref][]Pause
}

func newPromoter(s *simulation) *promoter {
	return &promoter{simulation: s, pauses: map[cluster.Ref][]Pause{}}
}

func (p *promoter) observe(event apiserver.Event) {
	isRevision := event.Kind == cluster.KindReplicaSet || event.Kind == cluster.KindControllerRevision
	if isRevision && !event.Deleted && event.Object.GetAnnotations()[rollout.PauseAnnotation] != "" {
		p.paused = append(p.paused, cluster.RefOf(event.Object))
	}
}

func (p *promoter) act() {
	// A promotion is a write, so observe appends to p.paused during the loop.
	paused := slices.Compact(p.paused)
	p.paused = nil
	for _, ref := range paused {
		revision := p.simulation.get(ref)
		if revision == nil {
			continue
		}
		if stats := p.simulation.workloads.of(revision); stats != nil && p.simulation.isRewritten(stats) {
			p.promote(stats.ref)
		}
	}
}

// promote promotes a workload if it is waiting at a manual pause, and records the pause once for each step.
func (p *promoter) promote(ref cluster.Ref) {
	s := p.simulation
	current := status.Of(s.sim.View(), s.get(ref), s.sim.Now())
	if current.Unobserved || current.Status.Phase != rollout.AwaitingPromote {
		return
	}
	write, err := current.Request(rollout.Promote)
	if err != nil {
		return
	}
	if _, err := s.sim.API.Do(&write); err != nil {
		return
	}
	step := current.Status.Step
	if !slices.ContainsFunc(p.pauses[ref], func(pause Pause) bool { return pause.Step == step.Number }) {
		p.pauses[ref] = append(p.pauses[ref], Pause{Step: step.Number, Seconds: seconds(s.elapsed()), NewPods: step.NewPods})
	}
}

func (p *promoter) addToReport(report *Report, _ *why.Explainer) {
	for _, w := range report.Workloads {
		w.Pauses = slices.Clone(p.pauses[w.ref])
	}
}
