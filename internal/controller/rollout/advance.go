package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/core/effect"
)

// Advance moves the rollout on. If that has to be recorded it adds the write and returns
// false: the controller is then to do no more until it has seen the result.
func (r *Rollout) Advance(d *effect.Decision, facts Facts, now time.Time) (recorded bool) {
	r.observed, r.now = facts, now.UTC().Truncate(time.Millisecond)
	before := r.Progress
	r.applyPolicy()
	r.handleRequests()
	if !r.Done {
		r.updateFreeze()
		r.checkPodFailures()
		r.advanceSteps(&before)
	}
	d.Requeue(r.requeueAt)
	if r.newerFormat {
		d.Events = append(d.Events, effect.Warning(r.input.Workload, "RolloutMistake", r.ConfigError))
		return true
	}
	return !r.writeProgress(d)
}

func (r *Rollout) normalEvent(reason, format string, args ...any) {
	r.events = append(r.events, effect.Normal(r.input.Workload, reason, fmt.Sprintf(format, args...)))
}

func (r *Rollout) warningEvent(reason, format string, args ...any) {
	r.events = append(r.events, effect.Warning(r.input.Workload, reason, fmt.Sprintf(format, args...)))
}

func (r *Rollout) requeue(at time.Time) { r.requeueAt = effect.Earliest(r.requeueAt, at) }

// waitUntil reports whether a time has come, and otherwise asks to be woken then.
func (r *Rollout) waitUntil(at time.Time) bool {
	if r.now.Before(at) {
		r.requeue(at)
	}
	return !r.now.Before(at)
}

// applyPolicy takes in an edit of the annotations.
func (r *Rollout) applyPolicy() {
	policy := r.input.Policy
	if policy.ConfigError != r.ConfigError && policy.ConfigError != "" {
		r.warningEvent("RolloutMistake", "Releases are held until this is mended: %s", policy.ConfigError)
	}
	if r.ConfigError = policy.ConfigError; r.Done || r.ConfigError != "" || slices.Equal(policy.Steps, r.Steps) {
		return
	}
	index := min(r.Step, max(len(policy.Steps)-1, 0))
	if r.pastSteps() {
		index = min(r.Step, len(policy.Steps))
	}
	hadPause := r.Course().hasPauseFrom(r.Step)
	r.Steps, r.Step, r.ExtraPause = policy.Steps, index, false
	if r.pastSteps() || !r.Steps[index].IsPause() {
		r.PausedAt = time.Time{}
	}
	// An edit must not finish the rollout, by taking away the last pause or cutting it to less than it has lasted.
	if step, paused := r.currentPause(); paused && step.Kind == TimedPause && !r.PausedAt.Add(step.Duration).After(effect.Earliest(r.FrozenAt, r.now)) {
		index++
	}
	r.ExtraPause = hadPause && len(r.Steps) > 0 && !r.Steps.hasPauseFrom(index)
}

// updateFreeze stops and starts the clocks.
func (r *Rollout) updateFreeze() {
	switch f := &r.observed; {
	case f.Total == 0:
		r.Frozen = NoPods
	case f.Suspended:
		r.Frozen = FrozenSpecPaused
	case f.Total == 1 && !r.pastSteps() && r.Target != nil && !r.Target.CoversAll && r.Target.Step.Amount > 0 && r.Target.Step == r.Course().podStepAt(r.Step):
		r.Frozen = FrozenSingleReplica
	case f.Reach == 0 && !f.Stranded:
		r.Frozen = FrozenByPartition
	default:
		if !r.PausedAt.IsZero() && r.Frozen != "" {
			r.PausedAt = r.PausedAt.Add(r.now.Sub(r.FrozenAt))
		}
		r.Frozen, r.FrozenAt = "", time.Time{}
		return
	}
	r.FrozenAt = effect.Earliest(r.FrozenAt, r.now)
}

// advanceSteps goes through as many steps as are over, and sets the goal.
func (r *Rollout) advanceSteps(before *Progress) {
	if r.isComplete() {
		r.complete()
		return
	}
	r.updateHold()
	for r.updateGoal(before); r.runStep(before); r.updateGoal(before) {
		r.nextStep()
	}
	if r.isComplete() {
		r.complete()
		return
	}
	if r.checkDeadline(); r.Failure != nil && r.input.Policy.Rollback && r.canAbort() && !r.Aborted {
		r.abort()
		r.updateGoal(before)
	}
	if r.Failure != nil && before.Failure == nil && !r.Aborted {
		r.warningEvent("RolloutHeld", "Revision %d is held: %s", r.Revision, r.Failure.Detail)
	}
}

func (r *Rollout) isComplete() bool {
	f := &r.observed
	if !f.Finished || f.Unsettled || f.Total == 0 || f.Stranded && !r.SkipSteps {
		return false
	}
	// More new pods than were ever allowed means that another controller has finished it.
	return f.Wanted > r.Most || r.pastSteps() && !r.Aborted && !r.podsHaveFailed()
}

