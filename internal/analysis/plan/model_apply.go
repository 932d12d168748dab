package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// applier models kubectl or Helm, which writes the manifests and makes the deletions. Like Helm without --wait, it
// waits for each hook, and not for the workloads of the release.
type applier struct {
	simulation *simulation
	// pending are the stages that have not started.
	pending []stage
	// awaited is the hook that has been created and has not run yet. It is zero if there is none.
	awaited cluster.Ref
	// err is the write that the API server refused. Nothing is written after it.
	err error
}

func newApplier(s *simulation) *applier { return &applier{simulation: s, pending: s.change.stages()} }

// observe does nothing, because act reads the hook from the API server.
func (*applier) observe(apiserver.Event) {}

func (a *applier) act() {
	for a.err == nil && a.finishHook() && len(a.pending) > 0 {
		next := a.pending[0]
		a.pending = a.pending[1:]
		a.err = a.write(next)
	}
}

func (a *applier) write(next stage) error {
	s := a.simulation
	if err := s.deleteObjects(next.deletions); err != nil {
		return err
	}
	for _, e := range next.edits {
		ref := cluster.RefOf(e.APIObject)
		if next.deletions[ref] && ref.Kind == cluster.KindPod {
			s.removePod(ref)
		}
		if stats := s.workloads.named(ref); stats != nil {
			stats.inManifests = true
			stats.deleted = false
			stats.edited = e.changesBehavior()
			stats.dryRunPassed = e.dryRunPassed
		}
		if err := s.sim.API.Put(e.APIObject); err != nil {
			return e.source.FieldError("", err)
		}
		if next.isHook && runsToCompletion(ref.Kind) {
			a.awaited = ref
		}
	}
	return nil
}

// removePod does not let a terminating pod take its time, so that a new one can have its name.
func (s *simulation) removePod(ref cluster.Ref) {
	if pod := s.get(ref); pod != nil {
		write := effect.Delete(pod)
		write.GraceSeconds = new(int64(0))
		_, _ = s.sim.API.Do(&write) // Deleting an object that exists cannot fail.
	}
}

// finishHook reports whether no hook is left to wait for.
func (a *applier) finishHook() bool {
	if a.awaited == (cluster.Ref{}) {
		return true
	}
	pod, _ := a.simulation.get(a.awaited).(*corev1.Pod)
	if pod == nil || pod.Status.Phase != corev1.PodSucceeded && cluster.ReadySince(pod) == nil {
		return false
	}
	a.simulation.addToTimeline("the hook %s has run", a.awaited)
	a.awaited = cluster.Ref{}
	return true
}

func (a *applier) addToReport(report *Report, _ *why.Explainer) {
	rows := map[cluster.Ref]*Workload{}
	for _, w := range report.Workloads {
		rows[w.ref] = w
		if stats := a.simulation.workloads.stats[w.ref]; stats != nil && stats.deleted {
			// Whoever deletes a workload means its pods to go.
			w.deleted = true
			w.Downtime = false
		}
		w.DowntimeAllowed = w.Downtime && a.simulation.change.allowsDowntime(w)
	}
	if a.awaited != (cluster.Ref{}) {
		report.Verdict = GetsStuck
		a.addBlocked(report, rows)
	}
	for _, e := range a.simulation.change.edits {
		if w := rows[cluster.RefOf(e.APIObject)]; w != nil {
			w.ChangedValues = e.changed
			for _, change := range e.changed {
				w.Changed = append(w.Changed, change.Path)
			}
		}
	}
}

// addBlocked reports the workloads that would have changed if a hook had run.
func (a *applier) addBlocked(report *Report, rows map[cluster.Ref]*Workload) {
	s := a.simulation
	cause := fmt.Sprintf("Helm waits for the hook %s, which does not finish", report.nameOf(a.awaited))
	for _, blocked := range a.pending {
		for _, e := range blocked.edits {
			ref := cluster.RefOf(e.APIObject)
			if blocked.isHook || !e.changesBehavior() || s.workloads.named(ref) == nil {
				continue
			}
			if rows[ref] == nil {
				rows[ref] = s.describeWorkload(s.workloads.named(ref), s.get(ref), s.healthOf(s.workloads.named(ref)))
				report.Workloads = append(report.Workloads, rows[ref])
			}
			w := rows[ref]
			w.Outcome = Stuck
			w.Gone = false
			w.affected = true
			w.Reason = why.HookBlocks
			w.Why = new(why.StuckExplanation(ref, "its manifest is never applied", why.HookBlocks, cause, "get the hook to run"))
		}
	}
}
