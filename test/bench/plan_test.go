package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/test/harness"
)

// comparedRelease is the commit with which BenchmarkPlan compares the working tree.
const comparedRelease = "2af9a11"

// buildRelease builds the muster of comparedRelease from the repository's history, and returns its path.
func buildRelease(b *testing.B) string {
	b.Helper()
	folder := b.TempDir()
	const script = `git -C "$0" archive "$1" | tar -x && go build -o muster ./cmd/muster`
	command := exec.CommandContext(b.Context(), "sh", "-c", script, harness.Root(), comparedRelease)
	command.Dir = folder
	if output, err := command.CombinedOutput(); err != nil {
		b.Fatalf("building %s: %v\n%s", comparedRelease, err, output)
	}
	return filepath.Join(folder, "muster")
}

// measureLostZone plans a rollout of "web" together with the loss of a zone.
func measureLostZone(b *testing.B, program string, shape clusterShape, path string, flags ...string) commandCost {
	b.Helper()
	manifest := strings.NewReader(deployment("default", "web", shape.webPods, "app:2", ""))
	args := append([]string{"plan", "--snapshot", path, "-f", "-", "--lose-zone", "zone-a", "-o", "json"}, flags...)
	cost := measureCommand(b, manifest, 0, program, args...)
	var report struct {
		Cluster   struct{ Pods int }
		Workloads []struct{ Evicted int }
	}
	err := json.Unmarshal(cost.stdout, &report)
	evicted := 0
	for _, workload := range report.Workloads {
		evicted += workload.Evicted
	}
	if err != nil || report.Cluster.Pods != podsPerNode*shape.nodes || evicted < 9*shape.nodes {
		b.Fatalf("%v: %d pods, of which %d were evicted", err, report.Cluster.Pods, evicted)
	}
	return cost
}

// BenchmarkPlan compares "muster plan" on the largest cluster with that of comparedRelease. The working tree runs before
// and after the release, because a shared machine's speed drifts.
func BenchmarkPlan(b *testing.B) {
	release := buildRelease(b)
	shape := usualCluster(5000, 1000)
	path := shape.writeSnapshot(b, b.TempDir())
	for b.Loop() {
		before := measureLostZone(b, "muster", shape, path)
		released := measureLostZone(b, release, shape, path)
		after := measureLostZone(b, "muster", shape, path)
		allTries := measureLostZone(b, "muster", shape, path, "--tries", "3")
		wall := (before.wall + after.wall).Seconds() / 2
		b.ReportMetric(wall, "s")
		b.ReportMetric(max(before.peakMiB, after.peakMiB), "peak-MiB")
		b.ReportMetric(released.wall.Seconds(), "release-s")
		b.ReportMetric(released.peakMiB, "release-peak-MiB")
		b.ReportMetric(released.wall.Seconds()/wall, "ratio")
		b.ReportMetric(allTries.wall.Seconds(), "three-tries-s")
		b.ReportMetric(allTries.peakMiB, "three-tries-peak-MiB")
	}
}

// BenchmarkSmallChange compares the plan of a new Deployment of three pods with only reading the largest snapshot. For
// that, the snapshot is followed by an object that is refused.
func BenchmarkSmallChange(b *testing.B) {
	shell := harness.NewShell(b)
	content, err := os.ReadFile(usualCluster(5000, 1000).writeSnapshot(b, shell.Home))
	if err != nil {
		b.Fatal(err)
	}
	whole := shell.WriteFile("whole.json", string(content))
	refused := shell.WriteFile("refused.json", string(content)+`{"apiVersion":"v1","kind":"Node"}`)
	manifest := shell.WriteFile("small.json", deployment("default", "small", 3, "app:1", ""))
	for b.Loop() {
		var reading, planning []time.Duration
		for range 5 {
			reading = append(reading, measureCommand(b, nil, 1, "muster", "plan", "--snapshot", refused, "-f", manifest).wall)
			planning = append(planning, measureCommand(b, nil, 0, "muster", "plan", "--snapshot", whole, "-f", manifest).wall)
		}
		b.ReportMetric(median(reading).Seconds(), "reading-s")
		b.ReportMetric(median(planning).Seconds(), "planning-s")
		b.ReportMetric(median(planning).Seconds()/median(reading).Seconds(), "ratio")
	}
}

