package headroom

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/layout"
	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/text"
)

// shownWorkloads limits the rows of a page. The JSON has every workload.
const shownWorkloads = 40

// page is a report put into words, with control characters escaped. Its fields are exported for page.html.
type page struct {
	plan.SurveyText
	Headline string
	// Resources has the heading of each of a pool's gauges.
	Resources []string
	Pools     []poolRow
	Workloads []workloadRow
	// Omitted counts the workloads that have no row. It is "" if there are none.
	Omitted string
	// Explanation is nil unless the report has one workload, and something stops it.
	Explanation *layout.Explanation
}

type poolRow struct {
	Name, Zone, Nodes string
	Gauges            []gauge
}

// gauge is how much of one resource is requested. Its Text is "" if the pool has none of it.
type gauge struct {
	Text    string
	Percent int
}

type workloadRow struct {
	Name, Replicas, More, LimitedBy string
	// Details are the lines of smaller print that go with the row.
	Details  []string
	workload *Workload
}

// page puts the report into words. It wraps an explanation at width columns, unless that is zero.
func (r *Report) page(width int) page {
	work := "scale up " + text.Count(len(r.Workloads), "workload")
	if len(r.Workloads) > 1 {
		work += ", each on its own"
	}
	p := page{SurveyText: r.Words(work), Headline: r.headline()}
	extended := r.extendedResources()
	p.Resources = []string{"CPU", "Memory", "Pods"}
	for _, name := range extended {
		p.Resources = append(p.Resources, text.EscapeLine(string(name)))
	}
	for _, pool := range r.Pools {
		p.Pools = append(p.Pools, pool.row(extended))
	}
	for _, w := range r.Workloads[:min(len(r.Workloads), shownWorkloads)] {
		p.Workloads = append(p.Workloads, r.rowOf(w))
	}
	if omitted := len(r.Workloads) - shownWorkloads; omitted > 0 {
		least := r.Workloads[shownWorkloads].More
		p.Omitted = fmt.Sprintf("Not shown: %s with room for %d or more.", text.Count(omitted, "workload"), least)
	}
	if len(r.Workloads) == 1 && r.Workloads[0].Why != nil {
		w := r.Workloads[0]
		tooMany := text.Count(w.Replicas+w.More+1, "replica")
		headline := fmt.Sprintf("With %s, %s", tooMany, w.Why.Headline(r.NameOf(w.Ref()), time.Time{}))
		p.Explanation = &layout.Explanation{Headline: headline, Lines: w.Why.Lines(width)}
	}
	return p
}

func (r *Report) headline() string {
	var requested, allocatable plan.Requests
	for _, pool := range r.Pools {
		requested.Add(pool.Requested)
		allocatable.Add(pool.Allocatable)
	}
	headline := fmt.Sprintf("%d%% of the CPU and %d%% of the memory are requested",
		percent(requested.MilliCPU, allocatable.MilliCPU), percent(requested.Memory, allocatable.Memory))
	full := slices.IndexFunc(r.Workloads, func(w *Workload) bool { return w.More > 0 })
	switch {
	case allocatable.MilliCPU == 0:
		headline = "No node takes new pods"
	case len(r.Workloads) == 0:
		headline += "; there is no workload to scale"
	case full < 0 && len(r.Workloads) > 1:
		headline += "; no workload can grow"
	case full > 1:
		headline += fmt.Sprintf("; %d of %d workloads cannot grow", full, len(r.Workloads))
	case r.Workloads[0].More == 0:
		headline += "; " + r.NameOf(r.Workloads[0].Ref()) + " cannot grow"
	case len(r.Workloads) == 1:
		headline += "; " + r.NameOf(r.Workloads[0].Ref()) + " has room for " + r.Workloads[0].moreText() + " more"
	default:
		headline += fmt.Sprintf("; each workload has room for at least %d more", r.Workloads[0].More)
	}
	if r.IsIncomplete() {
		headline += ", going by what could be read"
	}
	return text.EscapeLine(headline)
}

