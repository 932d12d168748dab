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

// outcome is what one contender took. The first two stages are creating and rolling.
type outcome struct {
	name      string
	stages    []stage
	firstBind time.Duration
}

func (o *outcome) createAndRoll() cost { return o.stages[0].plus(1, o.stages[1].cost) }

func (o *outcome) total() (total cost) {
	for _, s := range o.stages {
		total = total.plus(1, s.cost)
	}
	return total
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
		o.firstBind = median(binds)
		timed("create Deployments", func() { r.createDeployments("web", s.deployments, 100) })
		timed("roll them", func() { r.roll("deployments", "web", s.deployments) })
		timed("roll out a DaemonSet", func() { r.create("daemonsets", "agent", 0, 1, "") })
		r.measure(func() { r.create("statefulsets", "db", 0, s.statefulSets, `"replicas":10,`) })
		timed("roll StatefulSets", func() { r.roll("statefulsets", "db", s.statefulSets) })
		r.measure(func() { r.create("daemonsets", "agent", 1, 10, "") })
		timed("add nodes under 10 DaemonSets", func() { r.addNodes(s.nodes / 10) })
	})
	return o
}

// compare runs Muster and then a rival, and prints what each took.
func compare(b *testing.B, rival contender, s size) {
	ours, theirs := compete(b, muster, s), compete(b, rival, s)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	row := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	row("Work\tBy\tWall\tCPU\tAPI server CPU\tPeak memory\tWrites\tConflicts")
	for _, o := range []outcome{ours, theirs} {
		for _, s := range o.stages {
			row("%s\t%s\t%.1f s\t%.2f s\t%.1f s\t%.0f MiB\t%d\t%d", s.name, o.name, s.wall.Seconds(), s.cpu, s.serverCPU, s.peakMiB, s.totalWrites(), s.conflicts)
		}
	}
	mine, other := ours.total(), theirs.total()
	row("\nWrites in all\t%s\t%s", ours.name, theirs.name)
	for _, kind := range slices.Sorted(maps.Keys(mine.plus(1, other).writes)) {
		row("%s\t%d\t%d", kind, mine.writes[kind], other.writes[kind])
	}
	row("\nFirst pod bound\t%s\t%s", ours.firstBind.Round(time.Millisecond), theirs.firstBind.Round(time.Millisecond))
	if len(ours.stages) == 0 || len(theirs.stages) == 0 {
		return // -bench chose one of them
	}
	ratios := func(what string, a, z cost) {
		row("%s\t%.2f×\t%.1f×\t%.1f×\t%.2f×\t%d to %d", what, z.wall.Seconds()/a.wall.Seconds(), z.cpu/a.cpu, z.peakMiB/a.peakMiB, float64(z.totalWrites())/float64(a.totalWrites()), z.conflicts, a.conflicts)
	}
	row("\n%s over Muster\tWall\tCPU\tPeak memory\tWrites\tConflicts", theirs.name)
	ratios("creating and rolling", ours.createAndRoll(), theirs.createAndRoll())
	ratios("all", mine, other)
}

func BenchmarkBesideStockLifted(b *testing.B) {
	compare(b, stockLifted, size{nodes: 1000, deployments: 30, statefulSets: 20})
}

func BenchmarkBesideStockAsShipped(b *testing.B) {
	compare(b, stockAsShipped, size{nodes: 100, deployments: 10, statefulSets: 20})
}
