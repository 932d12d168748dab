package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// report returns the result of the simulation. It copies what it takes from the workloadStats, because
// findMoreNodes may continue the simulation afterwards.
func (s *simulation) report(settled bool) *Report {
	report := s.newReport(settled)
	explainer := s.explainer(settled)
	for _, ref := range slices.SortedFunc(maps.Keys(s.workloads.stats), compareRefs) {
		s.addWorkload(report, explainer, s.workloads.stats[ref])
	}
	for _, m := range s.models {
		m.addToReport(report, explainer)
	}
	slices.SortStableFunc(report.Workloads, func(a, b *Workload) int { return cmp.Compare(a.rank(), b.rank()) })

	report.Timeline = slices.Concat(s.timeline, s.disruptionMoments(report), outcomeMoments(report))
	slices.SortStableFunc(report.Timeline, func(a, b Moment) int { return cmp.Compare(a.Seconds, b.Seconds) })

	report.Unmodelled = append(report.Unmodelled, s.unmodelled(report)...)
	slices.SortFunc(report.Unmodelled, func(a, b Remark) int {
		return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	})
	return report
}

// newReport returns a report that describes the cluster and the change, and has no workloads yet.
func (s *simulation) newReport(settled bool) *Report {
	report := &Report{
		Verdict: OK,
		Settled: settled,
		Cluster: Cluster{
			Nodes:  len(s.baseline.nodes),
			Pods:   len(s.baseline.start.Of(cluster.KindPod)),
			Muster: append([]string{}, s.baseline.managedBy.Controllers()...),
		},
		Changes:   s.change.describe(),
		Workloads: []*Workload{},
		Drains:    []*Drain{},
		Warnings:  slices.Clone(s.change.warnings),
		Unread:    slices.Clone(s.change.unread),

		namespace:           s.baseline.namespace,
		zonesBefore:         s.zonesBefore,
		zonesAfter:          s.zones(),
		preemptedUnmodelled: s.tracker.preemptedUnmodelled,
	}
	switch {
	case settled:
	case s.tracker.failedPods > maxFailedPods:
		report.Horizon = seconds(s.elapsed())
	default:
		report.Horizon = seconds(s.baseline.horizon)
	}
	return report
}

// compareRefs orders objects by namespace, then name, then kind.
func compareRefs(a, b cluster.Ref) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), a.Compare(b))
}

// rank is lowest for the workloads that a reader most needs to see.
func (w *Workload) rank() int {
	switch {
	case w.Outcome == Stuck:
		return 0
	case w.Downtime:
		return 1
	case w.Preempted > 0:
		return 2
	case w.Outcome != Unchanged && w.inManifests:
		return 3
	case w.Outcome != Unchanged:
		return 4
	}
	return 5
}

// addWorkload decides a workload's outcome. It adds the workload to the report if it is in the manifests or the
// change affected it, and updates the report's Verdict and AlreadyBroken.
func (s *simulation) addWorkload(report *Report, explainer *why.Explainer, stats *workloadStats) {
	object := s.get(stats.ref)
	after := healthOf(s.sim.View(), object, s.sim.Now())
	w := s.describeWorkload(stats, object, after)
	affected := !stats.lastChange.IsZero()
	badAnnotations := s.explainBadAnnotations(stats, object)
	switch {
	case badAnnotations != nil:
		w.Outcome = Stuck
		w.Why = badAnnotations
	case stats.endsHealthy(after):
		if affected || stats.edited {
			w.Outcome = Complete
		}
	case stats.alreadyBroken && !stats.edited && after.unavailable <= stats.before.unavailable:
		// The change made it no worse. It is listed as a workload too only if the change disrupted its pods.
		report.AlreadyBroken = append(report.AlreadyBroken, explainUnhealthy(explainer, stats.ref, report.Settled))
		affected = stats.preempted.count+stats.evicted.count > 0
	default:
		w.Outcome = Stuck
		w.Why = new(explainUnhealthy(explainer, stats.ref, report.Settled))
	}
	if w.Outcome == Stuck {
		w.Reason = cmp.Or(w.Why.Reason, why.Unknown)
		report.Verdict = GetsStuck
	}
	if stats.inManifests || affected || w.Outcome == Stuck {
		report.Workloads = append(report.Workloads, w)
		report.Seconds = max(report.Seconds, w.Seconds)
	}
}

// endsHealthy reports whether nothing is wrong with a workload at the end of the simulation.
func (w *workloadStats) endsHealthy(after health) bool {
	// The podTracker's count is checked too, because the status may not yet reflect the loss of a node.
	// A node that a rollout leaves out is excused only if the change is not what made its pod unavailable.
	if w.available < after.wanted-min(after.left.Unavailable, w.before.unavailable) {
		return false
	}
	// A paused rollout is not a problem if it has all its pods, and is not one that the scenario asks for.
	isHarmlessPause := after.outcome == status.Paused && after.unavailable == 0 && !w.edited
	return after.outcome == status.Complete || isHarmlessPause
}

