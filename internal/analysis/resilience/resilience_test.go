package resilience_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/resilience"
	"github.com/muster-k8s/muster/internal/testing/browser"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// traits are what a random Deployment may have. NAME stands for its name.
var traits = []string{
	"",
	"strategy.type=Recreate",
	"maxUnavailable=0",
	"outcome=crash-loop",
	"pod.priorityClassName=urgent",
	"pod.nodeSelector={topology.kubernetes.io/zone: zone-a}",
	"pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution=" +
		"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: NAME}}}]",
	"pod.topologySpreadConstraints=[{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, " +
		"whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: NAME}}}]",
}

// companions are the objects that may come with a random Deployment.
var companions = []string{
	"",
	"apply pdb/NAME spec.maxUnavailable=1 spec.selector.matchLabels={app: NAME}",
	"apply pdb/NAME spec.minAvailable=2 spec.selector.matchLabels={app: NAME}",
	"apply hpa/NAME spec={maxReplicas: 8, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: NAME}}",
	"apply sts/NAME-db cpu=500m claims=[{metadata: {name: data}, " +
		"spec: {storageClassName: zonal, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]",
	"apply ds/NAME-agent cpu=200m",
}

// makeRandomCluster returns the flags that describe its cloud.
func makeRandomCluster(t *rapid.T, run transcript.RunFunc) (flags []string) {
	run("nodes %d cpu=4 zones=%d", rapid.IntRange(2, 4).Draw(t, "nodes"), rapid.IntRange(1, 3).Draw(t, "zones"))
	run("apply sc/zonal\napply pc/urgent value=1000")
	for i := range rapid.IntRange(1, 4).Draw(t, "workloads") {
		block := fmt.Sprintf("apply NAME replicas=%d cpu=%dm %s\n%s",
			rapid.IntRange(1, 4).Draw(t, "replicas"), rapid.SampledFrom([]int{100, 1000, 1500}).Draw(t, "cpu"),
			rapid.SampledFrom(traits).Draw(t, "trait"), rapid.SampledFrom(companions).Draw(t, "companion"))
		run("%s", strings.ReplaceAll(block, "NAME", fmt.Sprint("app", i)))
	}
	run("wait 5m quiet")
	switch rapid.IntRange(0, 3).Draw(t, "cloud") {
	case 1:
		flags = append(flags, "--node-group=kubernetes.io/os=linux:4")
	case 2:
		run("apply node labels={karpenter.sh/nodepool: default}\napply nodepool/default spec.limits={nodes: 4}")
	}
	if rapid.Bool().Draw(t, "removes") {
		flags = append(flags, "--node-removed-after=2m")
	}
	return flags
}

// flagsFor builds the flags from the fields of the JSON alone, as a user would.
func flagsFor(scenario *resilience.Scenario) []string {
	if scenario.Kind == resilience.HPAMax {
		return []string{"--hpa-max"}
	}
	return []string{"--" + string(scenario.Kind), strings.TrimPrefix(scenario.Namespace+"/"+scenario.Target, "/")}
}

func TestEachScenarioGivesTheVerdictOfTheSamePlanRunAlone(t *testing.T) {
	seen := map[string]bool{}
	transcript.Check(t, 40, func(t *rapid.T, s *transcript.Session, run transcript.RunFunc) {
		cloud := makeRandomCluster(t, run)
		report, err := s.Resilience(cloud...)
		if err != nil {
			t.Fatal(err)
		}
		for _, scenario := range report.Scenarios {
			alone, err := s.Plan(append(flagsFor(scenario), cloud...)...)
			if err != nil {
				t.Fatal(err)
			}
			if scenario.Verdict != alone.Verdict || scenario.TieBreak != alone.TieBreak {
				t.Fatalf("%+v differs from the plan alone:\n%s", scenario, alone.Text(0))
			}
			for _, w := range alone.Workloads {
				isListed := slices.ContainsFunc(scenario.Workloads, func(harmed *resilience.Workload) bool {
					return harmed.Ref() == w.Ref() && harmed.Downtime == w.Downtime && harmed.Outcome == w.Outcome
				})
				isHarmed := w.Downtime || w.Preempted > 0 || w.Outcome == plan.Stuck && w.EndAvailable < w.StartAvailable
				if isHarmed && !isListed {
					t.Fatalf("%+v lacks %s:\n%s", scenario, w.Name, alone.Text(0))
				}
			}
			seen[fmt.Sprint(scenario.Kind, " ", scenario.Verdict)] = true
		}
		if !slices.IsSortedFunc(report.Scenarios, func(a, b *resilience.Scenario) int { return int(b.Harm) - int(a.Harm) }) {
			t.Fatalf("the worst scenario is not first:\n%s", report.Text(0))
		}
	})
	if len(seen) != 2*len(resilience.Kinds) {
		t.Errorf("the clusters do not give both verdicts for every kind of scenario: %v", seen)
	}
}

// hostileReport has some nodes, of which one is in a zone with a hostile name, and runs a Deployment of one pod.
func hostileReport(t *testing.T, nodes int) *resilience.Report {
	t.Helper()
	session := transcript.NewSession(1)
	quoted, _ := json.Marshal(browser.Hostile)
	_, err := session.Run(fmt.Sprintf(`
nodes %d
apply node/node-1 labels={topology.kubernetes.io/zone: %s}
apply lonely pod.nodeSelector={topology.kubernetes.io/zone: %[2]s}
settle quiet`, nodes, quoted))
	if err != nil {
		t.Fatal(err)
	}
	report, err := session.Resilience("--tries=1")
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestTheMapShowsEveryNodeInTheColourOfItsHarm(t *testing.T) {
	const measurements = `
  zones: all(".zone").length,
  harmless: all(".node.h-none").length,
  outages: all(".node.h-outage").map(node => node.title),
  colours: new Set(all(".node").map(node => getComputedStyle(node).backgroundColor)).size,`
	type measuredPage struct {
		browser.Page
		Zones, Harmless, Colours int
		Outages                  []string
	}
	// The nodes of the small cluster are drawn with their names.
	for i, nodes := range []int{60, 6} {
		var page bytes.Buffer
		if err := hostileReport(t, nodes).HTML(&page); err != nil {
			t.Fatal(err)
		}
		got := browser.Measure[measuredPage](t, page.String(), browser.WindowSizes[i], measurements)
		got.CheckHostile(t)
		const title = "node-1: outage, for deploy/lonely"
		if got.Zones != 4 || got.Harmless != 2*(nodes-1) || got.Colours != 2 || !slices.Equal(got.Outages, []string{title, title}) {
			t.Errorf("the map of %d nodes is wrong: %+v", nodes, got)
		}
	}
}

func TestFreeTextIsEscapedForTheTerminalAndForMarkdown(t *testing.T) {
	report := hostileReport(t, 3)
	for _, page := range []string{report.Text(0), report.Markdown()} {
		if strings.Contains(page, "\x1b") || !strings.Contains(page, `\x1b[2J`) {
			t.Errorf("the page is:\n%s", page)
		}
	}
	if !strings.Contains(report.Markdown(), "````text") {
		t.Errorf("backticks in a name can end a code block:\n%s", report.Markdown())
	}
}
