package headroom

import (
	"cmp"
	_ "embed"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/analysis/layout"
)

var workloadHeadings = []string{"Workload", "Replicas", "More", "Limited by"}

func (p *page) poolTable() (headings []string, rows [][]string) {
	for _, pool := range p.Pools {
		row := []string{pool.Name, pool.Zone, pool.Nodes}
		for _, g := range pool.Gauges {
			row = append(row, cmp.Or(g.Text, "-"))
		}
		rows = append(rows, row)
	}
	return append([]string{"Pool", "Zone", "Nodes"}, p.Resources...), rows
}

func (p *page) workloadCells() (rows [][]string) {
	for _, w := range p.Workloads {
		rows = append(rows, []string{w.Name, w.Replicas, w.More, w.LimitedBy})
	}
	return rows
}

// detailsAfter returns the lines that follow a row. Where neighbouring rows have the same, only the last gets them.
func (p *page) detailsAfter(row int) (lines []string) {
	details := p.Workloads[row].Details
	isAlike := func(other int) bool {
		return other >= 0 && other < len(p.Workloads) && slices.Equal(p.Workloads[other].Details, details)
	}
	if isAlike(row + 1) {
		return nil
	}
	alike := 1
	for isAlike(row - alike) {
		alike++
	}
	if alike == 1 {
		return details
	}
	for _, detail := range details {
		lines = append(lines, fmt.Sprintf("for each of these %d, %s", alike, detail))
	}
	return lines
}

// Text renders the report for a terminal that is width columns wide, or for a file if that is zero.
func (r *Report) Text(width int) string {
	p := r.page(width)
	out := &layout.Terminal{Width: width}
	out.Block("", []string{out.Bold(p.Headline)})
	out.Warnings(p.Warnings)
	header, pools := layout.Align(p.poolTable())
	out.Block("", append([]string{header}, pools...))

	lines := layout.Wrap([]string{p.Subtitle}, width)
	header, rows := layout.Align(workloadHeadings, p.workloadCells())
	if len(rows) > 0 {
		lines = append(lines, header)
	}
	for i := range p.Workloads {
		lines = append(lines, rows[i])
		lines = append(lines, out.SmallPrint(layout.Indent(p.detailsAfter(i)))...)
	}
	if p.Omitted != "" {
		lines = append(lines, p.Omitted)
	}
	out.Block("", lines)
	if x := p.Explanation; x != nil {
		out.Block(x.Headline, x.Lines)
	}
	out.List("Warning: not modelled", p.Unmodelled)
	out.List("Assumed", p.Assumptions)
	return out.String()
}

// Markdown renders the report as a comment for a pull request.
func (r *Report) Markdown() string {
	p := r.page(layout.MarkdownWidth)
	var out layout.Markdown
	out.Heading(p.Headline)
	out.Notices("Warning", p.Warnings)
	out.Table(p.poolTable())
	out.Paragraph(p.Subtitle)
	rows := p.workloadCells()
	for i, w := range p.Workloads {
		rows[i] = append(rows[i], strings.Join(w.Details, "; "))
	}
	out.Table(append(slices.Clone(workloadHeadings), "Details"), rows)
	out.Paragraph(p.Omitted)
	if x := p.Explanation; x != nil {
		out.Code(x.AllLines())
	}
	out.Notices("Not modelled", p.Unmodelled)
	out.Collapsed("Assumed", layout.Wrap(p.Assumptions, layout.MarkdownWidth))
	return out.String()
}

//go:embed page.html
var pageSource string

var pageTemplate = layout.NewPage(pageSource)

// HTML renders the report as one page.
func (r *Report) HTML(out io.Writer) error { return pageTemplate.Execute(out, r.page(0)) }

// Width returns how much of its bar a gauge fills, in percent.
func (g gauge) Width() int { return min(g.Percent, 100) }

// replicaBar divides a bar into a workload's replicas, those that the free room holds, and the rest. Each is in percent.
type replicaBar struct{ Present, Free, Costly float64 }

// NameParts returns the name, and then "in NAMESPACE" if the report shows that. It is for page.html.
func (row workloadRow) NameParts() []string { return strings.SplitN(row.Name, " ", 2) }

// Bar is for page.html.
func (row workloadRow) Bar() replicaBar {
	w := row.workload
	share := func(count int) float64 {
		return math.Floor(1000*float64(count)/float64(max(w.Replicas+w.More, 1))) / 10
	}
	return replicaBar{share(w.Replicas), share(w.InFreeRoom), share(w.More - w.InFreeRoom)}
}
