package statefulset

import (
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// adoptGoal makes the rollout's goal the set's.
func (s *set) adoptGoal() {
	s.goal = s.steps.Goal()
	s.canaries = parseOrdinals(s.goal.Canaries)
	if s.goal.Stable != "" {
		s.current = s.history.Named(s.goal.Stable)
	}
}

// destined returns the revision that an ordinal at or above the partition is to run.
func (s *set) destined(ordinal int) *history.Revision {
	if s.goal.All || s.canaries.has(ordinal) {
		return s.history.Latest
	}
	return s.current
}

// due reports whether an update is to replace the pod.
func (s *set) due(pod member) bool {
	reachable := pod.ordinal >= s.partition() || s.goal.Aborted && s.isLatest(pod)
	return s.rolls() && reachable && history.RevisionOf(pod.Pod) != s.destined(pod.ordinal).PodLabel
}

// isSuperseded reports whether the pod is a canary of an earlier release.
func (s *set) isSuperseded(pod member) bool {
	return s.goal.Stable != "" && !s.isLatest(pod) && history.RevisionOf(pod.Pod) != s.current.PodLabel
}

// failedCanaries returns those that are unready and no longer wanted. They go out of turn,
// since they may be why a pod below them is unready.
func (s *set) failedCanaries() []member {
	if s.goal.Stable == "" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.wanted), func(pod member) bool { return history.RevisionOf(pod.Pod) == s.current.PodLabel || !s.beyondHope(pod) })
}

// advance moves the set through its steps, and reports whether its goal is recorded.
func (s *set) advance(d *effect.Decision, now time.Time) bool {
	total := s.end - s.first
	f := rollout.Facts{
		Total: total, Wanted: total, Reach: max(s.end-s.partition(), 0), Pick: s.pick, OnDelete: !s.rolls(),
		Surplus: len(s.surplus), Unsettled: len(s.surplus) > 0, Finished: len(s.wanted) == total,
	}
	var others rollout.Health
	for _, pod := range s.wanted {
		f.Finished = f.Finished && s.isLatest(pod) && s.healthy(pod)
		f.Unsettled = f.Unsettled || s.due(pod) && !s.isLatest(pod)
		if s.isLatest(pod) {
			f.Health.Note(pod.Pod, s.Spec.MinReadySeconds)
		} else if s.healthy(pod) {
			others.Note(pod.Pod, s.Spec.MinReadySeconds)
		}
		switch {
		case !pod.Active():
		case pod.ordinal < s.partition(), s.goal.Stable != "" && history.RevisionOf(pod.Pod) == s.current.PodLabel:
			f.Stable++
		case !s.isLatest(pod):
			f.Superseded++
		case s.healthy(pod):
			f.Available++
			fallthrough
		default:
			f.Latest++
		}
	}
	f.Prerequisite = others.LastAvailable
	recorded := s.steps.Advance(d, f, now)
	s.adoptGoal()
	return recorded
}

// pick is a rollout.Picker. It prefers pods that are new already, and then the highest ordinals.
func (s *set) pick(recorded string, least, most int) (string, int) {
	reachable := between(s.partition(), s.end)
	var updated ordinals
	for _, pod := range s.wanted {
		switch last := len(updated) - 1; {
		case !pod.Active() || !s.isLatest(pod) || !reachable.has(pod.ordinal):
		case last > 0 && updated[last] == pod.ordinal:
			updated[last]++
		default:
			updated = append(updated, pod.ordinal, pod.ordinal+1)
		}
	}
	for _, pod := range s.surplus {
		// A canary that is being scaled away gets no successor until it has gone.
		least -= int(workload.One(pod.Active() && s.isLatest(pod)))
	}
	kept := parseOrdinals(recorded).within(reachable)
	count := min(max(kept.size(), least), most)
	var chosen ordinals
	for _, source := range []ordinals{kept.within(updated), updated, kept, reachable} {
		chosen = chosen.with(source.without(chosen).highest(count - chosen.size()))
	}
	return chosen.String(), chosen.size()
}
