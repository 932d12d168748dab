package deployment

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// forRollout converts the revision for package rollout. A nil revision gives the zero value.
func (rev *revision) forRollout() rollout.Revision {
	if rev == nil {
		return rollout.Revision{}
	}
	return rollout.Revision{APIObject: rev.ReplicaSet, Number: int64(rev.number())}
}

// RevisionOf returns a ReplicaSet with the number in its deployment.kubernetes.io/revision annotation.
// The number is 0 if the annotation is missing.
func RevisionOf(rs *appsv1.ReplicaSet) rollout.Revision { return newRevision(rs).forRollout() }

// revisionNamed returns the revision whose ReplicaSet has the given name, or nil.
func (r *reconciler) revisionNamed(name string) *revision {
	for _, rev := range r.allRevisions() {
		if rev.Name == name {
			return rev
		}
	}
	return nil
}

// countPods returns the size and the available pods of the named revision, or zeros if there is no such revision.
func (r *reconciler) countPods(name string) (pods, available int) {
	if rev := r.revisionNamed(name); rev != nil {
		return rev.size, rev.available()
	}
	return 0, 0
}

// chooseCanary sets r.canary if a revision goes through steps. It also refreshes the latest revision, unless that
// revision has to wait for the Deployment to be resumed.
func (r *reconciler) chooseCanary(policy rollout.Policy) {
	usesSteps := func(rev *revision) bool { return r.gates.Rollouts && rollout.IsTracked(policy, rev.forRollout()) }
	if r.Spec.Paused && len(r.old) > 0 {
		// A template that is set while spec.paused is true waits until the Deployment is resumed. Until then, the
		// rollout that was in progress stays the current one.
		highest := slices.MaxFunc(r.allRevisions(), byNumber)
		if highest != r.latest && usesSteps(highest) {
			r.canary = highest
			return
		}
	}
	r.refreshLatest()
	if !usesSteps(r.latest) {
		return
	}
	if !r.Spec.Paused {
		r.ensureLatest()
	}
	r.canary = r.latest
}

// numberIsStored reports whether the ReplicaSet exists and has its final revision number. A rollout's progress
// includes the UID and that number, so it cannot be recorded any earlier.
func (rev *revision) numberIsStored() bool {
	_, pending := rev.changedAnnotations[revisionAnnotation]
	return !pending
}

// storeCanary creates or renumbers the canary's ReplicaSet, and moves no pods.
func (r *reconciler) storeCanary(d *effect.Decision, in controller.Input) {
	if r.hasNameCollision() {
		d.Status = r.incrementCollisionCount()
		return
	}
	d.Then(r.canary.writes(r.Deployment)...)
	if err := r.createRefusal(in); err != nil {
		d.Status = r.reportRefusedCreate(err, in.Now)
	}
}

// advanceSteps opens the canary's rollout and advances it. It reports whether the goal is already recorded.
// If it is not, the decision has the write that records it, and no pod may move yet.
func (r *reconciler) advanceSteps(d *effect.Decision, policy rollout.Policy, now time.Time) (recorded bool) {
	subject := rollout.Input{Workload: r.Deployment, Policy: policy, Latest: r.canary.forRollout(), CountPods: r.countPods}
	for _, rev := range r.allRevisions() {
		if rev != r.canary && rev.DeletionTimestamp == nil {
			subject.OldRevisions = append(subject.OldRevisions, rev.forRollout())
		}
	}
	r.steps = rollout.Load(subject)
	return r.steps.Advance(d, r.observePods(), now)
}