func (r *Rollout) complete() {
	done := Progress{Version: r.Version, UID: r.UID, Revision: r.Revision, Stable: r.latestName(), Previous: r.Previous, Done: true, ConfigError: r.ConfigError}
	if r.canAbort() {
		done.Previous = r.Stable
	}
	r.Progress, r.requeueAt = done, time.Time{}
	r.normalEvent("RolloutComplete", "Revision %d is stable", r.Revision)
}

// updateHold pins the number of new pods where it is, or lets go of it.
func (r *Rollout) updateHold() {
	held := r.ConfigError != "" && !r.SkipSteps || r.podsHaveFailed() || r.Frozen == FrozenSpecPaused && len(r.Course()) > 0
	switch {
	case !held || r.Aborted:
		r.HeldTarget = nil
	case r.HeldTarget != nil:
	case r.Reached && r.Target != nil && !r.pastSteps():
		r.HeldTarget = r.Target
	default:
		r.HeldTarget = r.newTarget(Step{Amount: r.observed.Latest})
	}
}

func (r *Rollout) newTarget(amount Step) *Target {
	total := r.observed.Total
	return &Target{Step: amount, CoversAll: total > 0 && amount.PodsOutOf(total) == total}
}

func (r *Rollout) canAdvance() bool { return r.HeldTarget == nil && r.Frozen == "" && !r.Aborted }

func (p *Progress) targetStep() Step { return cmp.Or(p.HeldTarget, p.Target, &Target{}).Step }

// updateGoal works out how many pods are to be new, and which.
func (r *Rollout) updateGoal(before *Progress) {
	f, amount := &r.observed, r.Course().podStepAt(r.Step)
	begun := r.canAdvance() && (r.Target == nil || r.Target.Step != amount)
	if begun {
		r.Target = r.newTarget(amount)
	}
	aim := cmp.Or(r.HeldTarget, r.Target, &Target{})
	limit, wanted := f.Reach, aim.Step.Amount
	if !aim.CoversAll {
		limit = min(limit, max(f.Total-1, 0)) // shrinking must not promote
	}
	if aim.Step.Kind == Percent {
		wanted = aim.Step.PodsOutOf(f.Total)
	}
	r.Count, r.Canaries = min(wanted, limit), ""
	switch {
	case r.Aborted:
		r.Count = 0
	case r.Goal().All:
		r.Count = f.Reach
	case f.Pick != nil && r.targetStep() == before.targetStep():
		r.Canaries, r.Count = f.Pick(before.Canaries, r.Count, limit)
	case f.Pick != nil:
		r.Canaries, r.Count = f.Pick(before.Canaries, r.Count, r.Count)
	}
	r.Most = max(r.Most, r.Count)
	r.Reached = r.sameGoal(before) && (before.Reached || r.podsMatchGoal())
	if begun && len(r.Course()) > 0 && (r.pastSteps() || !r.Course()[r.Step].IsPause()) {
		r.normalEvent("RolloutStep", "Revision %d, %s: %s", r.Revision, r.describeStep(), r.describeCount(f.Total))
	}
}

// sameGoal reports whether the facts, which go by the goal that was recorded, still apply.
func (r *Rollout) sameGoal(before *Progress) bool {
	return r.Count == before.Count && r.Canaries == before.Canaries && r.targetStep() == before.targetStep()
}

// podsMatchGoal reports whether the pods are as the goal has them, and the new ones available.
func (r *Rollout) podsMatchGoal() bool {
	f := &r.observed
	return !f.Unsettled && f.Latest == r.Count && f.Available == r.Count && f.Superseded == 0 && f.Stable == f.Wanted-r.Count &&
		(!f.Stranded || r.targetStep().Amount == 0)
}

// runStep also begins a pause that is due to begin.
func (r *Rollout) runStep(before *Progress) bool {
	if !r.canAdvance() || r.pastSteps() {
		return false
	}
	step := r.Course()[r.Step]
	if !step.IsPause() {
		return r.sameGoal(before) && r.podsMatchGoal()
	}
	if r.PausedAt.IsZero() {
		r.Pauses, r.PausedAt = r.Pauses+1, r.now
		r.normalEvent("RolloutPaused", "Revision %d, %s: %s", r.Revision, r.describeStep(), r.describeCount(r.observed.Total))
	}
	return step.Kind == TimedPause && r.waitUntil(r.PauseEnd()) && r.canariesHealthy()
}

// canariesHealthy reports whether the rollout has got where it was going, and its new pods are available.
func (r *Rollout) canariesHealthy() bool { return r.Reached && r.observed.Available >= r.Count }

func (r *Rollout) nextStep() { r.Step, r.PausedAt = r.Step+1, time.Time{} }
