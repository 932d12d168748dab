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
func RevisionOf(rs *appsv1.ReplicaSet) rollout.Revision { return revisionOf(rs).forRollout() }

// named returns the revision with that name, or nil.
func (r *release) named(name string) *revision {
	for _, rev := range r.all() {
		if rev.Name == name {
			return rev
		}
	}
	return nil
}

func (r *release) census(name string) (pods, available int) {
	if rev := r.named(name); rev != nil {
		return rev.size, rev.available()
	}
	return 0, 0
}

// chooseCandidate brings the latest revision up to date, and finds the one that goes
// through steps, if any does.
func (r *release) chooseCandidate(policy rollout.Policy) {
	concerns := func(rev *revision) bool { return r.gates.Rollouts && rollout.Concerns(policy, rev.forRollout()) }
	if r.Spec.Paused && len(r.old) > 0 {
		// A template that arrives during a pause waits for its end, and the rollout that was under way stands.
		newest := slices.MaxFunc(r.all(), func(a, b *revision) int { return cmp.Compare(a.number(), b.number()) })
		if newest != r.latest && concerns(newest) {
			r.candidate = newest
			return
		}
	}
	if r.refreshLatest(); !concerns(r.latest) {
		return
	}
	if !r.Spec.Paused {
		r.ensureLatest()
	}
	r.candidate = r.latest
}

// numbered reports whether the revision is stored with its number, as its progress requires.
func (rev *revision) numbered() bool {
	_, pending := rev.newAnnotations[revisionAnnotation]
	return !pending
}

// advance moves the candidate through its steps, and reports whether its goal is recorded.
func (r *release) advance(d *effect.Decision, policy rollout.Policy, pods *cluster.Store[*cluster.Pod], now time.Time) bool {
	subject := rollout.Subject{Workload: r.Deployment, Policy: policy, Latest: r.candidate.forRollout(), Census: r.census}
	for _, rev := range r.all() {
		if rev != r.candidate && rev.DeletionTimestamp == nil {
			subject.Others = append(subject.Others, rev.forRollout())
		}
	}
	r.steps = rollout.Open(subject)

	f := rollout.Facts{
		Total: r.replicas, Reach: r.replicas, Wanted: r.replicas, Suspended: r.Spec.Paused,
		Latest: r.candidate.size, Available: r.candidate.available(), Unsettled: r.lagging() != nil,
	}
	for _, rev := range r.all() {
		f.Unsettled = f.Unsettled || rev.size != int(rev.Status.Replicas)
		if rev.Name == r.steps.Goal().Stable {
			f.Stable = rev.size
		} else if rev != r.candidate {
			f.Superseded += rev.size
		}
	}
	f.Finished = f.Latest == r.replicas && f.Available == r.replicas && f.Stable+f.Superseded == 0
	if !r.steps.Done {
		for _, pod := range pods.ControlledBy(r.candidate.ReplicaSet) {
			f.Health.Note(pod, r.Spec.MinReadySeconds)
		}
	}
	return r.steps.Advance(d, f, now)
}

// pursue takes one step towards a goal that shares the pods between two revisions.
func (r *release) pursue(goal rollout.Goal, stillRunning func(*appsv1.ReplicaSet) bool) {
	stable, candidate := r.named(goal.Stable), r.candidate
	candidate.keep, stable.keep = goal.Count, r.replicas-goal.Count
	switch {
	case r.recreates() && candidate.keep == 0:
		r.replaceWith(stable, stillRunning)
		return
	case r.recreates() && (stable.keep == 0 || stable.size == 0):
		r.replaceWith(candidate, stillRunning)
		return
	case r.lagging() != nil:
		return
	}
	for _, rev := range []*revision{stable, candidate} {
		if r.grow(rev, rev.keep); rev.size > 0 {
			r.resize(rev, rev.size) // notes the replicas that it is sized for
		}
	}
	superseded := slices.DeleteFunc(slices.Clone(r.all()), func(rev *revision) bool { return rev == stable || rev == candidate })
	// Nobody waits for an unwanted canary to recover.
	r.take(append(superseded, candidate), r.ceiling(), (*revision).unhealthy)
	r.shrink(slices.DeleteFunc(append(superseded, candidate, stable), func(rev *revision) bool { return rev.size <= rev.keep }))
	// After a scale-down, the floor may keep so many stable pods that the canaries have no room.
	candidate.keep = 0
	r.take([]*revision{candidate}, sum(r.all(), (*revision).pods)-r.ceiling(), (*revision).unhealthy)
}

// mirrorPolicy gives every revision the Deployment's rollout annotations and no others,
// since "kubectl rollout undo" puts a revision's annotations in the Deployment's place.
func (r *release) mirrorPolicy() {
	for _, rev := range r.all() {
		for key := range rev.Annotations {
			if _, kept := r.Annotations[key]; !kept && rollout.IsPolicyKey(key) {
				rev.droppedAnnotations = append(rev.droppedAnnotations, key)
			}
		}
		slices.Sort(rev.droppedAnnotations)
		for key, value := range r.Annotations {
			if rollout.IsPolicyKey(key) {
				rev.annotate(key, value)
			}
		}
	}
}
