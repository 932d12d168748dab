package bench

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"
)

// size is that of a run's cluster. Each Deployment has 100 pods, and each StatefulSet 10.
type size struct{ nodes, deployments, statefulSets int }

type stage struct {
	name string
	cost
}

// outcome is what one contender took.
type outcome struct {
	name      string
	stages    []stage
	firstBind time.Duration
}

func sum(stages []stage) (total cost) {
	for _, s := range stages {
		total = total.plus(1, s.cost)
	}
	return total
}

func (r *rig) createAndRoll(deployments int) []stage {
	return []stage{
		{"create Deployments", r.measure(func() { r.createDeployments("web", deployments, 100) })},
		{"roll them", r.measure(func() { r.roll("deployments", "web", deployments) })},
	}
}

func compete(b *testing.B, who contender, s size) (o outcome) {
	b.Run(who.name, func(b *testing.B) {
		r := newRig(b, who, s.nodes)
		o.name = who.name
		timed := func(name string, change func()) { o.stages = append(o.stages, stage{name, r.measure(change)}) }
		var binds []time.Duration
		for i := range 9 {
			binds = append(binds, r.untilPod(fmt.Sprint("first-", i), bound))
			r.awaitWorkloads()
		}
		o.firstBind, o.stages = median(binds), r.createAndRoll(s.deployments)
		timed("roll out a DaemonSet", func() { r.create("daemonsets", "agent", 0, 1, "") })
		r.measure(func() { r.create("statefulsets", "db", 0, s.statefulSets, `"replicas":10,`) })
		timed("roll StatefulSets", func() { r.roll("statefulsets", "db", s.statefulSets) })
		r.measure(func() { r.create("daemonsets", "agent", 1, 10, "") })
		timed("add nodes under 10 DaemonSets", func() { r.addNodes(s.nodes / 10) })
	})
	return o
}

// table prints to standard output.
type table struct{ *tabwriter.Writer }

func newTable() table { return table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)} }

func (t table) row(format string, args ...any) { _, _ = fmt.Fprintf(t, format+"\n", args...) }

func (t table) costs(outcomes ...outcome) {
	t.row("Work\tBy\tWall\tCPU\tAPI server CPU\tPeak memory\tWrites\tConflicts")
	for _, o := range outcomes {
		for _, s := range o.stages {
			t.row("%s\t%s\t%.1f s\t%.2f s\t%.1f s\t%.0f MiB\t%d\t%d", s.name, o.name, s.wall.Seconds(), s.cpu, s.serverCPU, s.peakMiB, s.totalWrites(), s.conflicts)
		}
	}
}

// ratios has a row for each stage, and one for all.
func (t table) ratios(ours, theirs outcome) {
	if len(ours.stages) != len(theirs.stages) {
		return // -bench chose one of them
	}
	row := func(what string, a, z cost) {
		t.row("%s\t%.2f×\t%.1f×\t%.1f×\t%.2f×\t%d to %d", what, z.wall.Seconds()/a.wall.Seconds(), z.cpu/a.cpu, z.peakMiB/a.peakMiB, float64(z.totalWrites())/float64(a.totalWrites()), z.conflicts, a.conflicts)
	}
	t.row("\n%s over Muster\tWall\tCPU\tPeak memory\tWrites\tConflicts", theirs.name)
	for i, s := range ours.stages {
		row(s.name, s.cost, theirs.stages[i].cost)
	}
	row("all", sum(ours.stages), sum(theirs.stages))
}

// compare runs Muster and then a rival, and prints what each took.
func compare(b *testing.B, rival contender, s size) {
	ours, theirs, t := compete(b, muster, s), compete(b, rival, s), newTable()
	defer t.Flush()
	t.costs(ours, theirs)
	mine, other := sum(ours.stages), sum(theirs.stages)
	t.row("\nWrites in all\t%s\t%s", ours.name, theirs.name)
	for _, kind := range slices.Sorted(maps.Keys(mine.plus(1, other).writes)) {
		t.row("%s\t%d\t%d", kind, mine.writes[kind], other.writes[kind])
	}
	t.row("\nFirst pod bound\t%s\t%s", ours.firstBind.Round(time.Millisecond), theirs.firstBind.Round(time.Millisecond))
	t.ratios(ours, theirs)
}

// BenchmarkInTurns only creates and rolls, several times, since a shared machine's speed drifts from one minute to the next.
func BenchmarkInTurns(b *testing.B) {
	const rounds = 3
	outcomes := []outcome{{name: muster.name}, {name: stockLifted.name}}
	for round := range rounds {
		for i, who := range []contender{muster, stockLifted} {
			b.Run(who.name, func(b *testing.B) {
				outcomes[i].stages = append(outcomes[i].stages, stage{fmt.Sprint("round ", round+1), sum(newRig(b, who, 1000).createAndRoll(30))})
			})
		}
	}
	t := newTable()
	defer t.Flush()
	t.costs(outcomes...)
	t.ratios(outcomes[0], outcomes[1])
}

func BenchmarkBesideStockLifted(b *testing.B) {
	compare(b, stockLifted, size{nodes: 1000, deployments: 30, statefulSets: 20})
}

func BenchmarkBesideStockAsShipped(b *testing.B) {
	compare(b, stockAsShipped, size{nodes: 100, deployments: 10, statefulSets: 20})
}
