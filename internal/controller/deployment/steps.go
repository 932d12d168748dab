package deployment

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

func (rev *revision) forRollout() rollout.Revision {
	if rev == nil {
		return rollout.Revision{}
	}
	return rollout.Revision{APIObject: rev.ReplicaSet, Number: int64(rev.number())}
}

// RevisionOf numbers a ReplicaSet as its Deployment does.
func RevisionOf(rs *appsv1.ReplicaSet) rollout.Revision { return newRevision(rs).forRollout() }

// revisionNamed returns the revision with that name, or nil.
func (r *reconciler) revisionNamed(name string) *revision {
	for _, rev := range r.allRevisions() {
		if rev.Name == name {
			return rev
		}
	}
	return nil
}

func (r *reconciler) countPods(name string) (pods, available int) {
	if rev := r.revisionNamed(name); rev != nil {
		return rev.size, rev.available()
	}
	return 0, 0
}

// chooseCanary brings the latest revision up to date, and finds the one that goes
// through steps, if any does.
func (r *reconciler) chooseCanary(policy rollout.Policy) {
	concerns := func(rev *revision) bool { return r.gates.Rollouts && rollout.Concerns(policy, rev.forRollout()) }
	if r.Spec.Paused && len(r.old) > 0 {
		// A template that arrives during a pause waits for its end, and the rollout that was under way stands.
		newest := slices.MaxFunc(r.allRevisions(), func(a, b *revision) int { return cmp.Compare(a.number(), b.number()) })
		if newest != r.latest && concerns(newest) {
			r.canary = newest
			return
		}
	}
	if r.refreshLatest(); !concerns(r.latest) {
		return
	}
	if !r.Spec.Paused {
		r.ensureLatest()
	}
	r.canary = r.latest
}

// numberIsStored reports whether the revision is stored with its number, as its progress requires.
func (rev *revision) numberIsStored() bool {
	_, pending := rev.changedAnnotations[revisionAnnotation]
	return !pending
}

// advanceSteps moves the candidate through its steps, and reports whether its goal is recorded.
func (r *reconciler) advanceSteps(d *effect.Decision, policy rollout.Policy, pods *cluster.Store[*cluster.Pod], now time.Time) bool {
	subject := rollout.Subject{Workload: r.Deployment, Policy: policy, Latest: r.canary.forRollout(), Census: r.countPods}
	for _, rev := range r.allRevisions() {
		if rev != r.canary && rev.DeletionTimestamp == nil {
			subject.Others = append(subject.Others, rev.forRollout())
		}
	}
	r.steps = rollout.Open(subject)

	f := rollout.Facts{
		Total: r.replicas, Reach: r.replicas, Wanted: r.replicas, Suspended: r.Spec.Paused,
		Latest: r.canary.size, Available: r.canary.available(), Unsettled: r.revisionWithStaleStatus() != nil,
	}
	for _, rev := range r.allRevisions() {
		f.Unsettled = f.Unsettled || rev.size != int(rev.Status.Replicas)
		if rev.Name == r.steps.Goal().Stable {
			f.Stable = rev.size
		} else if rev != r.canary {
			f.Superseded += rev.size
		}
	}
	f.Finished = f.Latest == r.replicas && f.Available == r.replicas && f.Stable+f.Superseded == 0
	if !r.steps.Done {
		for _, pod := range pods.ControlledBy(r.canary.ReplicaSet) {
			f.Health.Note(pod, r.Spec.MinReadySeconds)
		}
	}
	return r.steps.Advance(d, f, now)
}

// scaleTowardsGoal takes one step towards a goal that shares the pods between two revisions.
func (r *reconciler) scaleTowardsGoal(goal rollout.Goal, stillRunning func(*appsv1.ReplicaSet) bool) {
	stable, candidate := r.revisionNamed(goal.Stable), r.canary
	candidate.minSize, stable.minSize = goal.Count, r.replicas-goal.Count
	switch {
	case r.usesRecreate() && candidate.minSize == 0:
		r.recreate(stable, stillRunning)
		return
	case r.usesRecreate() && (stable.minSize == 0 || stable.size == 0):
		r.recreate(candidate, stillRunning)
		return
	case r.revisionWithStaleStatus() != nil:
		return
	}
	for _, rev := range []*revision{stable, candidate} {
		if r.scaleUpWithinMaxSurge(rev, rev.minSize); rev.size > 0 {
			r.resize(rev, rev.size) // notes the replicas that it is sized for
		}
	}
	superseded := slices.DeleteFunc(slices.Clone(r.allRevisions()), func(rev *revision) bool { return rev == stable || rev == candidate })
	// Nobody waits for an unwanted canary to recover.
	r.scaleDown(append(superseded, candidate), r.maxReplicas(), (*revision).unhealthy)
	r.scaleDownWithinMaxUnavailable(slices.DeleteFunc(append(superseded, candidate, stable), func(rev *revision) bool { return rev.size <= rev.minSize }))
	// After a scale-down, the floor may keep so many stable pods that the canaries have no room.
	candidate.minSize = 0
	r.scaleDown([]*revision{candidate}, sum(r.allRevisions(), (*revision).pods)-r.maxReplicas(), (*revision).unhealthy)
}

// copyRolloutAnnotations gives every revision the Deployment's rollout annotations and no others,
// since "kubectl rollout undo" puts a revision's annotations in the Deployment's place.
func (r *reconciler) copyRolloutAnnotations() {
	for _, rev := range r.allRevisions() {
		for key := range rev.Annotations {
			if _, kept := r.Annotations[key]; !kept && rollout.IsPolicyKey(key) {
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
