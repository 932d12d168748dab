package status

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
)

// setOutcomeFromCounts sets the outcome from the workload's own status, as "kubectl rollout status" does.
func (r *Report) setOutcomeFromCounts(spec *workload.Spec, problems workload.Problems) {
	counts := r.Counts
	if counts.Updated >= counts.UpdateTarget && counts.Total == counts.Wanted && counts.Available >= counts.Wanted {
		r.Outcome = Complete
		r.Text = fmt.Sprintf("complete, %d of %[1]d available", counts.Wanted)
		if counts.Updated < counts.Wanted {
			r.Text += fmt.Sprintf("; its strategy leaves %d as they were", counts.Wanted-counts.Updated)
		}
		return
	}
	detail := counts.String()
	for _, message := range problems.WriteErrors {
		detail += " (" + message + ")"
	}
	switch {
	case problems.DeadlineExceeded:
		r.Outcome = Failed
		r.Text = fmt.Sprintf("stuck, with no progress for %ds: %s", ptr.Deref(spec.ProgressDeadlineSeconds, 0), detail)
	case r.SpecPaused:
		r.Outcome = Paused
		r.Text = "paused at " + detail
	default:
		r.Outcome = Running
		r.Text = detail
	}
}

// setOutcomeFromProgress overrides the outcome that the workload's own status gave, for a tracked rollout that is under way.
func (r *Report) setOutcomeFromProgress() {
	progress, counts := r.progress, r.Counts
	switch progress.Phase() {
	case rollout.Aborted, rollout.Misconfigured, rollout.Failing:
		r.Outcome = Failed
		r.Text = progress.Summary()
		return
	case rollout.AwaitingPromote:
		r.Outcome = Paused
	case rollout.Resting:
		if r.SpecPaused && progress.Frozen != rollout.NoPods {
			r.Outcome = Paused
		} else if counts.Total == counts.Wanted && counts.Available >= counts.Wanted {
			r.Outcome = Complete
		}
	default:
		if len(progress.Course()) == 0 {
			r.Outcome = min(r.Outcome, Running)
			return
		}
		r.Outcome = Running
	}
	r.Text = progress.Summary() + ": " + counts.String()
}

// buildStatus is the only place that makes a rollout.Status. The report's Outcome must be final.
func (r *Report) buildStatus() rollout.Status {
	status := rollout.Status{Reason: r.reason(), NextAction: r.nextAction()}
	progress := r.progress
	if progress == nil {
		return status
	}
	status.Phase = progress.Phase()
	status.Step = rollout.Position{
		Steps:     progress.Course(),
		Number:    progress.Step + 1,
		NewPods:   progress.Count,
		Pauses:    progress.Pauses,
		PausedAt:  progress.PausedAt,
		PauseEnds: progress.PauseEnd(),
	}
	status.Revision = progress.Revision
	status.Message = progress.Summary()
	status.ConfigError = progress.ConfigError
	status.CanReturn = progress.Stable != "" && progress.Stable != r.Newest().GetName()
	if progress.Failure != nil {
		status.Failure = *progress.Failure
	}
	return status
}

// reason agrees with the MusterRollout condition while a tracked rollout is under way.
func (r *Report) reason() rollout.Reason {
	if r.progress != nil && !r.progress.Done {
		return r.progress.Phase().Reason()
	}
	switch r.Outcome {
	case Complete:
		return rollout.ReasonComplete
	case Paused:
		return rollout.ReasonPaused
	case Failed:
		return rollout.ReasonStuck
	default:
		return rollout.ReasonProgressing
	}
}

func (r *Report) nextAction() rollout.Action {
	phase := rollout.Untracked
	if r.progress != nil {
		phase = r.progress.Phase()
	}
	switch {
	case r.Unobserved || r.Outcome == Complete:
		return rollout.NoAction
	case phase == rollout.Aborted:
		return rollout.ActionRetry
	case r.Outcome == Failed:
		return rollout.ActionInvestigate
	case r.SpecPaused:
		return rollout.ActionResume
	case phase == rollout.AwaitingPromote, phase == rollout.AwaitingTime:
		return rollout.ActionPromote
	}
	return rollout.NoAction
}

// NextCommand returns the command that carries out Status.NextAction, or "" if there is none.
// The flags follow the workload's name.
func (r *Report) NextCommand(flags string) string {
	target := r.Ref.String() + flags
	switch r.Status.NextAction {
	case rollout.ActionPromote:
		return fmt.Sprintf("muster rollout promote %s --revision %d --step %d", target, r.Status.Revision, r.Status.Step.Number)
	case rollout.ActionResume:
		return "kubectl rollout resume " + target
	case rollout.ActionRetry:
		return "muster rollout retry " + target
	case rollout.ActionInvestigate:
		return "muster why " + target
	default:
		return ""
	}
}
