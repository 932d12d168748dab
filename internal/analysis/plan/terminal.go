package plan

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

var columns = [...]string{"Workload", "Outcome", "Lowest", "Peak pods", "Peak requests"}

func (r row) cells() [len(columns)]string {
	return [...]string{r.Name, r.Outcome, r.Available, r.Pods, r.Requests}
}

// Text lays the report out for a terminal of that width or, for zero, for a file.
func (r *Report) Text(width int) string {
	p := r.page(width)
	in := func(style ansi.Style, text string) string {
		if width == 0 {
			return text
		}
		return style.Styled(text)
	}
	bold, colour := ansi.Style{}.Bold(), map[bool]ansi.Color{true: ansi.Green, false: ansi.Red}
	var blocks [][]string
	block := func(title string, lines []string) {
		if len(lines) > 0 && title != "" {
			lines = append([]string{in(bold, title)}, lines...)
		}
		if len(lines) > 0 {
			blocks = append(blocks, lines)
		}
	}

	top := []string{in(bold.ForegroundColor(colour[p.Good]), p.Verdict+": ") + in(bold, p.Headline), p.Setting}
	for _, warning := range p.Warnings {
		top = append(top, in(ansi.Style{}.Bold().ForegroundColor(ansi.Yellow), "Warning: ")+warning+".")
	}
	block("", top)
	block("", p.table(func(line string) string { return in(ansi.Style{}.Faint(), line) }))
	for _, x := range p.Stuck {
		block(x.Headline, x.Lines)
	}
	if p.MoreNodes != "" {
		block("", []string{p.MoreNodes})
	}
	var broken, unmodelled, timeline []string
	for _, x := range p.Broken {
		for _, line := range append([]string{x.Headline}, x.Lines...) {
			broken = append(broken, "  "+line)
		}
	}
	for _, line := range p.Unmodelled {
		unmodelled = append(unmodelled, "  "+line)
	}
	for _, moment := range p.Timeline {
		timeline = append(timeline, fmt.Sprintf("%9s  %s", moment[0], moment[1]))
	}
	block("Already broken", broken)
	block("Warning: not modelled", unmodelled)
	block("Timeline", timeline)

	var text strings.Builder
	for i, lines := range blocks {
		text.WriteString(strings.Repeat("\n", min(i, 1)) + strings.Join(lines, "\n") + "\n")
	}
	return text.String()
}

func (p *page) table(faint func(string) string) (lines []string) {
	widths := [len(columns)]int{}
	for _, row := range p.Rows {
		for i, cell := range row.cells() {
			widths[i] = max(widths[i], ansi.StringWidth(cell), len(columns[i]))
		}
	}
	align := func(cells [len(columns)]string) (line string) {
		for i, cell := range cells {
			line += cell + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2)
		}
		return strings.TrimRight(line, " ")
	}
	for i, row := range p.Rows {
		if i == 0 {
			lines = append(lines, strings.ToUpper(align(columns)))
		}
		lines = append(lines, align(row.cells()))
		for _, detail := range row.Details {
			lines = append(lines, faint("  "+detail))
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