// timeLostNodes returns the mean time that the plan of a lost node takes, once the cluster has been loaded.
func timeLostNodes(b *testing.B, nodes int) time.Duration {
	b.Helper()
	baseline := plan.NewBaseline(plan.Request{
		Start:     usualCluster(nodes, 100).read(b),
		Namespace: "default",
		Seed:      1,
		Horizon:   plan.DefaultHorizon,
		Flags:     func(cluster.Ref) string { return "" },
		Progress:  func(int, time.Duration) {},
	})
	lose := func(node int) {
		report, err := baseline.Run(b.Context(), plan.Scenario{LoseNodes: []string{fmt.Sprint("node-", node)}})
		if err != nil || report.Verdict != plan.OK || len(report.Workloads) < podsPerNode/2 {
			b.Fatalf("losing node-%d: got %+v and the error %v", node, report, err)
		}
	}
	lose(0)
	runtime.GC()
	const scenarios = 499
	began := time.Now()
	for node := range scenarios {
		lose(node + 1)
	}
	return time.Since(began) / scenarios
}

// BenchmarkOneMoreScenario measures how the cost of a scenario grows with a cluster that has been loaded already.
func BenchmarkOneMoreScenario(b *testing.B) {
	for b.Loop() {
		small, large := timeLostNodes(b, 500), timeLostNodes(b, 5000)
		b.ReportMetric(small.Seconds()*1000, "ms/500-nodes")
		b.ReportMetric(large.Seconds()*1000, "ms/5000-nodes")
		b.ReportMetric(large.Seconds()/small.Seconds(), "ratio")
	}
}

// BenchmarkResilience compares "muster resilience" with the plan of one lost node. Both read and load the cluster. The
// plan runs before and after, because a shared machine's speed drifts.
func BenchmarkResilience(b *testing.B) {
	const nodes, plansEachSide = 500, 5
	path := usualCluster(nodes, 100).writeSnapshot(b, b.TempDir())
	for b.Loop() {
		var walls, cpus []time.Duration
		measurePlans := func() {
			for node := range plansEachSide {
				cost := measureCommand(b, nil, 0, "muster", "plan", "--snapshot", path, "--lose-node", fmt.Sprint("node-", node))
				walls = append(walls, cost.wall)
				cpus = append(cpus, cost.cpu)
			}
		}
		measurePlans()
		cost := measureCommand(b, nil, 0, "muster", "resilience", "--snapshot", path, "-o", "json")
		measurePlans()
		var report struct{ Scenarios []struct{ Verdict string } }
		if err := json.Unmarshal(cost.stdout, &report); err != nil || len(report.Scenarios) <= 2*nodes {
			b.Fatalf("%v: %d scenarios", err, len(report.Scenarios))
		}
		b.ReportMetric(float64(len(report.Scenarios)), "scenarios")
		b.ReportMetric(cost.wall.Seconds(), "s")
		b.ReportMetric(cost.cpu.Seconds(), "cpu-s")
		b.ReportMetric(cost.peakMiB, "peak-MiB")
		b.ReportMetric(median(walls).Seconds(), "plan-s")
		b.ReportMetric(median(cpus).Seconds(), "plan-cpu-s")
		b.ReportMetric(cost.wall.Seconds()/median(walls).Seconds(), "ratio")
		b.ReportMetric(cost.cpu.Seconds()/median(cpus).Seconds(), "cpu-ratio")
		b.ReportMetric(measureCommand(b, nil, 0, "muster", "headroom", "--snapshot", path).wall.Seconds(), "headroom-s")
	}
}

