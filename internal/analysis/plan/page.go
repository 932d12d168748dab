package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// How much of a report people are shown. The JSON has it all.
const (
	shownWorkloads    = 25
	shownExplanations = 10
	shownMoments      = 16
)

// page is a report in words. The terminal, Markdown and HTML each lay it out in their own way.
type page struct {
	Good bool
	// Verdict is one word, and Headline the rest of the first line.
	Verdict, Headline, Setting string
	Warnings                   []string
	Rows                       []row
	// Omitted tells of the workloads that have no row.
	Omitted       string
	Stuck, Broken []explanationText
	MoreNodes     string
	Drains        string
	Unmodelled    []string
	Timeline      [][2]string
}

type row struct {
	Name, Outcome, Available, Pods, Requests string
	Good                                     bool
	Details                                  []string
	workload                                 *Workload
}

type explanationText struct {
	Headline string
	Lines    []string
}

func formatSeconds(seconds float64) string {
	return text.Duration(time.Duration(seconds * float64(time.Second)).Round(time.Second))
}

// page wraps the explanations at a width, unless that is zero.
func (r *Report) page(width int) page {
	p := page{Good: r.Verdict == OK && len(r.FailedOn) == 0, Verdict: strings.ToUpper(string(r.Verdict)), Headline: r.headline(), Setting: r.setting(), Drains: r.drains()}
	if r.Verdict == OK && !p.Good {
		p.Verdict = "FAILED"
	}
	for _, warning := range r.Warnings {
		p.Warnings = append(p.Warnings, text.EscapeLine(warning.Message))
	}
	for _, remark := range r.Unmodelled {
		p.Unmodelled = append(p.Unmodelled, text.EscapeLine(remark.Message))
	}
	explain := func(list *[]explanationText, x *why.Explanation) {
		if x != nil && len(*list) < shownExplanations {
			*list = append(*list, explanationText{x.Headline(r.nameOf(x.Ref), time.Time{}), x.Lines(width)})
		}
	}
	for _, drain := range r.Drains {
		explain(&p.Stuck, drain.Why)
	}
	omitted := map[Outcome]int{}
	for _, w := range r.Workloads {
		if explain(&p.Stuck, w.Why); len(p.Rows) < shownWorkloads && (w.Outcome != Unchanged || len(r.Workloads) <= shownExplanations) {
			p.Rows = append(p.Rows, r.row(w))
		} else {
			omitted[w.Outcome]++
		}
	}
	for _, outcome := range []Outcome{Stuck, Complete, Unchanged} {
		if count := omitted[outcome]; count > 0 {
			p.Omitted = strings.TrimPrefix(fmt.Sprintf("%s, %s %s", p.Omitted, text.Count(count, "workload"), outcome), ", ")
		}
	}
	for i := range r.AlreadyBroken {
		explain(&p.Broken, &r.AlreadyBroken[i])
	}
	if more := len(r.AlreadyBroken) - len(p.Broken); more > 0 {
		p.Broken = append(p.Broken, explanationText{Headline: fmt.Sprintf("and %d more", more)})
	}
	p.MoreNodes, p.Timeline = r.moreNodes(), r.timeline()
	return p
}

func (r *Report) headline() string {
	count := map[Outcome]int{}
	var stuck []string
	if slices.ContainsFunc(r.Drains, func(d *Drain) bool { return d.Outcome == Stuck }) {
		stuck = append(stuck, "the drain")
	}
	for _, w := range r.Workloads {
		if count[w.Outcome]++; w.Outcome == Stuck {
			stuck = append(stuck, r.nameOf(w.ref))
		}
	}
	headline := "it settles in " + formatSeconds(r.Seconds)
	switch {
	case len(stuck) > 0:
		headline = text.List(stuck) + text.Plural(len(stuck), " does", " do") + " not finish"
	case !r.Settled:
		headline = "nothing that it touches is stuck"
	case count[Complete] == 0 && len(r.Drains) == 0:
		headline = "no workload changes"
	}
	if len(r.FailedOn) > 0 {
		headline += fmt.Sprintf("; it fails on %s", strings.Trim(strings.ReplaceAll(fmt.Sprint(r.FailedOn), " ", " and "), "[]"))
	}
	if !r.Settled {
		headline += "; the cluster was still changing when the plan ended, after " + formatSeconds(r.Horizon)
	}
	if r.TieBreak {
		headline += "; that turns on a tie-break, and another try went the other way"
	}
	return text.EscapeLine(headline)
}

func (r *Report) setting() string {
	controllers := "stock's controllers"
	if len(r.Cluster.Muster) > 0 {
		controllers = "Muster's controllers"
	}
	change := "No change"
	if len(r.Changes) > 0 {
		change = strings.Join(r.Changes, "; ")
		change = strings.ToUpper(change[:1]) + change[1:]
	}
	return text.EscapeLine(fmt.Sprintf("%s, on %s with %s, under %s.", change, text.Count(r.Cluster.Nodes, "node"), text.Count(r.Cluster.Pods, "pod"), controllers))
}

