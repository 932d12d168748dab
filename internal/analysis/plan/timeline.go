package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
)

// addToTimeline records that something is happening at the current simulated time.
func (s *simulation) addToTimeline(format string, args ...any) {
	s.timeline = append(s.timeline, Moment{seconds(s.elapsed()), fmt.Sprintf(format, args...)})
}

// addMilestone records a milestone of a rollout. It moves the workload's reported time on, even if no pod changes.
func (s *simulation) addMilestone(event *effect.Event) {
	stats := s.workloads.named(event.InvolvedObject)
	stats.lastChange = s.sim.Now()
	if event.Reason == "RolloutPaused" || event.Type == corev1.EventTypeWarning {
		message := fmt.Sprintf("%s: %s", event.InvolvedObject, event.Message)
		stats.milestones = append(stats.milestones, Moment{seconds(s.elapsed()), message})
	}
}

// timelineOf returns the report's timeline, which is never nil. It leaves out the workloads that the change does
// not affect.
func (s *simulation) timelineOf(report *Report) []Moment {
	moments := append([]Moment{}, s.timeline...)
	moments = append(moments, s.launcher.orderMoments()...)
	for _, w := range report.Workloads {
		if w.affected {
			moments = append(moments, s.workloads.find(w.ref).milestones...)
		}
	}
	moments = append(moments, s.disruptionMoments(report)...)
	moments = append(moments, outcomeMoments(report)...)
	slices.SortStableFunc(moments, func(a, b Moment) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return moments
}

// disruptionMoments returns the timeline's entries for the first eviction and the first preemption.
func (s *simulation) disruptionMoments(report *Report) (moments []Moment) {
	var evicted, preempted disruptions
	for _, w := range report.Workloads {
		if stats := s.workloads.find(w.ref); w.affected {
			evicted.addTotals(stats.evicted)
			preempted.addTotals(stats.preempted)
		}
	}
	if evicted.count > 0 {
		moments = append(moments, s.firstDisruption(evicted, "evicted"))
	}
	if preempted.count > 0 {
		moments = append(moments, s.firstDisruption(preempted, "preempted"))
	}
	return moments
}

func (s *simulation) firstDisruption(d disruptions, verb string) Moment {
	subject := text.Plural(d.count, "a pod", fmt.Sprintf("the first of %d pods", d.count))
	// The time comes from a condition, which is in whole seconds, so it can be slightly before the origin.
	return Moment{seconds(max(d.first.Sub(s.origin), 0)), subject + " is " + verb}
}

// outcomeMoments returns the timeline's entries for when workloads complete or get stuck. The workloads that
// complete and are not in the manifests share one entry.
func outcomeMoments(report *Report) (moments []Moment) {
	var others int
	var othersSeconds float64
	for _, w := range report.Workloads {
		switch {
		case w.Reason == why.StepsIgnored, w.Reason == why.BadSteps, w.Reason == why.Horizon:
			// These workloads are reported as stuck, but there is no moment at which they stopped.
		case w.Outcome == Stuck:
			message := fmt.Sprintf("%s gets no further, with %d of %d available", w.ref, w.EndAvailable, w.Wanted)
			moments = append(moments, Moment{w.Seconds, message})
		case w.Gone, w.Outcome == Unchanged:
		case w.inManifests:
			moments = append(moments, Moment{w.Seconds, w.ref.String() + " is complete"})
		default:
			others++
			othersSeconds = max(othersSeconds, w.Seconds)
		}
	}
	if others > 0 {
		message := fmt.Sprintf("%s %s settled again", text.Count(others, "workload"), text.Plural(others, "has", "have"))
		moments = append(moments, Moment{othersSeconds, message})
	}
	return moments
}
