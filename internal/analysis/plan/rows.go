package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// columns are the headings of the table of workloads, in the terminal and in Markdown.
var columns = []string{"Workload", "Outcome", "Lowest", "Peak pods", "Peak requests"}

// row is one workload in the table. Its fields are exported for page.html.
type row struct {
	Name, Outcome, Available, Pods, Requests string
	// Good is false if the workload is stuck.
	Good bool
	// Details are the lines of smaller print that go with the row.
	Details  []string
	workload *Workload
}

func cellsOf(rows []row) (cells [][]string) {
	for _, r := range rows {
		cells = append(cells, []string{r.Name, r.Outcome, r.Available, r.Pods, r.Requests})
	}
	return cells
}

// rows returns the table of workloads, and a phrase that counts those that it leaves out.
func (r *Report) rows() (rows []row, omitted string) {
	showUnchanged := len(r.Workloads) <= maxWorkloadsToShowUnchanged
	omittedCounts := map[Outcome]int{}
	for _, w := range r.Workloads {
		if len(rows) < shownWorkloads && (w.Outcome != Unchanged || w.TieBreak || showUnchanged) {
			rows = append(rows, r.rowOf(w))
		} else {
			omittedCounts[w.Outcome]++
		}
	}
	var parts []string
	for _, outcome := range []Outcome{Stuck, Complete, Unchanged} {
		if count := omittedCounts[outcome]; count > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", text.Count(count, "workload"), outcome))
		}
	}
	return rows, strings.Join(parts, ", ")
}

func (r *Report) rowOf(w *Workload) row {
	return row{
		Name:      text.EscapeLine(r.nameOf(w.ref)),
		Outcome:   w.outcomeText(),
		Available: fmt.Sprintf("%d of %d", w.MinAvailable, max(w.Wanted, w.MinAvailable)),
		Pods:      fmt.Sprint(w.PeakPods),
		Requests:  text.EscapeLine(w.PeakRequests.String()),
		Good:      w.Outcome != Stuck,
		Details:   w.details(r.zones.areSeveral),
		workload:  w,
	}
}

func (w *Workload) outcomeText() string {
	switch {
	case w.Outcome == Unchanged:
		return "unchanged"
	case w.deleted:
		return "deleted"
	case w.Gone:
		return "gone"
	case w.Outcome == Stuck:
		return "stuck after " + formatSeconds(w.Seconds)
	}
	return "complete in " + formatSeconds(w.Seconds)
}

func (w *Workload) details(showZones bool) (lines []string) {
	add := func(format string, args ...any) {
		lines = append(lines, text.EscapeLine(fmt.Sprintf(format, args...)))
	}
	if w.TieBreak {
		add("this turns on a tie-break: %s", w.otherTry)
	}
	if w.Outcome == Unchanged && w.Evicted+w.Preempted == 0 {
		return lines
	}
	if !w.TieBreak && w.otherCounts != "" {
		add("%s", w.otherCounts)
	}
	if w.continuesRollout && w.Outcome == Complete {
		add("the figures include a rollout that was already running")
	}
	if w.ref.Kind == 0 && w.Evicted+w.Preempted > 0 && !w.Gone {
		add("its controller is taken to replace each pod like for like")
	}
	if w.OnLostNodes > 0 && w.Left.Count == 0 {
		add("its status still counts %s that %s down", text.Count(w.OnLostNodes, "node"), text.Plural(w.OnLostNodes, "is", "are"))
	}
	if w.Gone && !w.deleted && w.ref.Kind == cluster.KindPod {
		add("it has no controller, and does not come back")
	}
	if w.Left.Count > 0 {
		add("%s", w.Left)
	} else if w.Outcome == Complete && w.NotUpdated > w.OnLostNodes {
		add("a partition, OnDelete or a pause leaves %s on an old revision", text.Count(w.NotUpdated, "pod"))
	}
	if showZones && len(w.ZonesAfter) > 0 && !maps.Equal(w.ZonesBefore, w.ZonesAfter) {
		add("pods by zone: %s", strings.Join(w.zoneChanges(), ", "))
	}
	if w.Preempted > 0 {
		add("%d preempted: %s", w.Preempted, text.ListOf(w.PreemptedPods, w.Preempted))
	}
	if w.Evicted > 0 {
		add("%d evicted: %s", w.Evicted, text.ListOf(w.EvictedPods, w.Evicted))
	}
	if w.ExtraPods > 0 {
		add("it runs up to %s on top of its usual %d", text.Count(w.ExtraPods, "extra pod"), w.Wanted)
	}
	if len(w.Traffic) > 0 {
		var shares []string
		for _, share := range w.Traffic {
			shares = append(shares, share.CanaryPercent.String())
		}
		add("the canary's share of requests is %s", strings.Join(shares, ", then "))
	}
	if len(w.Pauses) > 0 {
		add("it waits for a promote at %s; the times leave that out", newPodsAt(w.Pauses))
	}
	if w.TimeToReady != nil {
		took := text.Duration(durationOf(w.TimeToReady.Seconds))
		if w.finishes {
			add("a pod is taken to finish in %s", took)
		} else {
			add("a pod is ready in %s, %s", took, w.TimeToReady.Basis.phrase())
		}
	}
	return lines
}

// zoneChanges gives the number of pods before and after the change, for each zone in sorted order.
func (w *Workload) zoneChanges() (changes []string) {
	names := slices.Collect(maps.Keys(w.ZonesBefore))
	names = slices.AppendSeq(names, maps.Keys(w.ZonesAfter))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		changes = append(changes, fmt.Sprintf("%s %d → %d", name, w.ZonesBefore[name], w.ZonesAfter[name]))
	}
	return changes
}

// newPodsAt returns a phrase such as "1 new pod" or "2 and 4 new pods".
func newPodsAt(pauses []Pause) string {
	var counts []string
	for _, pause := range pauses {
		counts = append(counts, fmt.Sprint(pause.NewPods))
	}
	counts = slices.Compact(counts)
	if len(counts) == 1 && pauses[0].NewPods <= 1 {
		return counts[0] + " new pod"
	}
	return text.List(counts) + " new pods"
}

func (b Basis) phrase() string {
	switch b {
	case FromAnnotation:
		return "as its annotation says"
	case FromPods:
		return "going by its running pods"
	case FromProbes:
		return "going by its probes"
	default:
		return "assumed for want of probes"
	}
}
