package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/analysis/layout"
	"github.com/muster-k8s/muster/internal/core/text"
)

// This file puts into words what happens to nodes.

func (r *Report) nodeSummaries() (lines []string) {
	for _, drains := range layout.GroupBy(r.Drains, func(drain *Drain) bool { return drain.isForUpgrade }) {
		lines = append(lines, r.drainSummary(drains))
	}
	for _, entries := range layout.GroupBy(r.AddedNodes, func(added AddedNodes) string { return string(added.By) + added.Group }) {
		if entries[0].isAutoscaled() {
			lines = append(lines, text.EscapeLine(addedSummary(entries)))
		}
	}
	return lines
}

func (a AddedNodes) isAutoscaled() bool { return a.By == ByKarpenter || a.By == ByClusterAutoscaler }

// drainSummary takes either the drains of the upgrade, or the others.
func (r *Report) drainSummary(drains []*Drain) string {
	var completed, evicted int
	var lastSeconds float64
	for _, drain := range drains {
		evicted += drain.Evicted
		if drain.Outcome == Complete {
			completed++
			lastSeconds = max(lastSeconds, drain.Seconds)
		}
	}
	verb := "drained"
	if drains[0].isForUpgrade {
		verb = "upgraded"
		completed = r.Upgrade.Upgraded
		lastSeconds = r.Upgrade.Seconds
	}
	return fmt.Sprintf("%d of %s %s in %s, with %s evicted.",
		completed, text.Count(len(drains), "node"), verb, formatSeconds(lastSeconds), text.Count(evicted, "pod"))
}

// name returns the source as the subject of a sentence.
func (n NodeSource) name() string {
	if n == ByKarpenter {
		return "Karpenter"
	}
	return string(n)
}

// addedSummary takes the entries of one NodePool or node group.
func addedSummary(entries []AddedNodes) string {
	entries = slices.Clone(entries)
	slices.SortStableFunc(entries, func(a, b AddedNodes) int { return strings.Compare(a.Zone, b.Zone) })
	var places, likes []string
	for _, inZone := range layout.GroupBy(entries, func(added AddedNodes) string { return added.Zone }) {
		count := 0
		for _, added := range inZone {
			count += added.Count
			appendIfMissing(&likes, added.Like)
		}
		place := text.Count(count, "node")
		if zone := inZone[0].Zone; zone != "" {
			place += " in " + zone
		}
		places = append(places, place)
	}
	group := choose(entries[0].By == ByKarpenter, "NodePool ", "the node group ") + entries[0].Group
	return fmt.Sprintf("%s adds %s to %s, of the %s of %s.",
		entries[0].By.name(), text.ListAll(places), group, text.Plural(len(likes), "size", "sizes"), text.List(likes))
}

func (r *Report) moreNodesSummary() string {
	if len(r.MoreNodes) == 0 {
		return ""
	}
	var parts, flags, stuck []string
	for _, more := range r.MoreNodes {
		flags = append(flags, fmt.Sprintf("--add-nodes %d --like %s", more.Count, more.Like))
		parts = append(parts, fmt.Sprintf("%d more %s like %s", more.Count, text.Plural(more.Count, "node", "nodes"), more.Like))
	}
	for _, object := range r.StuckWithMoreNodes {
		stuck = append(stuck, r.nameOf(object.ref))
	}
	result := "nothing is stuck"
	if len(stuck) > 0 {
		result = "only " + text.List(stuck) + text.Plural(len(stuck), " is", " are") + " stuck, for other reasons"
	}
	nodes := strings.Join(parts, " and ")
	if slices.ContainsFunc(r.AddedNodes, AddedNodes.isAutoscaled) {
		// The autoscaler may then add fewer.
		nodes += " from the start"
	}
	return text.EscapeLine(fmt.Sprintf("With %s, %s. To plan that, add: %s", nodes, result, strings.Join(flags, " ")))
}
