package plan

import (
	"fmt"
	"regexp"
	"strings"
)

// markdownWidth is where code blocks are wrapped, because a browser would only let them scroll.
const markdownWidth = 100

// Markdown renders the report as a comment for a pull request.
func (r *Report) Markdown() string {
	p := r.page(markdownWidth)
	icon := "❌"
	if p.Good {
		icon = "✅"
	}
	var out markdownWriter
	out.printf("### %s %s: %s\n\n", icon, p.Verdict, escapeMarkdown(p.Headline))
	for _, explanation := range p.Stuck {
		out.printf("%s", codeBlock(explanation.allLines()))
	}
	out.paragraph(p.MoreNodes)
	for _, warning := range p.Warnings {
		out.printf("> **Warning:** %s.\n\n", escapeMarkdown(warning))
	}
	for _, message := range p.Unmodelled {
		out.printf("> **Not modelled:** %s.\n\n", escapeMarkdown(message))
	}
	out.paragraph(p.Subtitle)
	if len(p.Changes) > 0 {
		out.printf("%s", codeBlock(wrapAll(p.changeLines(), markdownWidth)))
	}
	out.table(p.Rows)
	if p.Omitted != "" {
		out.paragraph("Not shown: " + p.Omitted + ".")
	}
	out.paragraph(p.Drains)
	out.collapsed("Zones, evictions and estimates", wrapAll(append(detailLines(p.Rows), p.SharedDetails...), markdownWidth))
	out.collapsed("Assumed", wrapAll(p.Assumptions, markdownWidth))
	out.collapsed("Already broken", p.brokenLines())
	out.collapsed("Timeline", p.timelineLines())
	return strings.TrimSuffix(out.String(), "\n")
}

// detailLines returns the details of each row that has some, under the name of its workload.
func detailLines(rows []row) (lines []string) {
	for _, row := range rows {
		if len(row.Details) > 0 {
			lines = append(lines, row.Name)
			lines = append(lines, indent(row.Details)...)
		}
	}
	return lines
}

// markdownWriter writes blocks that each end with an empty line. A block without content is left out.
type markdownWriter struct{ strings.Builder }

func (w *markdownWriter) printf(format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

func (w *markdownWriter) paragraph(content string) {
	if content != "" {
		w.printf("%s\n\n", escapeMarkdown(content))
	}
}

// collapsed writes a code block that is hidden until the reader clicks its title.
func (w *markdownWriter) collapsed(title string, lines []string) {
	if len(lines) > 0 {
		w.printf("<details><summary>%s</summary>\n\n%s</details>\n\n", title, codeBlock(lines))
	}
}

func (w *markdownWriter) table(rows []row) {
	if len(rows) == 0 {
		return
	}
	w.printf("| %s |\n", strings.Join(columns[:], " | "))
	w.printf("|%s\n", strings.Repeat("---|", len(columns)))
	for _, row := range rows {
		for _, cell := range row.cells() {
			w.printf("| %s ", escapeMarkdown(cell))
		}
		w.printf("|\n")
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