// percent rounds down, so that 100 means full.
func percent(part, whole int64) int { return int(100 * float64(part) / float64(max(whole, 1))) }

// extendedResources returns those that a pod requests, and any GPUs. Nodes advertise others that matter to nobody.
func (r *Report) extendedResources() []corev1.ResourceName {
	shown := map[corev1.ResourceName]bool{}
	for _, pool := range r.Pools {
		for name := range pool.Allocatable.Extended {
			if pool.Requested.Extended[name] > 0 || strings.Contains(string(name), "gpu") {
				shown[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(shown))
}

func (p *Pool) row(extended []corev1.ResourceName) poolRow {
	const gibibyte = 1 << 30
	row := poolRow{
		Name:  text.EscapeLine(cmp.Or(p.Name, "(no pool)")),
		Zone:  text.EscapeLine(cmp.Or(p.Zone, "(no zone)")),
		Nodes: fmt.Sprint(p.Nodes),
	}
	if p.Unusable > 0 {
		row.Nodes += fmt.Sprintf(" of %d", p.Nodes+p.Unusable)
	}
	row.Gauges = []gauge{
		newGauge(p.Requested.MilliCPU, p.Allocatable.MilliCPU, 1000, ""),
		newGauge(p.Requested.Memory, p.Allocatable.Memory, gibibyte, "Gi"),
		newGauge(p.Pods, p.MaxPods, 1, ""),
	}
	for _, name := range extended {
		unit, suffix := 1.0, ""
		if strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			unit, suffix = gibibyte, "Gi"
		}
		row.Gauges = append(row.Gauges, newGauge(p.Requested.Extended[name], p.Allocatable.Extended[name], unit, suffix))
	}
	return row
}

// newGauge divides both amounts by the unit. It gives one decimal, where that still says something.
func newGauge(requested, allocatable int64, unit float64, suffix string) gauge {
	if allocatable == 0 {
		return gauge{}
	}
	decimals := 1
	if float64(allocatable)/unit >= 100 {
		decimals = 0
	}
	format := func(amount int64) string {
		return strings.TrimSuffix(strconv.FormatFloat(float64(amount)/unit, 'f', decimals, 64), ".0")
	}
	share := percent(requested, allocatable)
	return gauge{Text: fmt.Sprintf("%s/%s%s (%d%%)", format(requested), format(allocatable), suffix, share), Percent: share}
}

func (w *Workload) moreText() string {
	if w.AtLeast || w.LimitedBy == why.UnknownNodeSize {
		return fmt.Sprint("at least ", w.More)
	}
	return fmt.Sprint(w.More)
}

func (r *Report) rowOf(w *Workload) workloadRow {
	row := workloadRow{
		Name: text.EscapeLine(r.NameOf(w.Ref())), Replicas: fmt.Sprint(w.Replicas), More: w.moreText(),
		LimitedBy: cmp.Or(string(w.LimitedBy), "--up-to"), workload: w,
	}
	add := func(format string, args ...any) {
		row.Details = append(row.Details, text.EscapeLine(fmt.Sprintf(format, args...)))
	}
	if w.Message != "" && len(r.Workloads) > 1 {
		add("the next: %s", w.Message)
	}
	var costs []string
	if w.Preempted > 0 {
		costs = append(costs, "the preemption of "+text.Count(w.Preempted, "pod"))
	}
	if w.AddedNodes > 0 {
		costs = append(costs, text.Count(w.AddedNodes, "new node"))
	}
	if len(costs) > 0 && w.InFreeRoom < w.More {
		add("the free room holds %d, and the rest take %s", w.InFreeRoom, text.ListAll(costs))
	}
	if !w.AtLeast && w.HPAMax > w.Replicas+w.More {
		add("its HPA may go up to %d, and only %d would run", w.HPAMax, w.Replicas+w.More)
	}
	if w.TieBreak {
		add("this turns on a tie-break: in another try, more run")
	}
	return row
}
