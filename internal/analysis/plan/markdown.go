package plan

import (
	"strings"

	"github.com/muster-k8s/muster/internal/analysis/layout"
)

// Markdown renders the report as a comment for a pull request.
func (r *Report) Markdown() string {
	const width = layout.MarkdownWidth
	p := r.page(width)
	var out layout.Markdown
	out.Headline(p.Good, p.Verdict, p.Headline)
	for _, explanation := range p.Stuck {
		out.Code(explanation.AllLines())
	}
	out.Paragraph(p.MoreNodes)
	out.Notices("Warning", p.Warnings)
	out.Notices("Not modelled", p.Unmodelled)
	out.Paragraph(p.Subtitle)
	out.Code(layout.Wrap(p.changeLines(), width))
	out.Table(columns, cellsOf(p.Rows))
	if p.Omitted != "" {
		out.Paragraph("Not shown: " + p.Omitted + ".")
	}
	out.Paragraph(strings.Join(p.Nodes, " "))
	out.Collapsed("Zones, evictions and estimates", layout.Wrap(append(detailLines(p.Rows), p.SharedDetails...), width))
	out.Collapsed("Assumed", layout.Wrap(p.Assumptions, width))
	out.Collapsed("Already broken", p.brokenLines())
	out.Collapsed("Timeline", p.timelineLines())
	return out.String()
}

// detailLines returns the details of each row that has some, under the name of its workload.
func detailLines(rows []row) (lines []string) {
	for _, row := range rows {
		if len(row.Details) > 0 {
			lines = append(lines, row.Name)
			lines = append(lines, layout.Indent(row.Details)...)
		}
	}
	return lines
}
