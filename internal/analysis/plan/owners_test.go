package plan_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/analysis/autoscaling"
	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/manifest"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// readyPod returns a pod as a real kubelet reports it, with the label app=OWNER. The owner's name is also its UID.
func readyPod(name, node, apiVersion, kind, owner string) string {
	const format = `---
apiVersion: v1
kind: Pod
metadata:
  name: %[1]s
  uid: %[1]s
  labels: {app: %[5]s}
  ownerReferences: [{apiVersion: %[3]s, kind: %[4]s, name: %[5]s, uid: %[5]s, controller: true}]
spec: {nodeName: %[2]s, containers: [{name: a, image: a, resources: {limits: {example.com/gpu: 1}}}]}
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
`
	return fmt.Sprintf(format, name, node, apiVersion, kind, owner)
}

const (
	gpuNodes = "nodes 2 example.com/gpu=4\nsettle"
	trainJob = `---
{apiVersion: batch/v1, kind: Job, metadata: {name: train, uid: train}, spec: {parallelism: 2, completions: 2,
 template: {metadata: {labels: {app: train}}, spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
`
	trainBudget = `---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: train},
 spec: {minAvailable: 1, selector: {matchLabels: {app: train}}}}
`
)

var (
	trainPods = readyPod("train-a", "node-0", "batch/v1", "Job", "train") +
		readyPod("train-b", "node-0", "batch/v1", "Job", "train")
	drainFirstNode = plan.Scenario{Drain: []string{"node-0"}, MaxParallel: 1}
)

