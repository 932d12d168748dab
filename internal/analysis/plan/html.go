package plan

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/core/text"
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Parse(pageSource))

const (
	// The plot's edges within a drawing of 520 by 190.
	plotLeft, plotRight, plotTop, plotBottom = 40.0, 450.0, 12.0, 165.0
	// shownNodes is how many squares a zone gets.
	shownNodes = 400
	colours    = 5
)

// drawing is a chart of one workload, in the terms of SVG.
type drawing struct {
	Row    row
	Areas  []area
	Pods   string
	Bounds []axisMark
	XTicks []axisMark
	YTicks []axisMark
}

type area struct {
	Label, Path string
	Colour      int
}

type axisMark struct {
	At    float64
	Label string
}

func draw(row row) drawing {
	c := row.workload.chart
	end, top := max(c.samples[len(c.samples)-1].seconds, 1), max(c.ceiling, row.workload.PeakPods, 1)
	// A margin on each side shows how things stood before, and how they stay.
	x := func(seconds float64) float64 { return plotLeft + (plotRight-plotLeft)*(0.06+0.88*seconds/end) }
	y := func(pods int) float64 { return plotBottom - (plotBottom-plotTop)*float64(pods)/float64(top) }
	steps := func(height func(sample) int) string {
		var path strings.Builder
		_, _ = fmt.Fprintf(&path, "M%g %.1f", plotLeft, y(height(c.samples[0])))
		for _, s := range c.samples[1:] {
			_, _ = fmt.Fprintf(&path, "H%.1fV%.1f", x(s.seconds), y(height(s)))
		}
		return fmt.Sprintf("%sH%g", &path, plotRight)
	}

	d := drawing{Row: row, Pods: steps(func(s sample) int { return s.pods })}
	// Each revision's area reaches the ground, and hides the lower part of those drawn before it.
	for i, name := range slices.Backward(c.revisions) {
		path := steps(func(s sample) int { return total(s.byRevision[:min(i+1, len(s.byRevision))]) })
		d.Areas = append(d.Areas, area{text.EscapeLine(name), fmt.Sprintf("%sV%gH%gZ", path, plotBottom, plotLeft), i % colours})
	}
	if c.floor == c.ceiling {
		d.Bounds = []axisMark{{y(c.floor), fmt.Sprint("wanted ", c.floor)}}
	} else {
		d.Bounds = []axisMark{{y(c.ceiling), fmt.Sprint("ceiling ", c.ceiling)}, {y(c.floor), fmt.Sprint("floor ", c.floor)}}
	}
	d.XTicks = []axisMark{{x(0), "0s"}, {x(end), formatSeconds(end)}}
	if end >= 4 {
		middle := float64(int(end / 2))
		d.XTicks = append(d.XTicks, axisMark{x(middle), formatSeconds(middle)})
	}
	for _, pods := range slices.Compact([]int{0, top / 2, top}) {
		d.YTicks = append(d.YTicks, axisMark{y(pods), fmt.Sprint(pods)})
	}
	return d
}

// LabelAt keeps the labels of two bounds that are close together apart.
func (d drawing) LabelAt(i int) float64 {
	if i == 0 {
		return d.Bounds[0].At
	}
	return max(d.Bounds[1].At, d.Bounds[0].At+12)
}

// zoneView is one zone before or after.
type zoneView struct {
	Summary string
	Nodes   []nodeView
}

type nodeView struct {
	Title string
	State nodeState
	// Level is the load in fifths.
	Level int
}

func viewOf(zones []zone, name string) (view zoneView) {
	i := slices.IndexFunc(zones, func(z zone) bool { return z.name == name })
	if i < 0 {
		return zoneView{Summary: "no nodes"}
	}
	pods, states := 0, map[nodeState]int{}
	for _, n := range zones[i].nodes {
		pods += n.pods
		if states[n.state]++; len(view.Nodes) < shownNodes {
			title := fmt.Sprintf("%s: %s, %s, %.0f%% requested", n.name, n.state, text.Count(n.pods, "pod"), 100*n.load)
			view.Nodes = append(view.Nodes, nodeView{text.EscapeLine(title), n.state, min(int(n.load*5), 4)})
		}
	}
	view.Summary = text.Count(len(zones[i].nodes), "node") + ", " + text.Count(pods, "pod")
	for _, state := range []nodeState{nodeNew, nodeCordoned, nodeDown} {
		if states[state] > 0 {
			view.Summary += fmt.Sprintf(", %d %s", states[state], state)
		}
	}
	if len(zones[i].nodes) > shownNodes {
		view.Summary += fmt.Sprintf(" (the first %d are drawn)", shownNodes)
	}
	return view
}

// HTML writes the report as one page, which has no script and loads nothing.
func (r *Report) HTML(out io.Writer) error {
	type zonePair struct {
		Name          string
		Before, After zoneView
	}
	data := struct {
		Page     page
		Drawings []drawing
		Zones    []zonePair
	}{Page: r.page(0)}
	for _, row := range data.Page.Rows {
		if row.workload.Outcome != Unchanged && len(row.workload.chart.revisions) > 0 {
			data.Drawings = append(data.Drawings, draw(row))
		}
	}
	for _, z := range r.zonesAfter {
		data.Zones = append(data.Zones, zonePair{text.EscapeLine(z.name), viewOf(r.zonesBefore, z.name), viewOf(r.zonesAfter, z.name)})
	}
	return pageTemplate.Execute(out, data)
}
