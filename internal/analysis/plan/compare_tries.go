package plan

import (
	"cmp"
	"fmt"
	"slices"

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
		if w.affected {
			s.availabilityDrop += w.StartAvailable - w.MinAvailable
		}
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

// differenceFrom says how another try's verdict on the workload differs from this one, or returns "".
func (w *Workload) differenceFrom(other *Workload) string {
	switch {
	case !w.affected && !other.affected:
		return ""
	case (w.Outcome == Stuck) != (other.Outcome == Stuck):
		return "in another try it " + choose(other.Outcome == Stuck, "is stuck", "is not stuck")
	case w.Downtime != other.Downtime:
		return "in another try it " + choose(other.Downtime, "has downtime", "has no downtime")
	case (w.Preempted > 0) != (other.Preempted > 0):
		return "in another try it " + choose(other.Preempted > 0, "is preempted", "is not preempted")
	}
	return ""
}

// differenceInCounts is differenceFrom for the numbers of available pods, which decide no verdict.
func (w *Workload) differenceInCounts(other *Workload) string {
	switch {
	case w.EndAvailable != other.EndAvailable:
		return fmt.Sprintf("in another try it ends with %d available", other.EndAvailable)
	case w.MinAvailable != other.MinAvailable:
		return fmt.Sprintf("in another try its lowest is %d", other.MinAvailable)
	}
	return ""
}

func choose(condition bool, ifTrue, ifFalse string) string {
	if condition {
		return ifTrue
	}
	return ifFalse
}

// markTieBreak keeps the first difference. It does nothing for "".
func (w *Workload) markTieBreak(difference string) {
	if difference != "" && !w.TieBreak {
		w.TieBreak = true
		w.otherTry = difference
	}
}

// markTieBreaks sets TieBreak on the verdict, and on each workload and drain, if any try had a different result. It
// adds the workloads that the change affects only in another try.
func (r *Report) markTieBreaks(tries []*Report) {
	r.addUntouchedOf(tries)
	for _, other := range tries {
		if other == r {
			continue
		}
		results := other.judged()
		for _, w := range slices.Concat(r.Workloads, r.unlisted) {
			result := results[w.ref]
			if result == nil {
				result = other.untouched(w.ref)
			}
			if result != nil {
				w.markTieBreak(w.differenceFrom(result))
				w.otherCounts = cmp.Or(w.otherCounts, w.differenceInCounts(result))
			}
		}
		for i, drain := range r.Drains {
			drain.TieBreak = drain.TieBreak || drain.Outcome != other.Drains[i].Outcome
		}
		r.TieBreak = r.TieBreak || other.Verdict != r.Verdict
	}
	for _, w := range r.unlisted {
		if w.TieBreak && !slices.ContainsFunc(r.Workloads, func(listed *Workload) bool { return listed.ref == w.ref }) {
			r.Workloads = append(r.Workloads, w)
		}
	}
	r.unlisted = nil
	r.untouched = nil
}

// judged returns the workloads that the report's simulation has judged.
func (r *Report) judged() map[cluster.Ref]*Workload {
	byRef := map[cluster.Ref]*Workload{}
	for _, w := range slices.Concat(r.unlisted, r.Workloads) {
		byRef[w.ref] = w
	}
	return byRef
}

// addUntouchedOf adds to unlisted the workloads that only the other tries list.
func (r *Report) addUntouchedOf(tries []*Report) {
	judged := r.judged()
	for _, other := range tries {
		for _, listed := range other.Workloads {
			if judged[listed.ref] != nil {
				continue
			}
			judged[listed.ref] = listed
			if w := r.untouched(listed.ref); w != nil {
				r.unlisted = append(r.unlisted, w)
			}
		}
	}
	slices.SortStableFunc(r.unlisted, func(a, b *Workload) int { return compareRefs(a.ref, b.ref) })
}
