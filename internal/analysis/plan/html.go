package plan

import (
	_ "embed"
	"fmt"
	"io"
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/layout"
	"github.com/muster-k8s/muster/internal/core/text"
)

//go:embed page.html
var pageSource string

var pageTemplate = layout.NewPage(pageSource)

const (
	// shownNodes limits how many nodes of one zone are drawn.
	shownNodes = 400
	// loadLevels is the number of the classes l0, l1 and so on in page.html.
	loadLevels = 5
)

// htmlPage is the data for page.html.
type htmlPage struct {
	Page   page
	Charts []svgChart
	Zones  []zoneRow
}

// zoneRow is one row of the table "Nodes by zone".
type zoneRow struct {
	Name          string
	Before, After zoneCell
}

// zoneCell shows the nodes of a zone either before or after the change.
type zoneCell struct {
	Summary string
	Nodes   []nodeSquare
}

type nodeSquare struct {
	// Title is the tooltip.
	Title string
	State nodeState
	// Level is the node's load, from 0 to loadLevels-1.
	Level int
}

// HTML renders the report as one page, which has no script and loads no other resource.
func (r *Report) HTML(out io.Writer) error {
	data := htmlPage{Page: r.page(0)}
	data.Charts = drawCharts(data.Page.Rows)
	zonesAfter := r.zones.after()
	for _, after := range zonesAfter {
		data.Zones = append(data.Zones, zoneRow{
			Name:   text.EscapeLine(after.name),
			Before: drawZone(r.zones.before, after.name),
			After:  drawZone(zonesAfter, after.name),
		})
	}
	return pageTemplate.Execute(out, data)
}

func drawZone(zones []zone, name string) zoneCell {
	i := slices.IndexFunc(zones, func(z zone) bool { return z.name == name })
	if i < 0 {
		return zoneCell{Summary: "no nodes"}
	}
	nodes := zones[i].nodes
	cell := zoneCell{Summary: summarizeNodes(nodes)}
	for _, node := range nodes[:min(len(nodes), shownNodes)] {
		title := fmt.Sprintf("%s: %s, %s, %.0f%% requested", node.name, node.state, text.Count(node.pods, "pod"), 100*node.load)
		cell.Nodes = append(cell.Nodes, nodeSquare{
			Title: text.EscapeLine(title),
			State: node.state,
			Level: min(int(node.load*loadLevels), loadLevels-1),
		})
	}
	return cell
}

func summarizeNodes(nodes []nodeLoad) string {
	pods := 0
	states := map[nodeState]int{}
	for _, node := range nodes {
		pods += node.pods
		states[node.state]++
	}
	summary := text.Count(len(nodes), "node") + ", " + text.Count(pods, "pod")
	for _, state := range []nodeState{nodeNew, nodeCordoned, nodeDown} {
		if states[state] > 0 {
			summary += fmt.Sprintf(", %d %s", states[state], state)
		}
	}
	if len(nodes) > shownNodes {
		summary += fmt.Sprintf(" (the first %d are drawn)", shownNodes)
	}
	return summary
}
