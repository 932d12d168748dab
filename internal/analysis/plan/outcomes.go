package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// report returns the result of the simulation. It copies what it takes from the workloadStats, because
// estimateMoreNodes may continue the simulation afterwards.
func (s *simulation) report(settled bool) *Report {
	report := s.newReport(settled)
	explainer := s.explainer(settled)
	for _, stats := range s.workloadsToJudge() {
		if !s.workloads.countsElsewhere(stats) {
			s.addWorkload(report, explainer, stats)
		}
	}
	for _, m := range s.models {
		m.addToReport(report, explainer)
	}
	if report.Upgrade != nil {
		// An upgrade moves most workloads, and a page has room only for those that it takes the lowest.
		slices.SortStableFunc(report.Workloads, func(a, b *Workload) int { return cmp.Compare(a.lowestShare(), b.lowestShare()) })
	}
	slices.SortStableFunc(report.Workloads, func(a, b *Workload) int { return cmp.Compare(a.rank(), b.rank()) })

	report.Timeline = s.timelineOf(report)

	report.Unmodelled = append(report.Unmodelled, s.change.unmodelled...)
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

		namespace: s.baseline.namespace,
		zones:     s.zoneChanges(),
		untouched: s.before.describeUntouched,
		change:    s.change,
		try:       s.try,
	}
	if !settled {
		report.Horizon = seconds(s.baseline.horizon)
	}
	return report
}

// compareRefs orders objects by namespace, then name, then kind.
func compareRefs(a, b cluster.Ref) int {
	if order := strings.Compare(a.Namespace, b.Namespace); order != 0 {
		return order
	}
	_, nameOfA := a.KindAndName()
	_, nameOfB := b.KindAndName()
	return cmp.Or(cmp.Compare(nameOfA, nameOfB), a.Compare(b))
}

// rank is lowest for the workloads that a reader most needs to see.
func (w *Workload) rank() int {
	switch {
	case w.Outcome == Stuck && slices.ContainsFunc(w.Changed, affectsRoom):
		// Other workloads may be stuck only because this one has taken their room.
		return -1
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

func (w *Workload) lowestShare() float64 { return float64(w.MinAvailable) / float64(max(w.Wanted, 1)) }

func affectsRoom(path string) bool {
	return path == "spec.replicas" || strings.Contains(path, ".resources.")
}

// addWorkload decides a workload's outcome. It adds the workload to the report if it is in the manifests or the
// change affected it, and updates the report's Verdict and AlreadyBroken.
func (s *simulation) addWorkload(report *Report, explainer *why.Explainer, stats *workloadStats) {
	object := s.get(stats.ref)
	now := s.standingOf(stats)
	otherwise := s.withoutChange(stats, now)
	w := s.describeWorkload(stats, object, now.health)
	w.Downtime = now.downtime && !otherwise.downtime
	w.continuesRollout = s.continuesRollout(stats)
	if s.racesWithLostNodes(stats) {
		w.markTieBreak("stock updates nodes in no fixed order, and stops once lost nodes use up the limit of its rolling update")
		report.TieBreak = true
	}
	w.affected = true
	badAnnotations := s.explainBadAnnotations(explainer, stats, object)
	switch {
	case badAnnotations != nil:
		w.Outcome = Stuck
		w.Why = badAnnotations
	case now.healthy:
		movedAnyway := !stats.targeted && otherwise.moved && otherwise.healthy && !now.isDisruptedMoreThan(otherwise)
		w.affected = stats.edited || stats.deleted || now.moved && !movedAnyway
		if w.affected {
			w.Outcome = Complete
		}
	case !otherwise.healthy && !s.isRewritten(stats) && !now.endsWorseThan(otherwise, stats):
		// The change made it no worse. It is listed as a workload too only if the change scaled it or disrupted its pods.
		report.AlreadyBroken = append(report.AlreadyBroken, s.explainAlreadyBroken(explainer, stats, now))
		w.affected = stats.edited || now.isDisruptedMoreThan(otherwise)
	default:
		w.Outcome = Stuck
		w.Why = new(s.explainUnhealthy(explainer, stats, now.health))
	}
	report.add(w)
}

func (r *Report) add(w *Workload) {
	if w.Outcome == Stuck {
		w.Reason = cmp.Or(w.Why.Reason, why.Unknown)
		r.Verdict = GetsStuck
	}
	if !w.affected {
		w.forgetUnrelatedEvents()
	}
	if !w.affected && !w.inManifests {
		r.unlisted = append(r.unlisted, w)
		return
	}
	r.Workloads = append(r.Workloads, w)
	r.Seconds = max(r.Seconds, w.Seconds)
}

// describeUntouched returns the figures of a workload to which nothing happens, or nil if there is no such workload. It is
// called on the simulation from which the tries are forked, and only reads it.
func (s *simulation) describeUntouched(ref cluster.Ref) *Workload {
	stats := s.workloads.stats.Get(ref)
	if stats == nil || stats.countedElsewhere {
		return nil
	}
	w := s.describeWorkload(stats, s.get(ref), stats.before.health)
	w.forgetUnrelatedEvents()
	return w
}

// forgetUnrelatedEvents removes what happened to a workload that the change does not affect.
func (w *Workload) forgetUnrelatedEvents() {
	w.Seconds = 0
	w.Downtime = false
	w.Evicted = 0
	w.EvictedPods = nil
	w.Preempted = 0
	w.PreemptedPods = nil
	w.TimeToReady = nil
	w.chart = chart{}
}

// describeWorkload returns a workload's figures, with the outcome Unchanged. object is nil if it has been deleted.
func (s *simulation) describeWorkload(stats *workloadStats, object cluster.APIObject, after health) *Workload {
	kind, name := stats.ref.KindAndName()
	w := &Workload{
		Kind:      kind,
		Namespace: stats.ref.Namespace,
		Name:      name,
		Outcome:   Unchanged,

		Wanted:         after.wanted,
		StartAvailable: stats.startAvailable,
		MinAvailable:   stats.minAvailable,
		EndAvailable:   stats.available,
		NotUpdated:     after.notUpdated,
		Left:           after.left,
		OnLostNodes:    after.onLostNodes,
		Gone:           s.isGone(stats, object),

		PeakPods:     stats.peakPods,
		PeakRequests: stats.peakRequests.clone(),
		ZonesBefore:  stats.zonesBefore,
		ZonesAfter:   maps.Clone(stats.zones),

		Preempted:     stats.preempted.count,
		PreemptedPods: slices.Clone(stats.preempted.names),
		Evicted:       stats.evicted.count,
		EvictedPods:   slices.Clone(stats.evicted.names),

		ref:         stats.ref,
		inManifests: stats.inManifests,
		finishes:    s.workloads.isNewJob(stats),

		downtimeCause: stats.lastRemoval,
	}
	if !stats.lastChange.IsZero() {
		w.Seconds = seconds(stats.lastChange.Sub(s.origin))
		w.TimeToReady = stats.timeToReady
		w.chart = s.chartOf(stats, object, after.wanted)
	}
	return w
}

func (s *simulation) isGone(stats *workloadStats, object cluster.APIObject) bool {
	if stats.knownOnlyByPods() {
		return s.ownerIsDeleted(stats)
	}
	return object == nil || object.GetDeletionTimestamp() != nil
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
