package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/layout"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// These constants limit what a page shows. The JSON has everything.
const (
	shownWorkloads    = 25
	shownExplanations = 10
	shownMoments      = 16
	shownChangeLists  = 25
	shownFields       = 10
	// Unchanged workloads get rows only if the report has no more workloads than this.
	maxWorkloadsToShowUnchanged = 10
)

// page is a report put into words, which terminal.go, markdown.go and html.go each lay out. Control characters
// from the cluster are already escaped. Its fields are exported for page.html.
type page struct {
	// Good is set if the plan is not stuck, is not incomplete, and no value of --fail-on applies.
	Good bool
	// Verdict is the first word of the first line, and Headline is the rest.
	Verdict, Headline string
	// Subtitle says what the change is, and on which cluster.
	Subtitle string
	Warnings []string
	Changes  []changeList
	Rows     []row
	// SharedDetails are the details that several rows would have, each with the names of their workloads.
	SharedDetails []string
	// Omitted counts the workloads that have no row, by outcome. It is "" if there are none.
	Omitted       string
	Stuck, Broken []layout.Explanation
	// MoreNodes is one line, or "".
	MoreNodes string
	// Nodes has a sentence for each of the drains, the upgrade and the new nodes.
	Nodes       []string
	Unmodelled  []string
	Assumptions []string
	Timeline    []timelineEntry
}

type timelineEntry struct{ Time, Message string }

// page puts the report into words. It wraps explanations at width columns, unless that is zero.
func (r *Report) page(width int) page {
	p := page{
		Good:        r.Verdict == OK && len(r.FailedOn) == 0 && !r.Has(concernIncomplete),
		Verdict:     strings.ToUpper(string(r.Verdict)),
		Headline:    r.headline(),
		Subtitle:    subtitle(cmp.Or(strings.Join(r.Changes, "; "), "no change"), r.Cluster),
		Warnings:    messagesOf(r.Warnings),
		Changes:     r.changeLists(),
		Stuck:       r.textsOf(r.explanations(), width),
		Broken:      r.brokenExplanations(width),
		MoreNodes:   r.moreNodesSummary(),
		Nodes:       r.nodeSummaries(),
		Unmodelled:  messagesOf(r.Unmodelled),
		Assumptions: messagesOf(r.Assumptions),
		Timeline:    r.timelineEntries(),
	}
	switch {
	case r.Verdict == OK && len(r.FailedOn) > 0:
		p.Verdict = "FAILED"
	case r.Verdict == OK && r.Has(concernIncomplete):
		p.Verdict = "INCOMPLETE"
	}
	p.Rows, p.Omitted = r.rows()
	p.SharedDetails = takeSharedDetails(p.Rows)
	return p
}

// brokenLines returns the explanations of what was already broken as plain lines.
func (p *page) brokenLines() (lines []string) {
	for _, explanation := range p.Broken {
		lines = append(lines, explanation.AllLines()...)
	}
	return lines
}

// timelineLines returns the timeline as plain lines, with the times aligned.
func (p *page) timelineLines() (lines []string) {
	for _, entry := range p.Timeline {
		lines = append(lines, fmt.Sprintf("%9s  %s", entry.Time, entry.Message))
	}
	return lines
}

func (r *Report) headline() string {
	headline := r.outcomeSummary()
	if r.warns(MissingKinds) {
		headline += ", going by what could be read"
	}
	var concerns []string
	for _, concern := range r.FailedOn {
		concerns = append(concerns, string(concern))
	}
	switch {
	case len(concerns) == 0:
	case r.Verdict == OK:
		headline = "it fails on " + text.ListAll(concerns) + "; otherwise " + headline
	default:
		headline += "; it fails on " + text.ListAll(concerns)
	}
	if !r.Settled {
		headline += "; the cluster was still changing when the plan ended, after " + formatSeconds(r.Horizon)
	}
	if r.Verdict == GetsStuck && r.mayGetOtherNodes {
		headline += ", unless an autoscaler finds room, which the plan cannot tell"
	}
	if r.TieBreak {
		headline += "; that turns on a tie-break, and could go the other way"
	}
	return text.EscapeLine(headline)
}

func (r *Report) outcomeSummary() string {
	var stuck []string
	if r.Upgrade != nil && r.Upgrade.Outcome == Stuck {
		stuck = append(stuck, "the upgrade")
	}
	if slices.ContainsFunc(r.Drains, func(d *Drain) bool { return d.Outcome == Stuck && !d.isForUpgrade }) {
		stuck = append(stuck, "the drain")
	}
	for _, w := range r.Workloads {
		if w.Outcome == Stuck {
			stuck = append(stuck, r.nameOf(w.ref))
		}
	}
	anyCompletes := slices.ContainsFunc(r.Workloads, func(w *Workload) bool { return w.Outcome == Complete })
	switch {
	case r.Upgrade != nil && r.Upgrade.StopsAt != "":
		summary := "the upgrade stops at " + r.Upgrade.StopsAt
		if len(stuck) > 1 {
			summary += ", and " + doNotFinish(stuck[1:])
		}
		return summary
	case len(stuck) > 0:
		return doNotFinish(stuck)
	case !r.Settled:
		return "nothing that it touches is stuck"
	case !anyCompletes && len(r.Drains) == 0:
		return "no workload changes"
	}
	return "it settles in " + formatSeconds(r.Seconds)
}

func doNotFinish(names []string) string {
	return text.List(names) + text.Plural(len(names), " does", " do") + " not finish"
}

// subtitle says what a change is, and on which cluster.
func subtitle(changes string, c Cluster) string {
	controllers := "stock's controllers"
	if slices.Equal(c.Muster, []string{string(registry.Rollouts)}) {
		controllers = "stock's controllers, with Muster's rollouts beside them"
	} else if len(c.Muster) > 0 {
		controllers = "Muster's controllers"
	}
	return text.EscapeLine(fmt.Sprintf("%s, on %s with %s, under %s.",
		strings.ToUpper(changes[:1])+changes[1:], text.Count(c.Nodes, "node"), text.Count(c.Pods, "pod"), controllers))
}

// timelineEntries returns the timeline. If it has more than shownMoments entries, the middle is left out. A single
// entry would only repeat the table, and is left out too.
func (r *Report) timelineEntries() (entries []timelineEntry) {
	if len(r.Timeline) == 1 {
		return nil
	}
	const half = shownMoments / 2
	omitted := len(r.Timeline) - shownMoments
	for i, moment := range r.Timeline {
		switch {
		case i < half || i >= half+omitted:
			entries = append(entries, timelineEntry{formatSeconds(moment.Seconds), text.EscapeLine(moment.Message)})
		case i == half:
			entries = append(entries, timelineEntry{Message: fmt.Sprintf("(%d more)", omitted)})
		}
	}
	return entries
}

func (r *Report) nameOf(ref cluster.Ref) string { return ref.RelativeTo(r.namespace) }

// formatSeconds formats a time from a report, rounded to a second.
func formatSeconds(value float64) string { return text.Duration(durationOf(value).Round(time.Second)) }

func durationOf(value float64) time.Duration { return time.Duration(value * float64(time.Second)) }
