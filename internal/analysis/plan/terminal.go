package plan

import (
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/layout"
)

// Text renders the report for a terminal that is width columns wide. If width is zero, the text is meant for a
// file: it has no colours, and is not wrapped.
func (r *Report) Text(width int) string {
	p := r.page(width)
	out := &layout.Terminal{Width: width}
	out.Headline(p.Good, p.Verdict, p.Headline)
	for _, explanation := range p.Stuck {
		out.Block("", append([]string{out.Bold(explanation.Headline)}, explanation.Lines...))
	}
	if p.MoreNodes != "" {
		out.Block("", []string{p.MoreNodes})
	}
	out.Warnings(p.Warnings)
	out.List("Warning: not modelled", p.Unmodelled)
	out.Block("", layout.Wrap(slices.Concat([]string{p.Subtitle}, layout.Indent(p.changeLines())), width))
	out.Block("", p.workloadLines(out))
	out.List("Assumed", p.Assumptions)
	out.Block("Already broken", layout.Indent(p.brokenLines()))
	out.Block("Timeline", p.timelineLines())
	return out.String()
}

// workloadLines returns the table of workloads, followed by what happens to the nodes.
func (p *page) workloadLines(out *layout.Terminal) (lines []string) {
	header, rows := layout.Align(columns, cellsOf(p.Rows))
	if len(rows) > 0 {
		lines = append(lines, header)
	}
	for i, row := range p.Rows {
		lines = append(lines, rows[i])
		lines = append(lines, out.SmallPrint(layout.Indent(row.Details))...)
	}
	lines = append(lines, out.SmallPrint(p.SharedDetails)...)
	if p.Omitted != "" {
		lines = append(lines, "Not shown: "+p.Omitted+".")
	}
	return append(lines, layout.Wrap(p.Nodes, out.Width)...)
}
