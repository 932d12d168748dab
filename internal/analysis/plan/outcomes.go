package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// health is how a workload stands.
type health struct {
	wanted, unavailable, notUpdated int
	outcome                         status.Outcome
}

// healthOf takes a workload, a pod that has no controller, or nil for an object that does not exist.
func healthOf(view *cluster.View, object cluster.APIObject, now time.Time) health {
	if object == nil {
		return health{}
	}
	if pod, ok := object.(*corev1.Pod); ok {
		return healthOfPod(pod)
	}
	kind := cluster.KindOf(object)
	counts := registry.AdapterFor(kind).Counts(object)
	h := health{
		wanted:      int(counts.Wanted),
		unavailable: int(max(counts.Wanted-counts.Available, 0)),
		notUpdated:  int(counts.Total - counts.Updated),
	}
	switch {
	case workload.HasRollouts(kind):
		h.outcome = status.Of(view, object, now).Outcome
	case h.unavailable > 0:
		h.outcome = status.Running
	}
	return h
}

func healthOfPod(pod *corev1.Pod) health {
	switch {
	case pod.DeletionTimestamp != nil, pod.Status.Phase == corev1.PodSucceeded:
		return health{}
	case cluster.ReadySince(pod) == nil:
		return health{wanted: 1, unavailable: 1, outcome: status.Running}
	}
	return health{wanted: 1}
}

func (t *simulation) report(settled bool) *Report {
	r := &Report{
		Verdict: OK, Settled: settled, Changes: t.change.describe(), Workloads: []*Workload{}, Drains: []*Drain{},
		Cluster:  Cluster{len(t.baseline.start.Of(cluster.KindNode)), len(t.baseline.start.Of(cluster.KindPod)), append([]string{}, t.baseline.managedBy.Controllers()...)},
		Warnings: slices.Concat(t.baseline.warnings, t.change.warnings), namespace: t.baseline.namespace, zonesBefore: t.zonesBefore, zonesAfter: t.zones(), preemptedUnmodelled: t.tracker.preemptedUnmodelled,
	}
	if !settled {
		if r.Horizon = seconds(t.baseline.horizon); t.tracker.failedPods > maxFailedPods {
			r.Horizon = seconds(t.elapsed())
		}
	}
	e := t.explainer(settled)
	for _, ref := range slices.SortedFunc(maps.Keys(t.workloads.stats), compareRefs) {
		t.judge(r, e, t.workloads.stats[ref])
	}
	for _, m := range t.models {
		m.addToReport(r, e)
	}
	slices.SortStableFunc(r.Workloads, func(a, b *Workload) int { return cmp.Compare(a.rank(), b.rank()) })
	r.Timeline = slices.Concat([]Moment{}, t.timeline, t.milestones(r))
	slices.SortStableFunc(r.Timeline, func(a, b Moment) int { return cmp.Compare(a.Seconds, b.Seconds) })
	r.Unmodelled = t.unmodelled(r)
	return r
}

func compareRefs(a, b cluster.Ref) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), a.Compare(b))
}

// rank puts first what a reader most needs to see.
func (w *Workload) rank() int {
	return slices.Index([]bool{w.Outcome == Stuck, w.Downtime, w.Preempted > 0, w.inManifests && w.Outcome != Unchanged, w.Outcome != Unchanged, true}, true)
}