// observePods describes the Deployment's pods to package rollout. The counts come from the ReplicaSets, so they
// are unsettled until every ReplicaSet has as many pods as it wants.
func (r *reconciler) observePods() rollout.Observation {
	observed := rollout.Observation{
		Replicas:         r.replicas,
		Updatable:        r.replicas,
		Desired:          r.replicas,
		Updated:          r.canary.size,
		UpdatedAvailable: r.canary.available(),
		CountsStale:      r.hasStaleStatus(),
		SpecPaused:       r.Spec.Paused,
	}
	stableName := r.steps.Goal().Stable
	for _, rev := range r.allRevisions() {
		if rev.size != int(rev.Status.Replicas) {
			observed.CountsStale = true
		}
		if rev.Name == stableName {
			observed.Stable = rev.size
		} else if rev != r.canary {
			observed.Superseded += rev.size
		}
	}
	observed.FullyUpdated = observed.Updated == r.replicas && observed.UpdatedAvailable == r.replicas &&
		observed.Stable+observed.Superseded == 0
	if !r.steps.Done {
		for _, pod := range r.view.Pods.ControlledBy(r.canary.ReplicaSet) {
			observed.Health.Add(pod, r.Spec.MinReadySeconds)
		}
	}
	return observed
}

// scaleTowardsGoal does one round of scaling towards a goal, which divides spec.replicas between the canary and
// the stable revision. Every other revision is scaled down to zero.
func (r *reconciler) scaleTowardsGoal(goal rollout.Goal) {
	stable := r.revisionNamed(goal.Stable)
	stable.minSize = r.replicas - goal.Count
	r.canary.minSize = goal.Count

	// A Recreate Deployment cannot have steps, but its rollout can be held or aborted.
	recreating := usesRecreate(r.Deployment)
	switch {
	case recreating && r.canary.minSize == 0:
		r.recreate(stable)
	case recreating && (stable.minSize == 0 || stable.size == 0):
		r.recreate(r.canary)
	case !r.hasStaleStatus():
		r.rollTowardsGoal(stable, r.canary)
	}
}

// rollTowardsGoal moves both revisions towards their minSize, within maxSurge and maxUnavailable.
func (r *reconciler) rollTowardsGoal(stable, canary *revision) {
	for _, rev := range []*revision{stable, canary} {
		r.scaleUpWithinMaxSurge(rev, rev.minSize)
		if rev.size > 0 {
			// This updates the desired-replicas and max-replicas annotations, even if the size is unchanged.
			r.resize(rev, rev.size)
		}
	}

	// Pods are removed from the superseded revisions first, then from the canary, and last from the
	// stable revision.
	outgoing := slices.DeleteFunc(slices.Clone(r.allRevisions()), func(rev *revision) bool { return rev == stable || rev == canary })
	outgoing = append(outgoing, canary)
	// Unhealthy canaries beyond the goal are removed at once, because nothing is gained if they recover.
	r.scaleDown(outgoing, r.maxReplicas(), (*revision).unhealthy)
	outgoing = append(outgoing, stable)
	outgoing = slices.DeleteFunc(outgoing, func(rev *revision) bool { return rev.size <= rev.minSize })
	r.scaleDownWithinMaxUnavailable(outgoing)

	// After spec.replicas is lowered, maxUnavailable may keep so many stable pods that the total still exceeds
	// maxSurge. Unhealthy canaries then have to go, even if the goal wants them.
	canary.minSize = 0
	excess := sum(r.allRevisions(), (*revision).wantedSize) - r.maxReplicas()
	r.scaleDown([]*revision{canary}, excess, (*revision).unhealthy)
}

// copyRolloutAnnotations makes the rollout annotations of every revision equal to the Deployment's. "kubectl
// rollout undo" replaces the Deployment's annotations with a revision's, and would otherwise change the steps.
func (r *reconciler) copyRolloutAnnotations() {
	for _, rev := range r.allRevisions() {
		for key := range rev.Annotations {
			_, onDeployment := r.Annotations[key]
			if !onDeployment && rollout.IsPolicyKey(key) {
				rev.removedAnnotations = append(rev.removedAnnotations, key)
			}
		}
		slices.Sort(rev.removedAnnotations)
		for key, value := range r.Annotations {
			if rollout.IsPolicyKey(key) {
				rev.annotate(key, value)
			}
		}
	}
}