func planScenario(t *testing.T, dump string, scenario plan.Scenario) *plan.Report {
	t.Helper()
	request := newRequest(readDump(t, dump))
	request.Scenario = scenario
	report, err := plan.Run(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// requireResults compares the verdict, and then a line for each workload.
func requireResults(t *testing.T, report *plan.Report, want ...string) {
	t.Helper()
	got := []string{string(report.Verdict)}
	for _, w := range report.Workloads {
		const format = "%s %s %s, from %d to %d to %d of %d"
		got = append(got, fmt.Sprintf(format, w.Kind, w.Name, w.Outcome, w.StartAvailable, w.MinAvailable, w.EndAvailable, w.Wanted))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s\n%s", diff, report.Text(0))
	}
}

func TestABudgetPacesTheDrainOfAJobWhetherOrNotTheSnapshotHasJobs(t *testing.T) {
	withoutJob := dumpOf(t, gpuNodes) + trainPods + trainBudget
	for dump, remarks := range map[string]int{withoutJob: 1, withoutJob + trainJob: 0} {
		report := planScenario(t, dump, drainFirstNode)
		requireResults(t, report, "ok", "Job train complete, from 2 to 1 to 2 of 2")
		if len(report.Unmodelled) != remarks {
			t.Errorf("got %v, want %d remarks", report.Unmodelled, remarks)
		}
	}
}

func TestAJobThatIsKnownOnlyByItsPodsIsNotCreatedAgain(t *testing.T) {
	manifests, err := manifest.Parse("job", strings.NewReader(trainJob))
	if err != nil {
		t.Fatal(err)
	}
	report := planScenario(t, dumpOf(t, gpuNodes)+trainPods, plan.Scenario{Manifests: manifests})
	requireResults(t, report, "ok")
	if len(report.Unmodelled) != 1 {
		t.Errorf("the report does not say that the Job could not be compared: %v", report.Unmodelled)
	}
}

func TestAStaticPodIsNoHarmOnALostOrADrainedNode(t *testing.T) {
	dump := dumpOf(t, gpuNodes) + readyPod("etcd-node-0", "node-0", "v1", "Node", "node-0")
	for _, scenario := range []plan.Scenario{drainFirstNode, {LoseNodes: []string{"node-0"}}} {
		requireResults(t, planScenario(t, dump, scenario), "ok")
	}
}

func TestANewNodeHasLessRoomByTheStaticPodsOfItsOriginal(t *testing.T) {
	const setup = "nodes 1 example.com/gpu=2\napply web replicas=0 container.resources.limits={example.com/gpu: 1}\nsettle"
	request := newRequest(readDump(t, dumpOf(t, setup)+readyPod("proxy", "node-0", "v1", "Node", "node-0")))
	request.Scale = []string{"deploy/web=3"}
	request.NodeGroups = []autoscaling.Group{{Selector: labels.Everything(), Max: 9}}
	report, err := plan.Run(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	if len(report.AddedNodes) != 1 || report.AddedNodes[0].Count != 2 {
		t.Errorf("each node has room for one pod, yet:\n%s", report.Text(0))
	}
}

func TestThePodsOfAPodGoWithIt(t *testing.T) {
	dump := dumpOf(t, gpuNodes) + readyPod("driver", "node-0", "spark.io/v1", "Application", "etl") +
		readyPod("executor", "node-1", "v1", "Pod", "driver")
	requireResults(t, planScenario(t, dump, drainFirstNode), "ok",
		"Application etl complete, from 1 to 0 to 1 of 1", "Pod driver complete, from 1 to 0 to 0 of 0")
}

func TestTheJSONNamesOwnersAndExtendedResources(t *testing.T) {
	dump := dumpOf(t, gpuNodes) + readyPod("pg-1", "node-0", "postgresql.cnpg.io/v1", "Cluster", "pg")
	for _, test := range []struct {
		scenario plan.Scenario
		want     string
	}{
		{plan.Scenario{}, `"timeline":[]`},
		{
			plan.Scenario{Drain: []string{"node-0"}, MaxParallel: 1, AllowDowntime: []string{"cluster/pg"}},
			`"downtimeAllowed":true`,
		},
		{drainFirstNode, `"peakRequests":{"milliCPU":0,"memoryBytes":0,"extended":{"example.com/gpu":1}}`},
		{
			plan.Scenario{LoseNodes: []string{"node-0", "node-1"}},
			`"workloads":[{"kind":"Cluster","namespace":"default","name":"pg","outcome":"stuck"`,
		},
		{
			plan.Scenario{Drain: []string{"node-0", "node-1"}, MaxParallel: 1},
			`"why":{"kind":"Cluster","namespace":"default","name":"pg","state":"stuck","reason":"Cordoned"`,
		},
	} {
		data, err := json.Marshal(planScenario(t, dump, test.scenario))
		if err != nil || !strings.Contains(string(data), test.want) {
			t.Errorf("want %s in %s (%v)", test.want, data, err)
		}
	}
}

// upheavals are applied in a random order, and each is followed by too little time for it to settle.
var upheavals = []string{
	"apply web image=v2", "apply web cpu=3", "apply web replicas=9", "apply web image=v3 outcome=crash-loop",
	"apply once image=v2", "apply sts/db image=v2", "apply sts/db replicas=1", "apply ds/agent image=v2",
	"apply sts/urgent replicas=3 cpu=3 ready-after=20s pod.priorityClassName=high",
	"apply job/short cpu=1 ready-after=30s", "apply job/failing outcome=failed ready-after=5s spec.backoffLimit=2",
	"apply quota/few spec.hard={pods: 12}",
	`apply node/node-0 annotations={sim.muster.dev/failed: "true"}`, "apply node/node-1 spec.unschedulable=true",
	"apply node/node-2 spec.taints=[{key: retired, effect: NoExecute}]",
}

func TestAPlanOfNoChangeShowsOnlyWhatIsAlreadyBroken(t *testing.T) {
	const settled = `
jobs
nodes 4 cpu=4
apply pc/high value=100
apply web replicas=4 cpu=1 ready-after=20s stop-after=10s minReady=5
apply once strategy.type=Recreate ready-after=20s stop-after=20s
apply sts/db replicas=3 cpu=1 ready-after=20s stop-after=10s
apply ds/agent ready-after=10s pod.tolerations=[{operator: Exists}]
apply job/train spec.parallelism=2 ready-after=1h spec.backoffLimit=0
apply pod/bare cpu=1
apply pod/pg-1 metadata.ownerReferences=[{apiVersion: a/v1, kind: DB, name: pg, uid: pg, controller: true}]
wait 5m
`
	broken := 0
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		commands := settled
		for _, i := range random.Perm(len(upheavals))[:5] {
			commands += fmt.Sprintf("%s\nwait %ds\n", upheavals[i], random.IntN(30))
		}
		session := transcript.NewSession(seed)
		if _, err := session.Run(commands); err != nil {
			t.Fatal(err)
		}
		report, err := session.Plan([][]string{{"--tries=2"}, {"--tries=2", "--muster"}}[seed%2]...)
		if err != nil {
			t.Fatal(err)
		}
		shown := len(report.Workloads) + len(report.Warnings) + len(report.Unmodelled) + len(report.Timeline)
		if report.Verdict != plan.OK || report.TieBreak || shown > 0 {
			t.Errorf("seed %d:%s\n%s", seed, commands, report.Text(0))
		}
		broken += len(report.AlreadyBroken)
	}
	if broken == 0 {
		t.Error("no cluster has anything broken")
	}
}