// timeSurvey returns the time that "muster why -A" takes once it has listed the cluster, which it does on one goroutine.
func timeSurvey(b *testing.B, shape clusterShape) time.Duration {
	b.Helper()
	start := shape.read(b)
	// The simulated API server gives the budgets their statuses.
	server := apiserver.New(func() time.Time { return start.Taken }, func(apiserver.Event) {})
	server.Load(slices.Values(slices.Concat(start.Of(cluster.KindNode), start.Of(cluster.KindDeployment),
		start.Of(cluster.KindReplicaSet), start.Of(cluster.KindPod), start.Of(cluster.KindDisruptionBudget))))
	var objects []cluster.APIObject
	for _, kind := range cluster.AllKinds() {
		objects = append(objects, server.List(kind)...)
	}
	runtime.GC()
	began := time.Now()
	view := cluster.NewView()
	var compactor cluster.Compactor
	for _, object := range objects {
		view.Add(compactor.Compact(object))
	}
	explainer := &why.Explainer{
		View: view, Details: why.NewEventLog(server.Get), Now: start.Taken, Flags: func(cluster.Ref) string { return "" },
	}
	explainer.Survey("")
	if drained := explainer.Explain(view.Node("node-0")); !strings.Contains(drained.Summary, "left to drain") {
		b.Fatalf("a cordoned node is explained as %q", drained.Summary)
	}
	return time.Since(began)
}

// BenchmarkTenfold measures how the CPU time of a command grows from 200 or 500 nodes to ten times as many.
func BenchmarkTenfold(b *testing.B) {
	// Every Deployment has ten pods and a budget, and all are in one namespace.
	withBudgets := func(nodes int) clusterShape {
		return clusterShape{nodes: nodes, webPods: 10, podsPerDeployment: 10, deploymentsPerNamespace: nodes * podsPerNode}
	}
	cases := []struct {
		name    string
		nodes   int
		measure func(b *testing.B, nodes int) commandCost
	}{
		{"cluster", 500, func(b *testing.B, nodes int) commandCost {
			shape := usualCluster(nodes, nodes/5)
			return measureLostZone(b, "muster", shape, shape.writeSnapshot(b, b.TempDir()))
		}},
		{"budgets", 200, func(b *testing.B, nodes int) commandCost {
			path := withBudgets(nodes).writeSnapshot(b, b.TempDir())
			return measureCommand(b, nil, 0, "muster", "plan", "--snapshot", path, "--drain", "node-1", "--tries", "1")
		}},
		{"budgets-in-why", 200, func(b *testing.B, nodes int) commandCost {
			shape := withBudgets(nodes)
			shape.cordoned = nodes / 3
			return commandCost{cpu: timeSurvey(b, shape)}
		}},
		{"volumes", 200, func(b *testing.B, nodes int) commandCost {
			shape := usualCluster(nodes, 10)
			shape.localVolumes = 4
			manifest := strings.NewReader(fmt.Sprintf(statefulSetWithVolumes, 2*nodes, podTemplate("db", "", "db:1")))
			path := shape.writeSnapshot(b, b.TempDir())
			return measureCommand(b, manifest, 0, "muster", "plan", "--snapshot", path, "-f", "-", "--tries", "1")
		}},
	}
	for _, c := range cases {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				small, large := c.measure(b, c.nodes).cpu, c.measure(b, 10*c.nodes).cpu
				b.ReportMetric(small.Seconds(), "small-cpu-s")
				b.ReportMetric(large.Seconds(), "large-cpu-s")
				b.ReportMetric(large.Seconds()/small.Seconds(), "ratio")
			}
		})
	}
}

const statefulSetWithVolumes = `{"apiVersion":"apps/v1","kind":"StatefulSet","metadata":{"name":"db"},` +
	`"spec":{"replicas":%d,"podManagementPolicy":"Parallel","selector":{"matchLabels":{"app":"db"}},"template":%s,` +
	`"volumeClaimTemplates":[{"metadata":{"name":"data"},` +
	`"spec":{"storageClassName":"local","accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}]}}`
