package plan_test

import (
	"strings"
	"testing"

	"github.com/muster-k8s/muster/internal/testing/browser"
)

const measurements = `
  charts: all("svg").length,
  visibleAreas: all("svg path[class^=c]").filter(path => path.getBBox().height > 0).length,
  nodes: all("td i").length,
  timeAxes: new Set(all("svg").map(
    chart => [...chart.querySelectorAll("text[text-anchor=middle]")].map(tick => tick.outerHTML).join())).size,`

type measuredPage struct {
	browser.Page
	Charts, VisibleAreas, Nodes int
	// TimeAxes counts the different ones among the charts.
	TimeAxes int
}

func TestTheHTMLPageRendersInABrowser(t *testing.T) {
	const nodesBefore, nodesAfter = 6, 7
	page := renderHTML(t, busyPlan(t))
	for _, windowSize := range browser.WindowSizes {
		t.Run(windowSize, func(t *testing.T) {
			got := browser.Measure[measuredPage](t, page, windowSize, measurements)
			got.CheckHostile(t)
			if got.Title != "Plan: STUCK" || !strings.Contains(got.Text, "Already broken") {
				t.Errorf("the title is wrong or a section is missing: %+v", got)
			}
			if got.Charts != 4 || got.VisibleAreas < 4 || got.TimeAxes != 1 || got.Nodes != nodesBefore+nodesAfter {
				t.Errorf("the charts or the nodes are wrong: %+v", got)
			}
		})
	}
}
