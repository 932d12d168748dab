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
	r.facts, r.now = facts, now.UTC().Truncate(time.Millisecond)
	before := r.Progress
	r.followPolicy()
	r.obey()
	if !r.Done {
		r.freeze()
		r.watchPods()
		r.run(&before)
	}
	d.Requeue(r.wakeAt)
	if r.foreign {
		d.Events = append(d.Events, effect.Warning(r.subject.Workload, "RolloutMistake", r.ConfigError))
		return true
	}
	return !r.record(d)
}

func (r *Rollout) tell(reason, format string, args ...any) {
	r.events = append(r.events, effect.Normal(r.subject.Workload, reason, fmt.Sprintf(format, args...)))
}

func (r *Rollout) warn(reason, format string, args ...any) {
	r.events = append(r.events, effect.Warning(r.subject.Workload, reason, fmt.Sprintf(format, args...)))
}

func (r *Rollout) wake(at time.Time) { r.wakeAt = effect.Earliest(r.wakeAt, at) }

// due reports whether a time has come, and otherwise asks to be woken then.
func (r *Rollout) due(at time.Time) bool {
	if r.now.Before(at) {
		r.wake(at)
	}
	return !r.now.Before(at)
}

// followPolicy takes in an edit of the annotations.
func (r *Rollout) followPolicy() {
	policy := r.subject.Policy
	if policy.ConfigError != r.ConfigError && policy.ConfigError != "" {
		r.warn("RolloutMistake", "Releases are held until this is mended: %s", policy.ConfigError)
	}
	if r.ConfigError = policy.ConfigError; r.Done || r.ConfigError != "" || slices.Equal(policy.Steps, r.Steps) {
		return
	}
	index := min(r.Step, max(len(policy.Steps)-1, 0))
	if r.pastSteps() {
		index = min(r.Step, len(policy.Steps))
	}
	hadPause := r.Course().pauseFrom(r.Step)
	r.Steps, r.Step, r.ExtraPause = policy.Steps, index, false
	if r.pastSteps() || !r.Steps[index].IsPause() {
		r.PausedAt = time.Time{}
	}
	// An edit must not finish the rollout, by taking away the last pause or cutting it to less than it has lasted.
	if step, paused := r.pause(); paused && step.Kind == TimedPause && !r.PausedAt.Add(step.Duration).After(effect.Earliest(r.FrozenAt, r.now)) {
		index++
	}
	r.ExtraPause = hadPause && len(r.Steps) > 0 && !r.Steps.pauseFrom(index)
}

// freeze stops and starts the clocks.
func (r *Rollout) freeze() {
	switch f := &r.facts; {
	case f.Total == 0:
		r.Frozen = NoPods
	case f.Suspended:
		r.Frozen = Suspended
	case f.Total == 1 && !r.pastSteps() && r.Aim != nil && !r.Aim.Covers && r.Aim.Amount.Amount > 0 && r.Aim.Amount == r.Course().amountAt(r.Step):
		r.Frozen = OnePod
	case f.Reach == 0 && !f.Stranded:
		r.Frozen = Partitioned
	default:
		if !r.PausedAt.IsZero() && r.Frozen != "" {
			r.PausedAt = r.PausedAt.Add(r.now.Sub(r.FrozenAt))
		}
		r.Frozen, r.FrozenAt = "", time.Time{}
		return
	}
	r.FrozenAt = effect.Earliest(r.FrozenAt, r.now)
}

// run goes through as many steps as are over, and sets the goal.
func (r *Rollout) run(before *Progress) {
	if r.finished() {
		r.finish()
		return
	}
	r.hold()
	for r.aim(before); r.stepIsOver(before); r.aim(before) {
		r.nextStep()
	}
	if r.finished() {
		r.finish()
		return
	}
	if r.watchDeadline(); r.Failure != nil && r.subject.Policy.Rollback && r.canReturn() && !r.Aborted {
		r.abort()
		r.aim(before)
	}
	if r.Failure != nil && before.Failure == nil && !r.Aborted {
		r.warn("RolloutHeld", "Revision %d is held: %s", r.Revision, r.Failure.Detail)
	}
}

func (r *Rollout) finished() bool {
	f := &r.facts
	if !f.Finished || f.Unsettled || f.Total == 0 || f.Stranded && !r.Skip {
		return false
	}
	// More new pods than were ever allowed means that another controller has finished it.
	return f.Wanted > r.Most || r.pastSteps() && !r.Aborted && !r.podsHaveFailed()
}

