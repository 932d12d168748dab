package plan

import (
	"fmt"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
)

// milestones are the lines of the timeline that come from the figures.
func (t *simulation) milestones(r *Report) (moments []Moment) {
	var evicted, preempted disruptions
	bystanders, last := 0, 0.0
	for _, w := range r.Workloads {
		a := t.workloads.stats[w.ref]
		evicted = disruptions{count: evicted.count + a.evicted.count, first: effect.Earliest(evicted.first, a.evicted.first)}
		preempted = disruptions{count: preempted.count + a.preempted.count, first: effect.Earliest(preempted.first, a.preempted.first)}
		switch {
		case w.Reason == why.StepsIgnored, w.Reason == why.BadSteps, w.Reason == why.Horizon:
		case w.Outcome == Stuck:
			moments = append(moments, Moment{w.Seconds, fmt.Sprintf("%s gets no further, with %d of %d available", w.ref, w.EndAvailable, w.Wanted)})
		case w.Gone:
		case w.Outcome == Complete && w.inManifests:
			moments = append(moments, Moment{w.Seconds, w.ref.String() + " is complete"})
		case w.Outcome == Complete:
			bystanders, last = bystanders+1, max(last, w.Seconds)
		}
	}
	var first []Moment
	for i, o := range []disruptions{evicted, preempted} {
		if o.count > 0 {
			first = append(first, Moment{seconds(max(o.first.Sub(t.origin), 0)), fmt.Sprintf("%s is %s", text.Plural(o.count, "a pod", fmt.Sprintf("the first of %d pods", o.count)), []string{"evicted", "preempted"}[i])})
		}
	}
	if bystanders > 0 {
		moments = append(moments, Moment{last, fmt.Sprintf("%s %s settled again", text.Count(bystanders, "workload"), text.Plural(bystanders, "has", "have"))})
	}
	return append(first, moments...)
}

// addToTimeline records that something is happening at the current simulated time.
func (t *simulation) addToTimeline(format string, args ...any) {
	t.timeline = append(t.timeline, Moment{seconds(t.elapsed()), fmt.Sprintf(format, args...)})
}