func (t *simulation) judge(r *Report, e *why.Explainer, a *workloadStats) {
	object := t.sim.API.Get(a.ref)
	after, touched := healthOf(t.sim.View(), object, t.sim.Now()), !a.lastChange.IsZero()
	well := after.outcome == status.Complete || after.outcome == status.Paused && after.unavailable == 0 && !a.edited
	// A status may not know yet of a lost node.
	well = well && a.available >= after.wanted
	w := t.describeWorkload(a, object, after)
	switch refusal := t.explainBadAnnotations(a, object); {
	case refusal != nil:
		w.Outcome, w.Why = Stuck, refusal
	case well && (touched || a.edited):
		w.Outcome = Complete
	case well:
	case !a.edited && a.alreadyBroken && after.unavailable <= a.before.unavailable:
		r.AlreadyBroken, touched = append(r.AlreadyBroken, t.explain(e, object, r)), a.preempted.count+a.evicted.count > 0
	default:
		w.Outcome, w.Why = Stuck, new(t.explain(e, object, r))
	}
	if w.Outcome == Stuck {
		r.Verdict, w.Reason = GetsStuck, cmp.Or(w.Why.Reason, why.Unknown)
	}
	if a.inManifests || touched || w.Outcome == Stuck {
		r.Workloads, r.Seconds = append(r.Workloads, w), max(r.Seconds, w.Seconds)
	}
}

func (t *simulation) explain(e *why.Explainer, object cluster.APIObject, r *Report) why.Explanation {
	x := e.Explain(t.sim.View().Get(cluster.RefOf(object)))
	if x.State < why.Waiting && !r.Settled {
		x = why.StuckExplanation(x.Ref, x.Summary, why.Horizon, "it is still on its way when the plan ends", "look further ahead with --horizon")
	}
	return x
}

// explainBadAnnotations explains rollout annotations that would not do what they say, or is nil.
func (t *simulation) explainBadAnnotations(a *workloadStats, object cluster.APIObject) *why.Explanation {
	if !a.edited || !workload.HasRollouts(a.ref.Kind) {
		return nil
	}
	policy := rollout.PolicyOf(object, registry.SpecOf(object))
	switch {
	case policy.Annotated && !t.baseline.managedBy.Manages(object):
		return new(why.StuckExplanation(a.ref, "every pod would be replaced without a pause", why.StepsIgnored,
			t.baseline.managedBy.WhyUnmanaged(object), "remove the annotations", "have Muster serve that kind"))
	case policy.ConfigError != "":
		return new(why.StuckExplanation(a.ref, "its releases would be held", why.BadSteps, policy.ConfigError, "correct the annotation"))
	}
	return nil
}

func (t *simulation) describeWorkload(a *workloadStats, object cluster.APIObject, after health) *Workload {
	w := &Workload{
		Kind: a.ref.Kind.String(), Namespace: a.ref.Namespace, Name: a.ref.Name, Outcome: Unchanged, ref: a.ref, inManifests: a.inManifests,
		NotUpdated: after.notUpdated, Gone: object == nil || object.GetDeletionTimestamp() != nil,
		Wanted: after.wanted, StartAvailable: a.startAvailable, MinAvailable: a.minAvailable, EndAvailable: a.available,
		Downtime: a.startAvailable > 0 && a.minAvailable == 0 && (after.wanted > 0 || a.ref.Kind == cluster.KindPod),
		PeakPods: a.peakPods, PeakRequests: a.peakRequests, ZonesBefore: a.zonesBefore, ZonesAfter: maps.Clone(a.zones),
		Preempted: a.preempted.count, PreemptedPods: slices.Clone(a.preempted.names), Evicted: a.evicted.count, EvictedPods: slices.Clone(a.evicted.names),
		chart: chart{samples: slices.Clone(a.samples), floor: after.wanted, ceiling: after.wanted},
	}
	if a.lastChange.IsZero() {
		return w
	}
	w.Seconds, w.TimeToReady = seconds(a.lastChange.Sub(t.origin)), a.timeToReady
	var revisions []workload.Revision
	if adapter := registry.AdapterFor(a.ref.Kind); adapter != nil && object != nil {
		w.chart.floor, w.chart.ceiling = adapter.Bounds(object)
		revisions = adapter.Revisions(t.sim.View(), object, t.sim.Now())
	}
	for _, name := range a.revisions {
		w.chart.revisions = append(w.chart.revisions, revisionTitle(revisions, name))
	}
	return w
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
