package resilience

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/analysis/layout"
	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/core/text"
)

// This file puts a Comparison into words.

func (c *Comparison) summary() string {
	worse, better := len(byWorkload(c.Worse)), len(byWorkload(c.Better))
	if worse+better == 0 {
		return "the change makes nothing better or worse"
	}
	return fmt.Sprintf("the change makes %s worse and %d better", text.Count(worse, "workload"), better)
}

func byWorkload(differences []Difference) [][]Difference {
	return layout.GroupBy(differences, func(d Difference) plan.ObjectName { return d.ObjectName })
}

// differenceLines has a line for each group of workloads with the same differences. The worst harm comes first.
func (r *Report) differenceLines(differences []Difference) (lines []string) {
	workloads := byWorkload(differences)
	slices.SortStableFunc(workloads, func(a, b []Difference) int { return cmp.Compare(worstIn(b), worstIn(a)) })
	groups := layout.GroupBy(workloads, describeDifferences)
	for _, alike := range groups[:min(len(groups), shownDifferences)] {
		var names []string
		for _, workload := range alike {
			names = append(names, r.NameOf(workload[0].Ref()))
		}
		lines = append(lines, text.EscapeLine(text.ListUpTo(shownWorkloads, names)+": "+describeDifferences(alike[0])))
	}
	if omitted := len(groups) - shownDifferences; omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", omitted))
	}
	return lines
}

func worstIn(differences []Difference) (worst Harm) {
	for _, d := range differences {
		worst = max(worst, d.Before, d.After)
	}
	return worst
}

// describeDifferences takes those of one workload, and returns text such as "stuck → no harm on lose-node and drain".
func describeDifferences(differences []Difference) string {
	harms := func(d Difference) string { return d.Before.label() + " → " + d.After.label() }
	var parts []string
	for _, alike := range layout.GroupBy(differences, harms) {
		var kinds []string
		for _, d := range alike {
			kinds = append(kinds, string(d.Scenario))
		}
		parts = append(parts, harms(alike[0])+" on "+text.ListAll(kinds))
	}
	return strings.Join(parts, "; ")
}
