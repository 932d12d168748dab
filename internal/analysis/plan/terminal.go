package plan

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Text renders the report for a terminal that is width columns wide. If width is zero, the text is meant for a
// file: it has no colours, and is not wrapped.
func (r *Report) Text(width int) string {
	p := r.page(width)
	out := terminalWriter{styled: width != 0}
	out.addBlock("", out.headerLines(&p))
	out.addBlock("", out.workloadLines(&p))
	for _, explanation := range p.Stuck {
		out.addBlock(explanation.Headline, explanation.Lines)
	}
	if p.MoreNodes != "" {
		out.addBlock("", []string{p.MoreNodes})
	}
	out.addBlock("Already broken", indent(p.brokenLines()))
	out.addBlock("Warning: not modelled", indent(p.Unmodelled))
	out.addBlock("Assumed", indent(p.Assumptions))
	out.addBlock("Timeline", p.timelineLines())
	return strings.Join(out.blocks, "\n")
}

// terminalWriter collects blocks of lines, which Text separates with empty lines.
type terminalWriter struct {
	styled bool
	blocks []string
}

func (w *terminalWriter) style(style ansi.Style, content string) string {
	if !w.styled {
		return content
	}
	return style.Styled(content)
}

// addBlock adds some lines under a title, which may be "". It adds nothing if there are no lines.
func (w *terminalWriter) addBlock(title string, lines []string) {
	if len(lines) == 0 {
		return
	}
	block := strings.Join(lines, "\n") + "\n"
	if title != "" {
		block = w.style(ansi.Style{}.Bold(), title) + "\n" + block
	}
	w.blocks = append(w.blocks, block)
}

func (w *terminalWriter) headerLines(p *page) []string {
	colour := ansi.Red
	if p.Good {
		colour = ansi.Green
	}
	verdict := w.style(ansi.Style{}.Bold().ForegroundColor(colour), p.Verdict+": ")
	lines := []string{verdict + w.style(ansi.Style{}.Bold(), p.Headline), p.Subtitle}
	for _, warning := range p.Warnings {
		lines = append(lines, w.style(ansi.Style{}.Bold().ForegroundColor(ansi.Yellow), "Warning: ")+warning+".")
	}
	return lines
}

// workloadLines returns the table of workloads, followed by the summary of the drains.
func (w *terminalWriter) workloadLines(p *page) (lines []string) {
	widths := columnWidths(p.Rows)
	if len(p.Rows) > 0 {
		lines = append(lines, strings.ToUpper(alignCells(columns, widths)))
	}
	for _, row := range p.Rows {
		lines = append(lines, alignCells(row.cells(), widths))
		for _, detail := range indent(row.Details) {
			lines = append(lines, w.style(ansi.Style{}.Faint(), detail))
		}
	}
	if p.Omitted != "" {
		lines = append(lines, "Not shown: "+p.Omitted+".")
	}
	if p.Drains != "" {
		lines = append(lines, p.Drains)
	}
	return lines
}

func columnWidths(rows []row) (widths [len(columns)]int) {
	for _, row := range rows {
		for i, cell := range row.cells() {
			widths[i] = max(widths[i], ansi.StringWidth(cell), len(columns[i]))
		}
	}
	return widths
}

func alignCells(cells [len(columns)]string, widths [len(columns)]int) string {
	const gap = 2
	var line strings.Builder
	for i, cell := range cells {
		line.WriteString(cell)
		line.WriteString(strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+gap))
	}
	return strings.TrimRight(line.String(), " ")
}

func indent(lines []string) (indented []string) {
	for _, line := range lines {
		indented = append(indented, "  "+line)
	}
	return indented
}
