package statefulset

import (
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// loadGoal makes the rollout's goal the set's.
func (s *reconciler) loadGoal() {
	s.goal = s.steps.Goal()
	s.canaries = parseOrdinals(s.goal.Canaries)
	if s.goal.Stable != "" {
		s.current = s.history.Named(s.goal.Stable)
	}
}

// goalRevision returns the revision that an ordinal at or above the partition is to run.
func (s *reconciler) goalRevision(ordinal int) *history.Revision {
	if s.goal.All || s.canaries.has(ordinal) {
		return s.history.Latest
	}
	return s.current
}

// needsUpdate reports whether an update is to replace the pod.
func (s *reconciler) needsUpdate(pod ordinalPod) bool {
	reachable := pod.ordinal >= s.partition() || s.goal.Aborted && s.isLatest(pod)
	return s.usesRollingUpdate() && reachable && history.RevisionOf(pod.Pod) != s.goalRevision(pod.ordinal).PodLabel
}

// isSupersededCanary reports whether the pod is a canary of an earlier release.
func (s *reconciler) isSupersededCanary(pod ordinalPod) bool {
	return s.goal.Stable != "" && !s.isLatest(pod) && history.RevisionOf(pod.Pod) != s.current.PodLabel
}

// failedCanaries returns those that are unready and no longer wanted. They go out of turn,
// since they may be why a pod below them is unready.
func (s *reconciler) failedCanaries() []ordinalPod {
	if s.goal.Stable == "" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.replicas), func(pod ordinalPod) bool {
		return history.RevisionOf(pod.Pod) == s.current.PodLabel || !s.mustReplace(pod)
	})
}

// advanceSteps moves the set through its steps, and reports whether its goal is recorded.
func (s *reconciler) advanceSteps(d *effect.Decision, now time.Time) bool {
	total := s.endOrdinal - s.startOrdinal
	f := rollout.Facts{
		Total: total, Wanted: total, Reach: max(s.endOrdinal-s.partition(), 0), Pick: s.pickCanaries, OnDelete: !s.usesRollingUpdate(),
		Surplus: len(s.condemned), Unsettled: len(s.condemned) > 0, Finished: len(s.replicas) == total,
	}
	var others rollout.Health
	for _, pod := range s.replicas {
		f.Finished = f.Finished && s.isLatest(pod) && s.isHealthy(pod)
		f.Unsettled = f.Unsettled || s.needsUpdate(pod) && !s.isLatest(pod)
		if s.isLatest(pod) {
			f.Health.Note(pod.Pod, s.Spec.MinReadySeconds)
		} else if s.isHealthy(pod) {
			others.Note(pod.Pod, s.Spec.MinReadySeconds)
		}
		switch {
		case !pod.Active():
		case pod.ordinal < s.partition(), s.goal.Stable != "" && history.RevisionOf(pod.Pod) == s.current.PodLabel:
			f.Stable++
		case !s.isLatest(pod):
			f.Superseded++
		case s.isHealthy(pod):
			f.Available++
			fallthrough
		default:
			f.Latest++
		}
	}
	f.Prerequisite = others.LastAvailable
	recorded := s.steps.Advance(d, f, now)
	s.loadGoal()
	return recorded
}

// pickCanaries is a rollout.Picker. It prefers pods that are new already, and then the highest ordinals.
func (s *reconciler) pickCanaries(recorded string, least, most int) (string, int) {
	reachable := ordinalRange(s.partition(), s.endOrdinal)
	var updated ordinalSet
	for _, pod := range s.replicas {
		switch last := len(updated) - 1; {
		case !pod.Active() || !s.isLatest(pod) || !reachable.has(pod.ordinal):
		case last > 0 && updated[last] == pod.ordinal:
			updated[last]++
		default:
			updated = append(updated, pod.ordinal, pod.ordinal+1)
		}
	}
	for _, pod := range s.condemned {
		// A canary that is being scaled away gets no successor until it has gone.
		least -= int(workload.One(pod.Active() && s.isLatest(pod)))
	}
	kept := parseOrdinals(recorded).intersection(reachable)
	count := min(max(kept.size(), least), most)
	var chosen ordinalSet
	for _, source := range []ordinalSet{kept.intersection(updated), updated, kept, reachable} {
		chosen = chosen.union(source.difference(chosen).highest(count - chosen.size()))
	}
	return chosen.String(), chosen.size()
}
