package plan

import (
	"cmp"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// severity measures how badly a try went. Its fields are in order of importance.
type severity struct {
	// stuck counts workloads and drains. downtime and preempted count workloads.
	stuck, downtime, preempted int
	// availabilityDrop is the sum of how far each workload's available pods fell.
	availabilityDrop int
}

func (r *Report) severity() (s severity) {
	for _, w := range r.Workloads {
		if w.Outcome == Stuck {
			s.stuck++
		}
		if w.hasUnwantedDowntime() {
			s.downtime++
		}
		if w.Preempted > 0 {
			s.preempted++
		}
		s.availabilityDrop += w.StartAvailable - w.MinAvailable
	}
	for _, drain := range r.Drains {
		if drain.Outcome == Stuck {
			s.stuck++
		}
	}
	return s
}

func (r *Report) isWorseThan(other *Report) bool {
	a, b := r.severity(), other.severity()
	return cmp.Or(
		cmp.Compare(a.stuck, b.stuck),
		cmp.Compare(a.downtime, b.downtime),
		cmp.Compare(a.preempted, b.preempted),
		cmp.Compare(a.availabilityDrop, b.availabilityDrop),
	) > 0
}

// problems is the part of a workload's result that is compared between tries. The zero value is right for a
// workload that a try does not report.
type problems struct{ stuck, downtime, preempted bool }

func problemsOf(w *Workload) problems {
	return problems{stuck: w.Outcome == Stuck, downtime: w.Downtime, preempted: w.Preempted > 0}
}

// markTieBreaks sets TieBreak on the verdict, and on each workload and drain, if any try had a different result.
func (r *Report) markTieBreaks(tries []*Report) {
	for _, other := range tries {
		otherProblems := map[cluster.Ref]problems{}
		for _, w := range other.Workloads {
			otherProblems[w.ref] = problemsOf(w)
		}
		for _, w := range r.Workloads {
			w.TieBreak = w.TieBreak || otherProblems[w.ref] != problemsOf(w)
		}
		for i, drain := range r.Drains {
			drain.TieBreak = drain.TieBreak || drain.Outcome != other.Drains[i].Outcome
		}
		r.TieBreak = r.TieBreak || other.Verdict != r.Verdict
	}
}
