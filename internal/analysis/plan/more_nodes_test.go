package plan_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// drawDeployment returns the options of a Deployment whose pods each fit on an empty node of 4 CPUs.
func drawDeployment(t *rapid.T, name string, maxReplicas int) string {
	selector := "labelSelector: {matchLabels: {app: " + name + "}}"
	placement := rapid.SampledFrom([]string{
		"",
		"pod.topologySpreadConstraints=[{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, " +
			"whenUnsatisfiable: DoNotSchedule, " + selector + "}]",
		"pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution=[{topologyKey: kubernetes.io/hostname, " +
			selector + "}]",
		"pod.nodeSelector={topology.kubernetes.io/zone: zone-b}",
	}).Draw(t, "placement")
	replicas := rapid.IntRange(1, maxReplicas).Draw(t, "replicas")
	cpu := rapid.SampledFrom([]string{"500m", "1", "1500m", "3"}).Draw(t, "cpu")
	return fmt.Sprintf("%s replicas=%d cpu=%s %s", name, replicas, cpu, placement)
}

// stuckNames returns the names of the stuck workloads and drains.
func stuckNames(report *plan.Report) (names []string) {
	for _, w := range report.Workloads {
		if w.Outcome == plan.Stuck {
			names = append(names, w.Name)
		}
	}
	for _, drain := range report.Drains {
		if drain.Outcome == plan.Stuck {
			names = append(names, drain.Node)
		}
	}
	return names
}

// flagsFor returns the flags that add the nodes, with one fewer of the type at the index short, which may be -1.
func flagsFor(advice []plan.MoreNodes, short int) (flags []string) {
	for i, more := range advice {
		if i == short {
			more.Count--
		}
		if more.Count > 0 {
			flags = append(flags, fmt.Sprint("--add-nodes=", more.Count), "--like="+more.Like)
		}
	}
	return flags
}

// The oracle is what a user would do with the advice: plan again with those nodes, and with one fewer.
func TestTheRecommendedNodesAreEnoughWithNoneToSpare(t *testing.T) {
	plans, advised := 0, 0
	transcript.Check(t, 40, func(t *rapid.T, s *transcript.Session, run transcript.RunFunc) {
		run("nodes %d cpu=4\nnodes 1 cpu=8\napply ds/agent cpu=100m", rapid.IntRange(2, 4).Draw(t, "nodes"))
		run("apply %s", drawDeployment(t, "old", 6))
		if rapid.Bool().Draw(t, "budget") {
			run("apply pdb/old spec.maxUnavailable=1 spec.selector.matchLabels={app: old}")
		}
		run("wait 5m quiet")
		proposals := "propose " + drawDeployment(t, "new", 16)
		crashes := rapid.Bool().Draw(t, "crashes")
		if crashes {
			proposals += "\npropose crashing outcome=crash-loop"
		}
		change := rapid.SampledFrom([][]string{nil, {"--drain=node-0,node-1"}, {"--lose-node=node-0"}}).Draw(t, "change")
		planWith := func(flags []string, seed int) *plan.Report {
			run("%s", proposals)
			report, err := s.Plan(slices.Concat(change, flags, []string{"--tries=1", fmt.Sprint("--seed=", seed)})...)
			if err != nil {
				t.Fatal(err)
			}
			return report
		}
		stuckInAnyTry := func(flags []string) (names []string) {
			for seed := 1; seed <= 3; seed++ {
				names = append(names, stuckNames(planWith(flags, seed))...)
			}
			slices.Sort(names)
			return slices.Compact(names)
		}

		run("%s", proposals)
		report, err := s.Plan(change...)
		if err != nil {
			t.Fatal(err)
		}
		plans++
		if len(report.MoreNodes) == 0 {
			isUnplaced := func(w *plan.Workload) bool { return w.Name == "new" && w.Outcome == plan.Stuck }
			if slices.ContainsFunc(report.Workloads, isUnplaced) {
				t.Fatalf("there is no advice, although nodes would help:\n%s", report.Text(0))
			}
			return
		}
		advised++
		var remaining []string
		for _, object := range report.StuckWithMoreNodes {
			remaining = append(remaining, object.Name)
		}
		slices.Sort(remaining)
		if stuck := stuckInAnyTry(flagsFor(report.MoreNodes, -1)); !slices.Equal(stuck, remaining) {
			t.Fatalf("with the nodes, %v are stuck:\n%s", stuck, report.Text(0))
		}
		if slices.Contains(remaining, "new") || slices.Contains(remaining, "crashing") != crashes {
			t.Fatalf("the advice leaves %v stuck:\n%s", remaining, report.Text(0))
		}
		isNew := func(name string) bool { return !slices.Contains(remaining, name) }
		for short := range report.MoreNodes {
			if flags := flagsFor(report.MoreNodes, short); !slices.ContainsFunc(stuckInAnyTry(flags), isNew) {
				t.Fatalf("%v is enough too:\n%s", flags, report.Text(0))
			}
		}
	})
	if 4*advised < plans {
		t.Errorf("only %d of %d plans had advice to check", advised, plans)
	}
}
