package plan

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/muster-k8s/muster/internal/core/text"
)

// Text renders the report for a terminal that is width columns wide. If width is zero, the text is meant for a
// file: it has no colours, and is not wrapped.
func (r *Report) Text(width int) string {
	p := r.page(width)
	out := terminalWriter{width: width}
	out.addBlock("", []string{out.headline(&p)})
	for _, explanation := range p.Stuck {
		out.addBlock("", append([]string{out.style(ansi.Style{}.Bold(), explanation.Headline)}, explanation.Lines...))
	}
	if p.MoreNodes != "" {
		out.addBlock("", []string{p.MoreNodes})
	}
	out.addBlock("", out.warningLines(&p))
	out.addBlock("Warning: not modelled", wrapAll(indent(p.Unmodelled), width))
	out.addBlock("", wrapAll(slices.Concat([]string{p.Subtitle}, indent(p.changeLines())), width))
	out.addBlock("", out.workloadLines(&p))
	out.addBlock("Assumed", wrapAll(indent(p.Assumptions), width))
	out.addBlock("Already broken", indent(p.brokenLines()))
	out.addBlock("Timeline", p.timelineLines())
	return strings.Join(out.blocks, "\n")
}

// terminalWriter collects blocks of lines, which Text separates with empty lines.
type terminalWriter struct {
	width  int
	blocks []string
}

func (w *terminalWriter) style(style ansi.Style, content string) string {
	if w.width == 0 {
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

func (w *terminalWriter) headline(p *page) string {
	colour := ansi.Red
	if p.Good {
		colour = ansi.Green
	}
	verdict := w.style(ansi.Style{}.Bold().ForegroundColor(colour), p.Verdict+": ")
	return verdict + w.style(ansi.Style{}.Bold(), p.Headline)
}

func (w *terminalWriter) warningLines(p *page) (lines []string) {
	for _, warning := range p.Warnings {
		lines = append(lines, w.style(ansi.Style{}.Bold().ForegroundColor(ansi.Yellow), "Warning:")+" "+warning+".")
	}
	return wrapAll(lines, w.width)
}

// workloadLines returns the table of workloads, followed by the summary of the drains.
func (w *terminalWriter) workloadLines(p *page) (lines []string) {
	widths := columnWidths(p.Rows)
	if len(p.Rows) > 0 {
		lines = append(lines, strings.ToUpper(alignCells(columns, widths)))
	}
	for _, row := range p.Rows {
		lines = append(lines, alignCells(row.cells(), widths))
		for _, detail := range wrapAll(indent(row.Details), w.width) {
			lines = append(lines, w.style(ansi.Style{}.Faint(), detail))
		}
	}
	for _, detail := range wrapAll(p.SharedDetails, w.width) {
		lines = append(lines, w.style(ansi.Style{}.Faint(), detail))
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

// wrap breaks a line that is wider than width, unless that is zero. The rest is indented further than its start.
func wrap(line string, width int) []string {
	if width == 0 || ansi.StringWidth(line) <= width {
		return []string{line}
	}
	const hanging = "    "
	margin := line[:len(line)-len(strings.TrimLeft(line, " "))]
	lines := text.Wrap(strings.Fields(line), " ", width-len(margin+hanging))
	for i := range lines {
		lines[i] = margin + choose(i > 0, hanging, "") + lines[i]
	}
	return lines
}

func wrapAll(lines []string, width int) (wrapped []string) {
	for _, line := range lines {
		wrapped = append(wrapped, wrap(line, width)...)
	}
	return wrapped
}