func (r *Rollout) finish() {
	done := Progress{Version: r.Version, UID: r.UID, Revision: r.Revision, Stable: r.name(), Previous: r.Previous, Done: true, ConfigError: r.ConfigError}
	if r.canReturn() {
		done.Previous = r.Stable
	}
	r.Progress, r.wakeAt = done, time.Time{}
	r.tell("RolloutComplete", "Revision %d is stable", r.Revision)
}

// hold pins the number of new pods where it is, or lets go of it.
func (r *Rollout) hold() {
	held := r.ConfigError != "" && !r.Skip || r.podsHaveFailed() || r.Frozen == Suspended && len(r.Course()) > 0
	switch {
	case !held || r.Aborted:
		r.HeldAt = nil
	case r.HeldAt != nil:
	case r.Reached && r.Aim != nil && !r.pastSteps():
		r.HeldAt = r.Aim
	default:
		r.HeldAt = r.newAim(Step{Amount: r.facts.Latest})
	}
}

func (r *Rollout) newAim(amount Step) *Aim {
	total := r.facts.Total
	return &Aim{Amount: amount, Covers: total > 0 && amount.Of(total) == total}
}

func (r *Rollout) moving() bool { return r.HeldAt == nil && r.Frozen == "" && !r.Aborted }

func (p *Progress) amount() Step { return cmp.Or(p.HeldAt, p.Aim, &Aim{}).Amount }

// aim works out how many pods are to be new, and which.
func (r *Rollout) aim(before *Progress) {
	f, amount := &r.facts, r.Course().amountAt(r.Step)
	begun := r.moving() && (r.Aim == nil || r.Aim.Amount != amount)
	if begun {
		r.Aim = r.newAim(amount)
	}
	aim := cmp.Or(r.HeldAt, r.Aim, &Aim{})
	limit, wanted := f.Reach, aim.Amount.Amount
	if !aim.Covers {
		limit = min(limit, max(f.Total-1, 0)) // shrinking must not promote
	}
	if aim.Amount.Kind == Percent {
		wanted = aim.Amount.Of(f.Total)
	}
	r.Count, r.Canaries = min(wanted, limit), ""
	switch {
	case r.Aborted:
		r.Count = 0
	case r.Goal().All:
		r.Count = f.Reach
	case f.Pick != nil && r.amount() == before.amount():
		r.Canaries, r.Count = f.Pick(before.Canaries, r.Count, limit)
	case f.Pick != nil:
		r.Canaries, r.Count = f.Pick(before.Canaries, r.Count, r.Count)
	}
	r.Most = max(r.Most, r.Count)
	r.Reached = r.sameGoal(before) && (before.Reached || r.arrived())
	if begun && len(r.Course()) > 0 && (r.pastSteps() || !r.Course()[r.Step].IsPause()) {
		r.tell("RolloutStep", "Revision %d, %s: %s", r.Revision, r.position(), r.share(f.Total))
	}
}

// sameGoal reports whether the facts, which go by the goal that was recorded, still apply.
func (r *Rollout) sameGoal(before *Progress) bool {
	return r.Count == before.Count && r.Canaries == before.Canaries && r.amount() == before.amount()
}

// arrived reports whether the pods are as the goal has them, and the new ones available.
func (r *Rollout) arrived() bool {
	f := &r.facts
	return !f.Unsettled && f.Latest == r.Count && f.Available == r.Count && f.Superseded == 0 && f.Stable == f.Wanted-r.Count &&
		(!f.Stranded || r.amount().Amount == 0)
}

// stepIsOver also begins a pause that is due to begin.
func (r *Rollout) stepIsOver(before *Progress) bool {
	if !r.moving() || r.pastSteps() {
		return false
	}
	step := r.Course()[r.Step]
	if !step.IsPause() {
		return r.sameGoal(before) && r.arrived()
	}
	if r.PausedAt.IsZero() {
		r.Pauses, r.PausedAt = r.Pauses+1, r.now
		r.tell("RolloutPaused", "Revision %d, %s: %s", r.Revision, r.position(), r.share(r.facts.Total))
	}
	return step.Kind == TimedPause && r.due(r.PauseEnd()) && r.healthy()
}

// healthy reports whether the rollout has got where it was going, and its new pods are available.
func (r *Rollout) healthy() bool { return r.Reached && r.facts.Available >= r.Count }

func (r *Rollout) nextStep() { r.Step, r.PausedAt = r.Step+1, time.Time{} }
