package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/daemonset"
	"github.com/muster-k8s/muster/internal/controller/deployment"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/statefulset"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// health is how a workload stands.
type health struct {
	wanted, lacking, notUpdated int
	outcome                     status.Outcome
	// broken is set if it would not mend by itself. It is known only before the change.
	broken bool
}

// healthOf takes a nil object for one that does not exist.
func healthOf(view *cluster.View, object cluster.APIObject, now time.Time) (h health) {
	available := 0
	switch o := object.(type) {
	case nil:
		return h
	case *corev1.Pod:
		if o.DeletionTimestamp == nil && o.Status.Phase != corev1.PodSucceeded {
			h.wanted, available = 1, int(workload.One(cluster.ReadySince(o) != nil))
		}
	case *appsv1.ReplicaSet:
		h.wanted, available = int(*o.Spec.Replicas), int(o.Status.AvailableReplicas)
	case *corev1.ReplicationController:
		h.wanted, available = int(*o.Spec.Replicas), int(o.Status.AvailableReplicas)
	default:
		report := status.Of(view, object, now)
		c := report.Counts
		return health{wanted: int(c.Wanted), lacking: int(max(c.Wanted-c.Available, 0)), notUpdated: int(c.Total - c.Updated), outcome: report.Outcome}
	}
	if h.lacking = max(h.wanted-available, 0); h.lacking > 0 {
		h.outcome = status.Running
	}
	return h
}

