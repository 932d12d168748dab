package layout

import (
	"fmt"
	"regexp"
	"strings"
)

// MarkdownWidth is where code blocks are wrapped, because a browser would only let them scroll.
const MarkdownWidth = 100

// Markdown writes blocks that each end with an empty line. A block without content is left out. All text appears
// literally.
type Markdown struct{ out strings.Builder }

// String returns the blocks so far.
func (w *Markdown) String() string { return strings.TrimSuffix(w.out.String(), "\n") }

func (w *Markdown) printf(format string, args ...any) { _, _ = fmt.Fprintf(&w.out, format, args...) }

// Headline writes the first line.
func (w *Markdown) Headline(isGood bool, verdict, rest string) {
	icon := "❌"
	if isGood {
		icon = "✅"
	}
	w.printf("### %s %s: %s\n\n", icon, verdict, escapeMarkdown(rest))
}

// Heading writes the title of a section.
func (w *Markdown) Heading(title string) { w.printf("#### %s\n\n", escapeMarkdown(title)) }

// Paragraph writes plain text, which must start with a word of Muster's own.
func (w *Markdown) Paragraph(content string) {
	if content != "" {
		w.printf("%s\n\n", escapeMarkdown(content))
	}
}

// Notices writes a quotation for each message, which starts with the label.
func (w *Markdown) Notices(label string, messages []string) {
	for _, message := range messages {
		w.printf("> **%s:** %s.\n\n", label, escapeMarkdown(message))
	}
}

// Code writes a code block.
func (w *Markdown) Code(lines []string) {
	if len(lines) > 0 {
		w.printf("%s", codeBlock(lines))
	}
}

// Collapsed writes a code block that is hidden until the reader clicks its title.
func (w *Markdown) Collapsed(title string, lines []string) {
	if len(lines) > 0 {
		w.printf("<details><summary>%s</summary>\n\n%s</details>\n\n", title, codeBlock(lines))
	}
}

// Table writes a table, unless it has no rows.
func (w *Markdown) Table(headings []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	writeRow := func(cells []string) {
		for _, cell := range cells {
			w.printf("| %s ", escapeMarkdown(cell))
		}
		w.printf("|\n")
	}
	writeRow(headings)
	w.printf("|%s\n", strings.Repeat("---|", len(headings)))
	for _, row := range rows {
		writeRow(row)
	}
	w.printf("\n")
}

// markup matches whatever GitHub or GitLab could turn into formatting, a link, an emoji, a mention or a reference.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>&|~#@!$]|:[/a-z+]|www\\.")

// escapeMarkdown makes text from the cluster or a manifest appear literally. A backslash does not prevent
// mentions, references, emoji or automatic links, so those are broken up with a zero-width space.
func escapeMarkdown(content string) string {
	const zeroWidthSpace = "&#8203;"
	return markup.ReplaceAllStringFunc(content, func(match string) string {
		switch {
		case match == "@" || match == "#":
			return `\` + match + zeroWidthSpace
		case len(match) > 1:
			return match[:1] + zeroWidthSpace + match[1:]
		}
		return `\` + match
	})
}

// codeBlock returns a fenced code block. The fence is longer than any run of backticks in the lines, so that they
// cannot end the block.
func codeBlock(lines []string) string {
	content := strings.Join(lines, "\n")
	fence := "```"
	for strings.Contains(content, fence) {
		fence += "`"
	}
	return fence + "text\n" + content + "\n" + fence + "\n\n"
}
