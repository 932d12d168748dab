package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/text"
)

// Painter draws reports for a terminal.
type Painter struct {
	Width  int
	Colour bool
	Now    time.Time
	// Flags end the commands that it suggests, so that those reach the same namespace and cluster.
	Flags string
}

const indent = "  "

var (
	bold   = ansi.Style{}.Bold()
	faint  = ansi.Style{}.Faint()
	green  = ansi.Style{}.ForegroundColor(ansi.Green)
	cyan   = ansi.Style{}.ForegroundColor(ansi.Cyan)
	yellow = ansi.Style{}.ForegroundColor(ansi.Yellow)
	red    = ansi.Style{}.ForegroundColor(ansi.Red)
)

func (p Painter) styled(style ansi.Style, text string) string {
	if !p.Colour || text == "" {
		return text
	}
	return style.Styled(text)
}

// Paint returns the lines of a report's picture. Only a suggested command can be wider than Width.
func (p Painter) Paint(r *Report) []string {
	style := [...]ansi.Style{Complete: green, Paused: yellow, Running: cyan, Failed: red}[r.Outcome]
	lines := []string{p.styled(bold, r.Ref.String()) + "  " + p.styled(style, string(r.Status.Reason))}
	if len(r.Status.Step.Steps) > 0 {
		lines = append(lines, p.wrap(p.steps(&r.Status, style), "  ")...)
	}
	lines = append(lines, p.bars(r)...)
	lines = append(lines, p.wrap(strings.Fields(text.EscapeLine(p.caption(r))), " ")...)
	if next := r.NextCommand(p.Flags); next != "" {
		lines = append(lines, indent+p.styled(faint, "Next: ")+next)
	}
	return lines
}

// wrap fills lines with items, and breaks none that fits on one.
func (p Painter) wrap(items []string, gap string) []string {
	lines := text.Wrap(items, gap, p.Width-len(indent))
	for i, line := range lines {
		lines[i] = ansi.Truncate(indent+line, p.Width, "…")
	}
	return lines
}

func (p Painter) steps(status *rollout.Status, current ansi.Style) []string {
	var items []string
	for i, step := range append(slices.Clip(status.Step.Steps), rollout.Everything) {
		number := i + 1
		switch {
		case number < status.Step.Number:
			items = append(items, p.styled(green, "✓ ")+step.String())
		case number > status.Step.Number:
			items = append(items, p.styled(faint, "· "+step.String()))
		case status.Phase == rollout.Aborted:
			items = append(items, p.styled(current, "✗ "+step.String()))
		default:
			items = append(items, p.styled(current.Bold(), "▶ "+step.String()))
		}
	}
	return items
}

// bars gives each revision a line. All are to one scale, on which the full width is the pods wanted.
func (p Painter) bars(r *Report) []string {
	scale, labelWidth, countWidth := max(int(r.Counts.Wanted), 1), 0, 0
	labels, counts := make([]string, len(r.Revisions)), make([]string, len(r.Revisions))
	for i, revision := range r.Revisions {
		labels[i], counts[i] = fmt.Sprintf("%-6s rev %d", revision.Role, revision.Number), fmt.Sprintf("%d available", revision.Available)
		if unready := revision.Pods - revision.Available; unready > 0 {
			counts[i] += fmt.Sprintf(", %d unready", unready)
		}
		scale, labelWidth, countWidth = max(scale, revision.Pods), max(labelWidth, len(labels[i])), max(countWidth, len(counts[i]))
	}
	width := max(p.Width/4, 4)
	if scale <= width {
		width -= width % scale // so that every pod has as many cells
	}
	cells := func(pods int) int { return (pods*width + scale - 1) / scale }
	var lines []string
	for i, revision := range r.Revisions {
		unready := cells(max(revision.Pods-revision.Available, 0))
		available := min(cells(revision.Available), width-unready)
		style := map[Role]ansi.Style{Stable: green, Latest: green, Canary: cyan, Old: faint}[revision.Role]
		bar := p.styled(style, strings.Repeat("█", available)) + p.styled(red, strings.Repeat("▒", unready)) + p.styled(faint, strings.Repeat("·", width-available-unready))
		images := p.styled(faint, shortImages(revision.images()))
		line := fmt.Sprintf("%s%-*s  %s  %-*s  %s", indent, labelWidth, labels[i], bar, countWidth, counts[i], images)
		lines = append(lines, ansi.Truncate(line, p.Width, "…"))
	}
	return lines
}

// shortImages leaves out the registries, since the tags are what differs.
func shortImages(images []string) string {
	short := make([]string, len(images))
	for i, image := range images {
		short[i] = image[strings.LastIndexByte(image, '/')+1:]
	}
	return text.EscapeLine(strings.Join(short, " "))
}

func (p Painter) caption(r *Report) string {
	if r.Unobserved {
		return r.Text
	}
	switch r.Status.Phase {
	case rollout.AwaitingPromote:
		return fmt.Sprintf("%d of %d pods are new. The pause lasts until you promote.", r.Counts.Updated, r.Counts.Wanted)
	case rollout.AwaitingTime:
		end := "The pause ends once they are all available."
		if left := r.Status.Step.PauseEnds.Sub(p.Now); left > 0 {
			end = "The pause has " + text.Duration(cmp.Or(left.Round(time.Second), time.Second)) + " left."
		}
		return fmt.Sprintf("%d of %d pods are new. %s", r.Counts.Updated, r.Counts.Wanted, end)
	default:
		return r.Text
	}
}