func (r *Report) row(w *Workload) row {
	row := row{
		Name: text.EscapeLine(r.nameOf(w.ref)), Outcome: string(w.Outcome), Good: w.Outcome != Stuck, workload: w,
		Available: fmt.Sprintf("%d of %d", w.MinAvailable, max(w.Wanted, w.MinAvailable)), Pods: fmt.Sprint(w.PeakPods), Requests: w.PeakRequests.String(),
	}
	switch w.Outcome {
	case Complete:
		row.Outcome += " in " + formatSeconds(w.Seconds)
	case Stuck:
		row.Outcome += " after " + formatSeconds(w.Seconds)
	default:
		return row
	}
	detail := func(applies bool, format string, args ...any) {
		if applies {
			row.Details = append(row.Details, text.EscapeLine(fmt.Sprintf(format, args...)))
		}
	}
	detail(w.TieBreak, "this turns on a tie-break: another try went otherwise")
	if w.Gone {
		row.Outcome = "gone"
	}
	detail(w.Gone, "it has no controller, and does not come back")
	detail(w.Outcome == Complete && w.NotUpdated > 0, "%s left on an old revision, by a partition, OnDelete or a pause", text.Count(w.NotUpdated, "pod"))
	var zones, pauses []string
	for _, zone := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(w.ZonesBefore)), slices.Collect(maps.Keys(w.ZonesAfter)))))) {
		zones = append(zones, fmt.Sprintf("%s %d → %d", zone, w.ZonesBefore[zone], w.ZonesAfter[zone]))
	}
	detail(len(zones) > 0, "pods by zone: %s", strings.Join(zones, ", "))
	detail(w.Preempted > 0, "%d preempted: %s", w.Preempted, text.ListOf(w.PreemptedPods, w.Preempted))
	detail(w.Evicted > 0, "%d evicted: %s", w.Evicted, text.ListOf(w.EvictedPods, w.Evicted))
	for _, pause := range w.Pauses {
		pauses = append(pauses, fmt.Sprint(pause.NewPods))
	}
	detail(len(pauses) > 0, "waits for a promote at %s new %s; the times leave that out", text.List(pauses), text.Plural(len(pauses)*max(1, lastPause(w)), "pod", "pods"))
	if t := w.TimeToReady; t != nil {
		detail(true, "a pod is ready in %s, %s", text.Duration(time.Duration(t.Seconds*float64(time.Second))), map[Basis]string{
			FromAnnotation: "as its annotation says", FromPods: "going by its running pods", FromProbes: "going by its probes", Assumed: "assumed for want of probes",
		}[t.Basis])
	}
	return row
}

func lastPause(w *Workload) int {
	if len(w.Pauses) == 0 {
		return 0
	}
	return w.Pauses[len(w.Pauses)-1].NewPods
}

func (r Requests) String() string {
	var parts []string
	if r.MilliCPU > 0 {
		parts = append(parts, resource.NewMilliQuantity(r.MilliCPU, resource.DecimalSI).String()+" CPU")
	}
	if r.Memory > 0 {
		const mebibyte = 1 << 20
		parts = append(parts, resource.NewQuantity((r.Memory+mebibyte-1)/mebibyte*mebibyte, resource.BinarySI).String())
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func (r *Report) drains() string {
	done, evicted, last := 0, 0, 0.0
	for _, drain := range r.Drains {
		if evicted += drain.Evicted; drain.Outcome == Complete {
			done, last = done+1, max(last, drain.Seconds)
		}
	}
	if len(r.Drains) == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %s drained in %s, with %s evicted.", done, text.Count(len(r.Drains), "node"), formatSeconds(last), text.Count(evicted, "pod"))
}

func (r *Report) moreNodes() string {
	var parts []string
	for _, more := range r.MoreNodes {
		parts = append(parts, fmt.Sprintf("%d more %s like %s", more.Count, text.Plural(more.Count, "node", "nodes"), more.Like))
	}
	if len(parts) == 0 {
		return ""
	}
	return text.EscapeLine(strings.Join(parts, " and ") + " would give every pod a place.")
}

// timeline keeps both ends of one that is too long.
func (r *Report) timeline() (lines [][2]string) {
	for i, moment := range r.Timeline {
		switch cut := len(r.Timeline) - shownMoments; {
		case i < shownMoments/2 || i >= shownMoments/2+cut:
			lines = append(lines, [2]string{formatSeconds(moment.Seconds), text.EscapeLine(moment.Message)})
		case i == shownMoments/2:
			lines = append(lines, [2]string{"", fmt.Sprintf("(%d more)", cut)})
		}
	}
	return lines
}

func (r *Report) nameOf(ref cluster.Ref) string { return ref.RelativeTo(r.namespace) }
