package layout

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/muster-k8s/muster/internal/core/text"
)

// Terminal collects blocks of lines, and separates them with empty lines.
type Terminal struct {
	// Width is the number of columns. If it is zero, the text is meant for a file: it has no colours, and is not wrapped.
	Width  int
	blocks []string
}

// String returns the blocks so far.
func (t *Terminal) String() string { return strings.Join(t.blocks, "\n") }

func (t *Terminal) style(style ansi.Style, content string) string {
	if t.Width == 0 {
		return content
	}
	return style.Styled(content)
}

// Bold returns text that stands out.
func (t *Terminal) Bold(content string) string { return t.style(ansi.Style{}.Bold(), content) }

// SmallPrint wraps some lines, and makes them faint.
func (t *Terminal) SmallPrint(lines []string) []string {
	wrapped := Wrap(lines, t.Width)
	for i := range wrapped {
		wrapped[i] = t.style(ansi.Style{}.Faint(), wrapped[i])
	}
	return wrapped
}

// Block adds some lines under a title, which may be "". It adds nothing if there are no lines.
func (t *Terminal) Block(title string, lines []string) {
	if len(lines) == 0 {
		return
	}
	block := strings.Join(lines, "\n") + "\n"
	if title != "" {
		block = t.Bold(title) + "\n" + block
	}
	t.blocks = append(t.blocks, block)
}

// List adds a block of indented and wrapped lines.
func (t *Terminal) List(title string, lines []string) { t.Block(title, Wrap(Indent(lines), t.Width)) }

// Headline adds the first line. It is never wrapped, so that a script finds all of it on one line.
func (t *Terminal) Headline(isGood bool, verdict, rest string) {
	colour := ansi.Red
	if isGood {
		colour = ansi.Green
	}
	t.Block("", []string{t.style(ansi.Style{}.Bold().ForegroundColor(colour), verdict+": ") + t.Bold(rest)})
}

// Warnings adds a block with a line for each message.
func (t *Terminal) Warnings(messages []string) {
	var lines []string
	for _, message := range messages {
		lines = append(lines, t.style(ansi.Style{}.Bold().ForegroundColor(ansi.Yellow), "Warning:")+" "+message+".")
	}
	t.Block("", Wrap(lines, t.Width))
}

// Align returns the line of a table's headings, and a line for each of its rows.
func Align(headings []string, rows [][]string) (header string, lines []string) {
	const gap = 2
	widths := make([]int, len(headings))
	for _, row := range append([][]string{headings}, rows...) {
		for i, cell := range row {
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	align := func(cells []string) string {
		var line strings.Builder
		for i, cell := range cells {
			line.WriteString(cell)
			line.WriteString(strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+gap))
		}
		return strings.TrimRight(line.String(), " ")
	}
	for _, row := range rows {
		lines = append(lines, align(row))
	}
	return strings.ToUpper(align(headings)), lines
}

// Indent returns the lines, each moved two columns to the right.
func Indent(lines []string) (indented []string) {
	for _, line := range lines {
		indented = append(indented, "  "+line)
	}
	return indented
}

// Wrap breaks the lines that are wider than width, unless that is zero. The rest of a line is indented further than
// its start.
func Wrap(lines []string, width int) (wrapped []string) {
	const hanging = "    "
	for _, line := range lines {
		if width == 0 || ansi.StringWidth(line) <= width {
			wrapped = append(wrapped, line)
			continue
		}
		margin := line[:len(line)-len(strings.TrimLeft(line, " "))]
		prefix := margin
		for _, part := range text.Wrap(strings.Fields(line), " ", width-len(margin+hanging)) {
			wrapped = append(wrapped, prefix+part)
			prefix = margin + hanging
		}
	}
	return wrapped
}
