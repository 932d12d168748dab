package resilience

import (
	"cmp"
	_ "embed"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/layout"
	"github.com/muster-k8s/muster/internal/core/text"
)

//go:embed page.html
var pageSource string

var pageTemplate = layout.NewPage(pageSource)

// mostNamedNodes is the size of the largest cluster whose nodes are drawn with their names.
const mostNamedNodes = 36

// htmlPage is the data for page.html.
type htmlPage struct {
	Page  page
	Zones []zoneMap
	// ShowsNames is set if there is room to name each node.
	ShowsNames bool
	Key        []tile
}

// zoneMap is one zone. Its nodes are drawn once for their loss and once for their drain, with the worst first. A
// field is empty if that kind of scenario was not tried.
type zoneMap struct {
	Name, Size    string
	Loss          *tile
	Lost, Drained []tile
}

// tile is one scenario on the map.
type tile struct {
	Name string
	Harm Harm
	// Label names the harm. Mark is its first letter, for those who cannot tell the colours apart.
	Label, Mark string
	// Title is the tooltip.
	Title string
}

// HTML renders the report as one page.
func (r *Report) HTML(out io.Writer) error {
	data := htmlPage{Page: r.page(0), Zones: r.drawZones(), ShowsNames: len(r.nodes) <= mostNamedNodes}
	for _, harm := range harmsFromWorst {
		data.Key = append(data.Key, tileFor(harm))
	}
	return pageTemplate.Execute(out, data)
}

func tileFor(harm Harm) tile {
	t := tile{Harm: harm, Label: harm.label()}
	if harm > NoHarm {
		t.Mark = capitalize(t.Label)[:1]
	}
	return t
}

func (r *Report) drawScenario(scenario *Scenario) tile {
	t := tileFor(scenario.Harm)
	t.Name = text.EscapeLine(scenario.Target)
	t.Title = t.Name + ": " + t.Label
	var names []string
	for _, w := range scenario.Workloads {
		names = append(names, r.NameOf(w.Ref()))
	}
	if len(names) > 0 {
		t.Title += text.EscapeLine(", for " + text.List(names))
	}
	return t
}

// drawZones returns nil if no scenario is about a node or a zone.
func (r *Report) drawZones() (zones []zoneMap) {
	zoneOf := map[string]string{}
	sizes := map[string]int{}
	for _, node := range r.nodes {
		zoneOf[node.GetName()] = node.GetLabels()[corev1.LabelTopologyZone]
		sizes[zoneOf[node.GetName()]]++
	}
	byName := map[string]*zoneMap{}
	zoneNamed := func(name string) *zoneMap {
		if byName[name] == nil {
			byName[name] = &zoneMap{Name: text.EscapeLine(cmp.Or(name, "No zone")), Size: text.Count(sizes[name], "node")}
		}
		return byName[name]
	}
	for _, scenario := range r.Scenarios {
		switch scenario.Kind {
		case LoseZone:
			zoneNamed(scenario.Target).Loss = new(r.drawScenario(scenario))
		case LoseNode:
			zone := zoneNamed(zoneOf[scenario.Target])
			zone.Lost = append(zone.Lost, r.drawScenario(scenario))
		case Drain:
			zone := zoneNamed(zoneOf[scenario.Target])
			zone.Drained = append(zone.Drained, r.drawScenario(scenario))
		case Restart, HPAMax:
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		zones = append(zones, *byName[name])
	}
	return zones
}