func (t *trial) report(zonesBefore []zone, settled bool) *Report {
	r := &Report{
		Verdict: OK, Settled: settled, Changes: append([]string{}, t.describe(t.Request)...), Workloads: []*Workload{}, Drains: []*Drain{},
		Cluster:  Cluster{len(t.Start.Of(cluster.KindNode)), len(t.Start.Of(cluster.KindPod)), append([]string{}, t.Service.Controllers()...)},
		Warnings: slices.Clone(t.warnings), namespace: t.Namespace, zonesBefore: zonesBefore, zonesAfter: t.zones(), preemptedStrays: t.ledger.preemptedStrays,
	}
	if !settled {
		if r.Horizon = seconds(t.Horizon); t.ledger.failedPods > maxFailedPods {
			r.Horizon = seconds(t.elapsed())
		}
	}
	e := t.explainer(settled)
	for _, ref := range slices.SortedFunc(maps.Keys(t.ledger.accounts), compareRefs) {
		t.judge(r, e, t.ledger.accounts[ref])
	}
	for _, drain := range t.drainer.all {
		judged := *drain
		if drain.Outcome == "" {
			if judged.Outcome, r.Verdict = Stuck, GetsStuck; slices.Contains(t.drainer.running, drain) {
				judged.Why = new(e.Explain(t.sim.View().Node(drain.Node)))
			}
		}
		r.Drains, r.Seconds = append(r.Drains, &judged), max(r.Seconds, drain.Seconds)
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
	return slices.Index([]bool{w.Outcome == Stuck, w.Downtime, w.Preempted > 0, w.listed && w.Outcome != Unchanged, w.Outcome != Unchanged, true}, true)
}

func (t *trial) judge(r *Report, e *why.Explainer, a *account) {
	object := t.sim.API.Get(a.ref)
	after, touched := healthOf(t.sim.View(), object, t.sim.Now()), !a.lastMove.IsZero()
	well := after.outcome == status.Complete || after.outcome == status.Paused && after.lacking == 0 && !a.edited
	// A status may not know yet of a lost node.
	well = well && a.available >= after.wanted
	w := t.figures(a, object, after)
	switch refusal := t.refusal(a, object); {
	case refusal != nil:
		w.Outcome, w.Why = Stuck, refusal
	case well && (touched || a.edited):
		w.Outcome = Complete
	case well:
	case !a.edited && a.before.broken && after.lacking <= a.before.lacking:
		r.AlreadyBroken, touched = append(r.AlreadyBroken, t.explain(e, object, r)), a.preempted.count+a.evicted.count > 0
	default:
		w.Outcome, w.Why = Stuck, new(t.explain(e, object, r))
	}
	if w.Outcome == Stuck {
		r.Verdict, w.Reason = GetsStuck, cmp.Or(w.Why.Reason, why.Unknown)
	}
	if a.listed || touched || w.Outcome == Stuck {
		r.Workloads, r.Seconds = append(r.Workloads, w), max(r.Seconds, w.Seconds)
	}
}

func (t *trial) explain(e *why.Explainer, object cluster.APIObject, r *Report) why.Explanation {
	x := e.Explain(t.sim.View().Get(cluster.RefOf(object)))
	if x.State < why.Waiting && !r.Settled {
		x = why.Obvious(x.Ref, x.Summary, why.Horizon, "it is still on its way when the plan ends", "look further ahead with --horizon")
	}
	return x
}

// refusal explains rollout annotations that would not do what they say, or is nil.
func (t *trial) refusal(a *account, object cluster.APIObject) *why.Explanation {
	if !a.edited || !workload.HasRollouts(a.ref.Kind) {
		return nil
	}
	switch policy := rollout.PolicyOf(object); {
	case policy.Given && !t.Service.Serves(a.ref.Kind):
		return new(why.Obvious(a.ref, "every pod would be replaced without a pause", why.StepsIgnored, t.Service.Unserved(a.ref.Kind), "remove the annotations", "have Muster serve that kind"))
	case policy.ConfigError != "":
		return new(why.Obvious(a.ref, "its releases would be held", why.BadSteps, policy.ConfigError, "correct the annotation"))
	}
	return nil
}

func (t *trial) figures(a *account, object cluster.APIObject, after health) *Workload {
	w := &Workload{
		Kind: a.ref.Kind.String(), Namespace: a.ref.Namespace, Name: a.ref.Name, Outcome: Unchanged, ref: a.ref, listed: a.listed,
		NotUpdated: after.notUpdated, Gone: object == nil || object.GetDeletionTimestamp() != nil,
		Wanted: after.wanted, StartAvailable: a.startAvailable, MinAvailable: a.minAvailable, EndAvailable: a.available,
		Downtime: a.startAvailable > 0 && a.minAvailable == 0 && (after.wanted > 0 || a.ref.Kind == cluster.KindPod),
		PeakPods: a.peakPods, PeakRequests: a.peakRequests, ZonesBefore: a.zonesBefore, ZonesAfter: maps.Clone(a.zones),
		Preempted: a.preempted.count, PreemptedPods: slices.Clone(a.preempted.names), Evicted: a.evicted.count, EvictedPods: slices.Clone(a.evicted.names),
		Pauses: slices.Clone(a.pauses), chart: chart{samples: slices.Clone(a.samples), floor: after.wanted, ceiling: after.wanted},
	}
	if a.lastMove.IsZero() {
		return w
	}
	w.Seconds, w.TimeToReady = seconds(a.lastMove.Sub(t.origin)), a.timeToReady
	switch o := object.(type) {
	case *appsv1.Deployment:
		w.chart.floor, w.chart.ceiling = deployment.Bounds(o)
	case *appsv1.StatefulSet:
		w.chart.floor, w.chart.ceiling = statefulset.Bounds(o)
	case *appsv1.DaemonSet:
		w.chart.floor, w.chart.ceiling = daemonset.Bounds(o)
	}
	for _, name := range a.revisions {
		w.chart.revisions = append(w.chart.revisions, t.revisionName(object, name))
	}
	return w
}

func (t *trial) revisionName(object cluster.APIObject, name string) string {
	if object != nil && workload.HasRollouts(cluster.KindOf(object)) {
		for _, revision := range status.RevisionsOf(t.sim.View(), object, t.sim.Now()) {
			if revision.GetName() == name || revision.PodLabel == name {
				return fmt.Sprint("revision ", revision.Number)
			}
		}
	}
	return cmp.Or(name, "its pods")
}
