package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/core/text"
)

const (
	// These are the edges of the plot area, within an SVG viewBox of 520 by 190. page.html has the same numbers.
	plotLeft, plotRight, plotTop, plotBottom = 40.0, 450.0, 12.0, 165.0
	// timeMargin is the fraction of the plot's width at each end that shows the state before and after the change.
	timeMargin = 0.06
	// labelHeight is the least vertical distance at which two labels do not overlap.
	labelHeight = 12
	// revisionColours is the number of the classes c0, c1 and so on in page.html.
	revisionColours = 5
)

// svgChart is the chart of one workload, in SVG coordinates. Its fields are exported for page.html.
type svgChart struct {
	Row row
	// Areas show the available pods of each revision, in the order in which they are drawn.
	Areas []area
	// Pods is the path of the line that shows all the pods, whether available or not.
	Pods string
	// Bounds are the horizontal lines for the limits of the update strategy, with the upper one first.
	Bounds []axisMark
	XTicks []axisMark
	YTicks []axisMark
}

type area struct {
	Label, Path string
	Colour      int
}

// axisMark is a labelled position on one axis.
type axisMark struct {
	At    float64
	Label string
}

// chartScale converts times and numbers of pods to SVG coordinates. Its fields are the largest value on each axis.
type chartScale struct {
	seconds float64
	pods    int
}

func (s chartScale) x(at float64) float64 {
	return plotLeft + (plotRight-plotLeft)*(timeMargin+(1-2*timeMargin)*at/s.seconds)
}

func (s chartScale) y(pods int) float64 {
	return plotBottom - (plotBottom-plotTop)*float64(pods)/float64(s.pods)
}

// stepPath returns an SVG path across the whole plot, which stays level from each sample to the next.
func (s chartScale) stepPath(samples []sample, height func(sample) int) string {
	var path strings.Builder
	_, _ = fmt.Fprintf(&path, "M%g %.1f", plotLeft, s.y(height(samples[0])))
	for _, point := range samples[1:] {
		_, _ = fmt.Fprintf(&path, "H%.1fV%.1f", s.x(point.seconds), s.y(height(point)))
	}
	_, _ = fmt.Fprintf(&path, "H%g", plotRight)
	return path.String()
}

func (s chartScale) xTicks() []axisMark {
	ticks := []axisMark{{s.x(0), "0s"}, {s.x(s.seconds), formatSeconds(s.seconds)}}
	if s.seconds >= 4 {
		middle := float64(int(s.seconds / 2))
		ticks = append(ticks, axisMark{s.x(middle), formatSeconds(middle)})
	}
	return ticks
}

func (s chartScale) yTicks() (ticks []axisMark) {
	for _, pods := range slices.Compact([]int{0, s.pods / 2, s.pods}) {
		ticks = append(ticks, axisMark{s.y(pods), fmt.Sprint(pods)})
	}
	return ticks
}

// drawCharts lays out a chart for each workload whose pods change. They share one time axis, so that they can be
// compared.
func drawCharts(rows []row) (charts []svgChart) {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool {
		return r.workload.Outcome == Unchanged || len(r.workload.chart.revisions) == 0
	})
	lastSeconds := 1.0
	for _, r := range rows {
		samples := r.workload.chart.samples
		lastSeconds = max(lastSeconds, samples[len(samples)-1].seconds)
	}
	for _, r := range rows {
		charts = append(charts, drawChart(r, lastSeconds))
	}
	return charts
}

func drawChart(r row, lastSeconds float64) svgChart {
	c := r.workload.chart
	scale := chartScale{seconds: lastSeconds, pods: max(c.ceiling, r.workload.PeakPods, 1)}
	return svgChart{
		Row:    r,
		Areas:  c.areas(scale),
		Pods:   scale.stepPath(c.samples, func(point sample) int { return point.pods }),
		Bounds: c.bounds(scale),
		XTicks: scale.xTicks(),
		YTicks: scale.yTicks(),
	}
}

// areas stacks the revisions. Each area reaches from the axis to the sum of its revision and all earlier ones. The
// tallest is drawn first, so that each later area hides the lower part of the one before.
func (c chart) areas(scale chartScale) (areas []area) {
	for i, title := range slices.Backward(c.revisions) {
		height := func(point sample) int { return sum(point.byRevision[:min(i+1, len(point.byRevision))]) }
		areas = append(areas, area{
			Label:  text.EscapeLine(title),
			Path:   fmt.Sprintf("%sV%gH%gZ", scale.stepPath(c.samples, height), plotBottom, plotLeft),
			Colour: i % revisionColours,
		})
	}
	return areas
}

func (c chart) bounds(scale chartScale) []axisMark {
	if c.floor == c.ceiling {
		return []axisMark{{scale.y(c.floor), fmt.Sprint("wanted ", c.floor)}}
	}
	return []axisMark{
		{scale.y(c.ceiling), fmt.Sprint("ceiling ", c.ceiling)},
		{scale.y(c.floor), fmt.Sprint("floor ", c.floor)},
	}
}

// LabelAt returns the y coordinate for the label of Bounds[i]. It moves the lower label down if the two overlap.
func (c svgChart) LabelAt(i int) float64 {
	if i == 0 {
		return c.Bounds[0].At
	}
	return max(c.Bounds[1].At, c.Bounds[0].At+labelHeight)
}
