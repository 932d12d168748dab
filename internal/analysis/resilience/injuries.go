package resilience

import (
	"cmp"
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// injury is one way in which a scenario harms one workload.
type injury struct {
	// victim is a node, if its drain is stuck and no workload is to blame.
	victim   cluster.Ref
	harm     Harm
	cause    Cause
	tieBreak bool
	// why is nil unless something is stuck.
	why *why.Explanation
}

// excuses say which results of a plan are no harm of its scenario.
type excuses struct {
	allowsDowntime func(*plan.Workload) bool
	// isBroken has the workloads that are broken without any scenario.
	isBroken map[cluster.Ref]bool
}

// hasDowntime is false for a Job. It serves no requests, so it is harmed only if it cannot go on.
func (e excuses) hasDowntime(w *plan.Workload) bool {
	return w.Downtime && !e.allowsDowntime(w) && w.Kind != cluster.KindJob.String()
}

// isStuck is false for a broken workload that keeps its pods. Its restart never finishes, which is no news.
func (e excuses) isStuck(w *plan.Workload) bool {
	return w.Outcome == plan.Stuck && (!e.isBroken[w.Ref()] || w.EndAvailable < w.StartAvailable)
}

// record takes from a plan's report what the scenario keeps.
func (s *Scenario) record(report *plan.Report, excuses excuses) {
	s.Verdict = report.Verdict
	s.TieBreak = report.TieBreak
	s.doubts = report.Doubts()
	s.Workloads = []*Workload{}
	planned := map[cluster.Ref]*plan.Workload{}
	for _, w := range report.Workloads {
		planned[w.Ref()] = w
		s.addInjuriesOf(w, excuses.hasDowntime(w), excuses.isStuck(w))
	}
	for _, drain := range report.Drains {
		if drain.Outcome == plan.Stuck {
			s.addStuckDrain(drain)
		}
	}
	s.listWorkloads(planned)
}

func (s *Scenario) addInjuriesOf(w *plan.Workload, hasDowntime, isStuck bool) {
	add := func(harm Harm, cause Cause, explanation *why.Explanation) {
		s.injuries = append(s.injuries, injury{victim: w.Ref(), harm: harm, cause: cause, tieBreak: w.TieBreak, why: explanation})
	}
	harmIfStuck := Stuck
	if hasDowntime && w.EndAvailable == 0 && w.Reason != why.Horizon {
		harmIfStuck = Outage
	}
	switch {
	case s.losesEveryNode && (hasDowntime || isStuck):
		// Nothing about the workload could have helped.
		add(Outage, NoOtherNodes, nil)
		return
	case hasDowntime && w.Gone:
		add(Outage, NoController, nil)
	case hasDowntime:
		add(Downtime, s.causeOfDowntime(w), nil)
	case w.Preempted > 0:
		add(Preemption, Preempted, nil)
	}
	if isStuck {
		add(harmIfStuck, s.causeOfStuck(w), w.Why)
	}
}

// addStuckDrain passes over a workload that the drain has got stuck. Its budget then only does its job.
func (s *Scenario) addStuckDrain(drain *plan.Drain) {
	stuck := injury{victim: cluster.NodeRef(drain.Node), harm: Stuck, cause: Other, tieBreak: drain.TieBreak, why: drain.Why}
	if len(drain.BlockedBy) == 0 {
		s.injuries = append(s.injuries, stuck)
	}
	stuck.cause = BudgetAllowsNoEviction
	for _, name := range drain.BlockedBy {
		isStuckItself := func(hurt injury) bool { return hurt.victim == name.Ref() && hurt.why != nil }
		if !slices.ContainsFunc(s.injuries, isStuckItself) {
			stuck.victim = name.Ref()
			s.injuries = append(s.injuries, stuck)
		}
	}
}

func (s *Scenario) listWorkloads(planned map[cluster.Ref]*plan.Workload) {
	listed := map[cluster.Ref]*Workload{}
	for _, hurt := range s.injuries {
		s.Harm = max(s.Harm, hurt.harm)
		if hurt.victim.Kind == cluster.KindNode {
			continue
		}
		if listed[hurt.victim] == nil {
			listed[hurt.victim] = summarize(hurt.victim, planned[hurt.victim])
			s.Workloads = append(s.Workloads, listed[hurt.victim])
		}
		w := listed[hurt.victim]
		w.Harm = max(w.Harm, hurt.harm)
		w.Causes = append(w.Causes, hurt.cause)
	}
	slices.SortStableFunc(s.Workloads, func(a, b *Workload) int { return cmp.Compare(b.Harm, a.Harm) })
}

// summarize takes nil for a workload that only blocks a drain. The plan has no figures for that.
func summarize(ref cluster.Ref, w *plan.Workload) *Workload {
	if w == nil {
		return &Workload{ObjectName: plan.NameOf(ref), Outcome: plan.Unchanged}
	}
	return &Workload{
		ObjectName: plan.NameOf(ref), Outcome: w.Outcome, Reason: w.Reason, Downtime: w.Downtime, TieBreak: w.TieBreak,
		Pods: &Pods{Wanted: w.Wanted, MinAvailable: w.MinAvailable, EndAvailable: w.EndAvailable, Preempted: w.Preempted},
	}
}