// explainUnhealthy explains a workload as "muster why" would. If it was still progressing when the plan was cut
// off, the explanation blames the horizon instead.
func explainUnhealthy(explainer *why.Explainer, ref cluster.Ref, settled bool) why.Explanation {
	explanation := explainer.Explain(explainer.View.Get(ref))
	if settled || explanation.State >= why.Waiting {
		return explanation
	}
	return why.StuckExplanation(explanation.Ref, explanation.Summary, why.Horizon,
		"it is still on its way when the plan ends", "look further ahead with --horizon")
}

// explainBadAnnotations returns an explanation if an edited workload has rollout annotations that are invalid, or
// that no controller would honour. Otherwise it returns nil.
func (s *simulation) explainBadAnnotations(stats *workloadStats, object cluster.APIObject) *why.Explanation {
	if !stats.edited || !workload.HasRollouts(stats.ref.Kind) {
		return nil
	}
	policy := rollout.PolicyOf(object, registry.SpecOf(object))
	switch {
	case policy.Annotated && !s.baseline.managedBy.Manages(object):
		return new(why.StuckExplanation(stats.ref, "every pod would be replaced without a pause", why.StepsIgnored,
			s.baseline.managedBy.WhyUnmanaged(object), "remove the annotations", "have Muster serve that kind"))
	case policy.ConfigError != "":
		return new(why.StuckExplanation(stats.ref, "its releases would be held", why.BadSteps,
			policy.ConfigError, "correct the annotation"))
	}
	return nil
}

// describeWorkload returns a workload's figures, with the outcome Unchanged. object is nil if it has been deleted.
func (s *simulation) describeWorkload(stats *workloadStats, object cluster.APIObject, after health) *Workload {
	// Scaling to zero is not downtime, but the removal of a pod that has no controller is.
	shouldHavePods := after.wanted > 0 || stats.ref.Kind == cluster.KindPod
	w := &Workload{
		Kind:      stats.ref.Kind.String(),
		Namespace: stats.ref.Namespace,
		Name:      stats.ref.Name,
		Outcome:   Unchanged,

		Wanted:         after.wanted,
		StartAvailable: stats.startAvailable,
		MinAvailable:   stats.minAvailable,
		EndAvailable:   stats.available,
		Downtime:       shouldHavePods && stats.dropsToNone(),
		NotUpdated:     after.notUpdated,
		Left:           after.left,
		Gone:           object == nil || object.GetDeletionTimestamp() != nil,

		PeakPods:     stats.peakPods,
		PeakRequests: stats.peakRequests,
		ZonesBefore:  stats.zonesBefore,
		ZonesAfter:   maps.Clone(stats.zones),

		Preempted:     stats.preempted.count,
		PreemptedPods: slices.Clone(stats.preempted.names),
		Evicted:       stats.evicted.count,
		EvictedPods:   slices.Clone(stats.evicted.names),

		ref:         stats.ref,
		inManifests: stats.inManifests,
	}
	if !stats.lastChange.IsZero() {
		w.Seconds = seconds(stats.lastChange.Sub(s.origin))
		w.TimeToReady = stats.timeToReady
		w.chart = s.chartOf(stats, object, after.wanted)
	}
	return w
}

func (s *simulation) chartOf(stats *workloadStats, object cluster.APIObject, wanted int) chart {
	c := chart{samples: slices.Clone(stats.samples), floor: wanted, ceiling: wanted}
	var revisions []workload.Revision
	if adapter := registry.AdapterFor(stats.ref.Kind); adapter != nil && object != nil {
		c.floor, c.ceiling = adapter.Bounds(object)
		revisions = adapter.Revisions(s.sim.View(), object, s.sim.Now())
	}
	for _, name := range stats.revisions {
		c.revisions = append(c.revisions, revisionTitle(revisions, name))
	}
	return c
}

// revisionTitle labels a revision in a chart. The name is that of a ReplicaSet, or a pod's controller-revision-hash.
// If duplicate ControllerRevisions share the hash, the newest gives the number.
func revisionTitle(revisions []workload.Revision, name string) string {
	var numbers []int64
	for _, revision := range revisions {
		if revision.GetName() == name || revision.PodLabel == name {
			numbers = append(numbers, revision.Number)
		}
	}
	if len(numbers) == 0 {
		return cmp.Or(name, "its pods")
	}
	return fmt.Sprint("revision ", slices.Max(numbers))
}
