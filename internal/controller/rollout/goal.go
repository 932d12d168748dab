package rollout

// Goal is how a workload's pods are to be shared between two revisions. No other keeps any.
type Goal struct {
	// Stable has the pods that are not Count. It is "" if there is nothing to return to.
	Stable string
	// Count pods run the latest revision, and Canaries says which.
	Count    int
	Canaries string
	// All is set if every pod is to run it, and Plain if no step has had a say in that,
	// so that it can be done in stock's way.
	All bool
	// Plain is set if every pod is to be updated and no steps are in effect, so that the controller can follow
	// stock's algorithm exactly.
	Plain   bool
	Aborted bool
}

// Goal returns the goal as last recorded. That of a nil Rollout is stock's.
func (r *Rollout) Goal() Goal {
	if r == nil || !r.canAbort() {
		return Goal{All: true, Plain: true}
	}
	updateAll := r.pastSteps() && r.HeldTarget == nil && !r.Aborted
	return Goal{
		Stable:   r.Stable,
		Count:    r.Count,
		Canaries: r.Canaries,
		All:      updateAll,
		Plain:    updateAll && len(r.Course()) == 0,
		Aborted:  r.Aborted,
	}
}

// updateHold pins the number of new pods where it is, or lets go of it.
func (r *Rollout) updateHold() {
	misconfigured := r.ConfigError != "" && !r.SkipSteps
	specPaused := r.Frozen == FrozenSpecPaused && len(r.Course()) > 0
	held := misconfigured || specPaused || r.podsHaveFailed()
	switch {
	case !held || r.Aborted:
		r.HeldTarget = nil
	case r.HeldTarget != nil:
		// The hold continues.
	case r.Reached && r.Target != nil && !r.pastSteps():
		// The step has all its canaries. Keeping its target lets a percentage follow scaling.
		r.HeldTarget = r.Target
	default:
		r.HeldTarget = r.newTarget(Step{Kind: Pods, Amount: r.observed.Latest})
	}
}

func (r *Rollout) newTarget(step Step) *Target {
	total := r.observed.Total
	return &Target{Step: step, CoversAll: total > 0 && step.PodsOutOf(total) == total}
}

// updateGoal works out how many pods are to be new, and which.
func (r *Rollout) updateGoal(before *Progress) {
	step := r.Course().podStepAt(r.Step)
	targetChanged := r.canAdvance() && (r.Target == nil || r.Target.Step != step)
	if targetChanged {
		r.Target = r.newTarget(step)
	}
	r.Canaries, r.Count = r.chooseCanaries(before)
	r.Most = max(r.Most, r.Count)
	r.Reached = r.sameGoal(before) && (before.Reached || r.podsMatchGoal())

	// A pause has its own event, which runStep records.
	atPause := !r.pastSteps() && r.Course()[r.Step].IsPause()
	if targetChanged && len(r.Course()) > 0 && !atPause {
		r.stepEvent("RolloutStep")
	}
}

// chooseCanaries turns the active target into a set of canaries and their number.
func (r *Rollout) chooseCanaries(before *Progress) (canaries string, count int) {
	observed := &r.observed
	if r.Aborted {
		return "", 0
	}
	if r.Goal().All {
		return "", observed.Reach
	}

	target := r.activeTarget()
	limit := observed.Reach
	if !target.CoversAll {
		// One stable pod remains, so that scaling down never completes the rollout.
		limit = min(limit, max(observed.Total-1, 0))
	}
	// A number is capped only by the limit, since a DaemonSet's new template can match more nodes than its old one.
	count = target.Step.Amount
	if target.Step.Kind == Percent {
		count = target.Step.PodsOutOf(observed.Total)
	}
	count = min(count, limit)

	switch {
	case observed.Pick == nil:
		return "", count
	case target.Step == before.activeTarget().Step:
		// Existing canaries stay even if scaling has lowered the count. Only a new target moves any back.
		return observed.Pick(before.Canaries, count, limit)
	default:
		return observed.Pick(before.Canaries, count, count)
	}
}

// sameGoal reports whether the facts, which go by the goal that was recorded, still apply.
func (r *Rollout) sameGoal(before *Progress) bool {
	return r.Count == before.Count && r.Canaries == before.Canaries && r.activeTarget().Step == before.activeTarget().Step
}

// podsMatchGoal reports whether the pods are as the goal has them, and the new ones available.
func (r *Rollout) podsMatchGoal() bool {
	observed := &r.observed
	if observed.Unsettled {
		return false
	}
	// Without an eligible node the count is zero, which must not pass for having the step's canaries.
	if observed.Stranded && r.activeTarget().Step.Amount != 0 {
		return false
	}
	canariesMatch := observed.Latest == r.Count && observed.Available == r.Count
	othersMatch := observed.Superseded == 0 && observed.Stable == observed.Wanted-r.Count
	return canariesMatch && othersMatch
}

// canariesHealthy reports whether the rollout has got where it was going, and its new pods are available.
func (r *Rollout) canariesHealthy() bool { return r.Reached && r.observed.Available >= r.Count }
