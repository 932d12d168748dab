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

// clusterSize is the size of one run. Each Deployment has 100 pods, and each StatefulSet has 10.
type clusterSize struct{ nodes, deployments, statefulSets int }

// stage is the cost of one named part of a run.
type stage struct {
	name string
	cost
}

// contenderResult holds the measurements of one contender.
type contenderResult struct {
	name             string
	stages           []stage
	firstBindLatency time.Duration
}

func totalCost(stages []stage) (total cost) {
	for _, s := range stages {
		total = total.plus(1, s.cost)
	}
	return total
}

func (c *benchCluster) createAndRoll(deployments int) []stage {
	return []stage{
		{"create Deployments", c.measure(func() { c.createDeployments("web", deployments, 100) })},
		{"roll them", c.measure(func() { c.updateImages("deployments", "web", deployments) })},
	}
}

// runAllStages measures one contender in a sub-benchmark. The result is empty if -bench does not select it.
func runAllStages(b *testing.B, who contender, size clusterSize) (result contenderResult) {
	b.Run(who.name, func(b *testing.B) {
		cluster := newBenchCluster(b, who, size.nodes)
		result.name = who.name
		timed := func(name string, change func()) {
			result.stages = append(result.stages, stage{name, cluster.measure(change)})
		}
		var binds []time.Duration
		for i := range 9 {
			binds = append(binds, cluster.timeUntilPod(fmt.Sprint("first-", i), isBound))
			cluster.awaitWorkloads()
		}
		result.firstBindLatency = median(binds)
		result.stages = cluster.createAndRoll(size.deployments)
		timed("roll out a DaemonSet", func() { cluster.create("daemonsets", "agent", 0, 1, "") })
		cluster.measure(func() { cluster.create("statefulsets", "db", 0, size.statefulSets, `"replicas":10,`) })
		timed("roll StatefulSets", func() { cluster.updateImages("statefulsets", "db", size.statefulSets) })
		cluster.measure(func() { cluster.create("daemonsets", "agent", 1, 10, "") })
		timed("add nodes under 10 DaemonSets", func() { cluster.addNodes(size.nodes / 10) })
	})
	return result
}

// table prints aligned columns to standard output.
type table struct{ *tabwriter.Writer }

func newTable() table { return table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)} }

func (t table) row(format string, args ...any) { _, _ = fmt.Fprintf(t, format+"\n", args...) }

func (t table) printCosts(results ...contenderResult) {
	t.row("Work\tBy\tWall\tCPU\tAPI server CPU\tPeak memory\tWrites\tConflicts")
	for _, result := range results {
		for _, s := range result.stages {
			t.row("%s\t%s\t%.1f s\t%.2f s\t%.1f s\t%.0f MiB\t%d\t%d",
				s.name, result.name, s.wall.Seconds(), s.cpu, s.serverCPU, s.peakMiB, s.totalWrites(), s.conflicts)
		}
	}
}

// printRatios prints stock's cost divided by Muster's, for each stage and in total.
func (t table) printRatios(ours, theirs contenderResult) {
	if len(ours.stages) != len(theirs.stages) {
		return // The -bench pattern selected only one contender.
	}
	row := func(what string, ourCost, theirCost cost) {
		t.row("%s\t%.2f×\t%.1f×\t%.1f×\t%.2f×\t%d to %d", what,
			theirCost.wall.Seconds()/ourCost.wall.Seconds(),
			theirCost.cpu/ourCost.cpu,
			theirCost.peakMiB/ourCost.peakMiB,
			float64(theirCost.totalWrites())/float64(ourCost.totalWrites()),
			theirCost.conflicts, ourCost.conflicts)
	}
	t.row("\n%s over Muster\tWall\tCPU\tPeak memory\tWrites\tConflicts", theirs.name)
	for i, s := range ours.stages {
		row(s.name, s.cost, theirs.stages[i].cost)
	}
	row("all", totalCost(ours.stages), totalCost(theirs.stages))
}

// compareWithStock runs all the stages under Muster and then under stock, and prints their costs.
func compareWithStock(b *testing.B, stock contender, size clusterSize) {
	ours := runAllStages(b, muster, size)
	theirs := runAllStages(b, stock, size)
	out := newTable()
	defer out.Flush()
	out.printCosts(ours, theirs)
	ourTotal := totalCost(ours.stages)
	theirTotal := totalCost(theirs.stages)
	out.row("\nWrites in all\t%s\t%s", ours.name, theirs.name)
	for _, kind := range slices.Sorted(maps.Keys(ourTotal.plus(1, theirTotal).writes)) {
		out.row("%s\t%d\t%d", kind, ourTotal.writes[kind], theirTotal.writes[kind])
	}
	out.row("\nFirst pod bound\t%s\t%s", ours.firstBindLatency.Round(time.Millisecond),
		theirs.firstBindLatency.Round(time.Millisecond))
	out.printRatios(ours, theirs)
}

// BenchmarkInTurns only creates and updates Deployments, and alternates between Muster and stock for several
// rounds. That evens out the speed of a shared machine, which drifts from one minute to the next.
func BenchmarkInTurns(b *testing.B) {
	const rounds = 3
	results := []contenderResult{{name: muster.name}, {name: stockLifted.name}}
	for round := range rounds {
		for i, who := range []contender{muster, stockLifted} {
			b.Run(who.name, func(b *testing.B) {
				total := totalCost(newBenchCluster(b, who, 1000).createAndRoll(30))
				results[i].stages = append(results[i].stages, stage{fmt.Sprint("round ", round+1), total})
			})
		}
	}
	out := newTable()
	defer out.Flush()
	out.printCosts(results...)
	out.printRatios(results[0], results[1])
}

// BenchmarkBesideStockLifted compares Muster with stock whose client rate limits are lifted.
func BenchmarkBesideStockLifted(b *testing.B) {
	compareWithStock(b, stockLifted, clusterSize{nodes: 1000, deployments: 30, statefulSets: 20})
}

// BenchmarkBesideStockAsShipped compares Muster with stock under its default client rate limits.
func BenchmarkBesideStockAsShipped(b *testing.B) {
	compareWithStock(b, stockAsShipped, clusterSize{nodes: 100, deployments: 10, statefulSets: 20})
}
