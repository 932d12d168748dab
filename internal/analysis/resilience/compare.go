package resilience

import (
	"cmp"
	"maps"
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// exposure is one workload in one kind of scenario. A change moves pods, so single nodes and zones cannot be compared.
type exposure struct {
	victim cluster.Ref
	kind   Kind
}

// worstHarms also reports where a workload gets stuck, which a worse harm may hide.
func worstHarms(scenarios []*Scenario) (harms map[exposure]Harm, getsStuck map[exposure]bool) {
	harms = map[exposure]Harm{}
	getsStuck = map[exposure]bool{}
	for _, scenario := range scenarios {
		for _, hurt := range scenario.injuries {
			key := exposure{hurt.victim, scenario.Kind}
			harms[key] = max(harms[key], hurt.harm)
			getsStuck[key] = getsStuck[key] || hurt.harm == Stuck || hurt.harm == Outage
		}
	}
	return harms, getsStuck
}

// compare takes the scenarios without a change and with it, and the report of the change itself.
func compare(without, with []*Scenario, change *plan.Report) *Comparison {
	// A workload that the change deletes or breaks has less to lose, which is no improvement.
	hasLessToLose := map[cluster.Ref]bool{}
	for _, w := range change.Workloads {
		hasLessToLose[w.Ref()] = w.Gone || w.Outcome == plan.Stuck || w.Wanted == 0
	}
	before, wasStuck := worstHarms(without)
	after, _ := worstHarms(with)
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.SortFunc(keys, func(a, b exposure) int {
		return cmp.Or(a.victim.Compare(b.victim), cmp.Compare(slices.Index(Kinds, a.kind), slices.Index(Kinds, b.kind)))
	})
	comparison := &Comparison{Worse: []Difference{}, Better: []Difference{}}
	for _, key := range slices.Compact(keys) {
		difference := Difference{ObjectName: plan.NameOf(key.victim), Scenario: key.kind, Before: before[key], After: after[key]}
		switch {
		// To trade downtime for a drain that never ends is no improvement.
		case after[key] > before[key], after[key] == Stuck && !wasStuck[key]:
			comparison.Worse = append(comparison.Worse, difference)
		case after[key] < before[key] && !hasLessToLose[key.victim]:
			comparison.Better = append(comparison.Better, difference)
		}
	}
	return comparison
}
