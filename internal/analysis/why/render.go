package why

import (
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/muster-k8s/muster/internal/core/text"
)

// Headline is the first line, about an object that is called name. With a zero time, it does not say for how long.
func (x *Explanation) Headline(name string, now time.Time) string {
	line := name + [...]string{Fine: " is fine: ", Progressing: " is on its way: ", Waiting: " is paused: ", Stuck: " is stuck: "}[x.State] + x.Summary
	if !x.Since.IsZero() && !now.IsZero() && x.State >= Waiting {
		line += ", for " + ago(x.Since, now)
	}
	if len(x.SimilarPods) > 0 {
		line += "; likewise " + text.List(x.SimilarPods)
	}
	return text.EscapeLine(line)
}

func ago(then, now time.Time) string { return duration.HumanDuration(max(now.Sub(then), 0)) }

// Lines draws the causes as a tree, and then the mends. A width of zero wraps nothing.
func (x *Explanation) Lines(width int) []string {
	lines := renderTree(x.Causes, "", width)
	for _, mend := range x.Fixes {
		// Not wrapped, since it may have a command to copy.
		lines = append(lines, "Mend: "+text.EscapeLine(mend)+".")
	}
	return lines
}

func renderTree(findings []*Finding, margin string, width int) (lines []string) {
	for i, f := range findings {
		branch, below := margin+"├─ ", margin+"│  "
		if i == len(findings)-1 {
			branch, below = margin+"└─ ", margin+"   "
		}
		for _, sentence := range append([]string{f.Text}, f.Notes...) {
			wrapped := []string{text.EscapeLine(sentence)}
			if width > 0 {
				wrapped = text.Wrap(strings.Fields(wrapped[0]), " ", width-ansi.StringWidth(below))
			}
			for _, line := range wrapped {
				lines, branch = append(lines, branch+line), below
			}
		}
		lines = append(lines, renderTree(f.Causes, below, width)...)
	}
	return lines
}
