package plan

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/muster-k8s/muster/internal/controller/workload"
)

// markup is whatever a forge could take for formatting, a link, a mention or a reference.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>&|~#@!$]|:[/a-z+]|www\\.")

// escapeMarkdown has text from the cluster shown as it is. A zero-width space follows the characters that a forge acts on even when they are escaped.
func escapeMarkdown(text string) string {
	return markup.ReplaceAllStringFunc(text, func(found string) string {
		switch {
		case found == "@" || found == "#":
			return `\` + found + "&#8203;"
		case len(found) > 1:
			return found[:1] + "&#8203;" + found[1:]
		}
		return `\` + found
	})
}

// codeBlock makes a block of code that its own lines cannot end.
func codeBlock(lines []string) string {
	text, fence := strings.Join(lines, "\n"), "```"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence + "text\n" + text + "\n" + fence + "\n\n"
}

// Markdown lays the report out as a comment on a pull request.
func (r *Report) Markdown() string {
	p := r.page(0)
	var out strings.Builder
	write := func(format string, args ...any) { _, _ = fmt.Fprintf(&out, format, args...) }
	paragraph := func(text string) {
		if text != "" {
			write("%s\n\n", escapeMarkdown(text))
		}
	}
	folded := func(title string, lines []string) {
		if len(lines) > 0 {
			write("<details><summary>%s</summary>\n\n%s</details>\n\n", title, codeBlock(lines))
		}
	}

	write("### %s %s: %s\n\n", map[bool]string{true: "✅", false: "❌"}[p.Good], p.Verdict, escapeMarkdown(p.Headline))
	paragraph(p.Setting)
	for _, warning := range p.Warnings {
		write("> **Warning:** %s.\n\n", escapeMarkdown(warning))
	}
	for _, line := range p.Unmodelled {
		write("> **Not modelled:** %s.\n\n", escapeMarkdown(line))
	}
	var details, broken, timeline []string
	for i, row := range p.Rows {
		if i == 0 {
			write("| %s |\n|%s\n", strings.Join(columns[:], " | "), strings.Repeat("---|", len(columns)))
		}
		for _, cell := range row.cells() {
			write("| %s ", escapeMarkdown(cell))
		}
		write("|\n%s", strings.Repeat("\n", int(workload.CountIf(i == len(p.Rows)-1))))
		if len(row.Details) > 0 {
			details = append(details, row.Name+"\n  "+strings.Join(row.Details, "\n  "))
		}
	}
	if p.Omitted != "" {
		paragraph("Not shown: " + p.Omitted + ".")
	}
	paragraph(p.Drains)
	for _, x := range p.Stuck {
		write("%s", codeBlock(append([]string{x.Headline}, x.Lines...)))
	}
	paragraph(p.MoreNodes)
	for _, x := range p.Broken {
		broken = append(append(broken, x.Headline), x.Lines...)
	}
	for _, moment := range p.Timeline {
		timeline = append(timeline, fmt.Sprintf("%9s  %s", moment[0], moment[1]))
	}
	folded("Zones, evictions and estimates", details)
	folded("Already broken", broken)
	folded("Timeline", timeline)
	return strings.TrimSuffix(out.String(), "\n")
}
