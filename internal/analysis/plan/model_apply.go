package plan

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/simjob"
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
	for a.err == nil {
		a.checkHook()
		if a.isWaiting() || len(a.pending) == 0 {
			return
		}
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

func (a *applier) isWaiting() bool { return a.awaited != cluster.Ref{} }

// checkHook stops waiting if the awaited hook has run.
func (a *applier) checkHook() {
	if !a.isWaiting() {
		return
	}
	hasRun := a.simulation.finishRun(a.awaited)
	if hasRun {
		a.awaited = cluster.Ref{}
	}
}

// finishRun reports whether a Job or a pod has run to its end. A simulated kubelet keeps a pod without a Job running,
// so finishRun ends such a pod once it is ready, unless its containers would always be restarted.
func (s *simulation) finishRun(ref cluster.Ref) bool {
	switch object := s.get(ref).(type) {
	case *batchv1.Job:
		return simjob.Finished(object) && simjob.Failure(object) == nil
	case *corev1.Pod:
		if cluster.ReadySince(object) == nil || object.Spec.RestartPolicy == corev1.RestartPolicyAlways {
			return object.Status.Phase == corev1.PodSucceeded
		}
		status := object.Status
		status.Phase = corev1.PodSucceeded
		_, err := s.sim.API.Do(new(effect.ChangeStatus(object, &object.Status, &status, nil)))
		return err == nil
	default:
		return false
	}
}

func (a *applier) addToReport(report *Report, _ *why.Explainer) {
	rows := map[cluster.Ref]*Workload{}
	for _, w := range report.Workloads {
		rows[w.ref] = w
		if stats := a.simulation.workloads.find(w.ref); stats != nil && stats.deleted {
			// Whoever deletes a workload means its pods to go.
			w.deleted = true
			w.Downtime = false
		}
		w.DowntimeAllowed = w.Downtime && a.simulation.change.allowsDowntime(w)
	}
	if a.isWaiting() {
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

// addBlocked reports the hook that does not finish, and the workloads that would have changed after it.
func (a *applier) addBlocked(report *Report, rows map[cluster.Ref]*Workload) {
	s := a.simulation
	report.Verdict = GetsStuck
	markStuck := func(ref cluster.Ref, summary, cause string) {
		if rows[ref] == nil {
			stats := s.workloads.named(ref)
			rows[ref] = s.describeWorkload(stats, s.get(ref), s.healthOf(stats))
			report.Workloads = append(report.Workloads, rows[ref])
		}
		w := rows[ref]
		w.Outcome = Stuck
		w.Gone = false
		w.affected = true
		w.Reason = why.HookBlocks
		w.Why = new(why.StuckExplanation(ref, summary, why.HookBlocks, cause, "get the hook to run"))
	}
	// A hook that is suspended, for one, has nothing else wrong with it.
	if hook := rows[a.awaited]; hook == nil || hook.Outcome != Stuck {
		markStuck(a.awaited, "it does not run to its end", "it is a hook, so Helm waits for it")
	}
	cause := fmt.Sprintf("Helm waits for the hook %s, which does not finish", report.nameOf(a.awaited))
	for _, blocked := range a.pending {
		for _, e := range blocked.edits {
			if ref := cluster.RefOf(e.APIObject); !blocked.isHook && e.changesBehavior() && s.workloads.named(ref) != nil {
				markStuck(ref, "its manifest is never applied", cause)
			}
		}
	}
}
