package sim_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// determinismScenarios are written in the commands of transcripts. Each has several nodes, pods and workloads, because
// a dependency on map order shows only where a controller has a choice.
var determinismScenarios = []struct {
	name     string
	commands string
	// reaches lists text that the history must contain, which shows that the scenario tests what its name says.
	reaches []string
}{
	{
		name: "Deployment and ReplicationController",
		commands: `nodes 5
			apply web replicas=12 ready-after=2s
			apply rc/old replicas=4
			settle
			apply web image=v2
			wait 3s
			delete node/node-1
			restart
			apply web replicas=5
			settle`,
		reaches: []string{"ScalingReplicaSet", "SuccessfulDelete"},
	},
	{
		name: "StatefulSets with volumes",
		commands: `nodes 6
			apply sc/disk
			apply sts/ordered replicas=4 ready-after=1s ` + claimTemplates + `
			apply sts/parallel replicas=8 policy=Parallel maxUnavailable=3 retention={whenScaled: Delete} ` + claimTemplates + `
			settle
			apply sts image=v2
			settle
			apply sts replicas=2
			settle
			delete sts/ordered foreground
			settle`,
		reaches: []string{"volume.kubernetes.io/selected-node", `"phase":"Bound"`, "SuccessfulDelete"},
	},
	{
		name: "DaemonSets",
		commands: `nodes 10
			apply ds/agent maxUnavailable=3 ready-after=1s
			apply ds/surging maxSurge=3 maxUnavailable=0 ready-after=1s
			apply ds/logs maxUnavailable=50%
			apply ds/metrics maxUnavailable=50%
			settle
			apply ds image=v2
			wait 1s
			nodes 1
			wait 1s
			nodes 1
			wait 1s
			nodes 1
			wait 1s
			delete node/node-2
			wait 1s
			apply node/node-3 spec.taints=[{key: dedicated, effect: NoExecute}]
			settle`,
		reaches: []string{`"updatedNumberScheduled":11`},
	},
	{
		name: "steps that are promoted and aborted",
		commands: `nodes 8
			apply web replicas=8 steps="2, pause, 50%, pause" ready-after=1s
			apply sts/db replicas=8 steps="2, pause, 50%, pause" ready-after=1s
			apply ds/agent steps="2, pause, 50%, pause" ready-after=1s
			settle
			apply web image=v2
			apply sts/db image=v2
			apply ds/agent image=v2
			settle
			promote web
			promote sts/db
			promote ds/agent
			settle
			abort web
			abort sts/db
			abort ds/agent
			settle
			retry ds/agent
			settle
			promote-full ds/agent
			settle`,
		reaches: []string{`"reason":"Paused"`, `"reason":"Aborted"`, "muster.dev/promote"},
	},
	{
		name: "preemption",
		commands: `nodes 6 cpu=4
			apply pc/urgent value=10
			apply batch replicas=12 cpu=1 stop-after=2s
			apply rs/reports replicas=12 cpu=1 stop-after=1s
			settle
			apply web replicas=5 cpu=2 pod.priorityClassName=urgent
			settle
			delete web
			settle`,
		reaches: []string{"Preempted", "nominatedNodeName"},
	},
	{
		name: "node failure",
		commands: `nodes 9
			apply web replicas=18
			apply sts/db replicas=6 policy=Parallel
			apply ds/agent
			settle
			apply node/node-0 annotations={sim.muster.dev/failed: "true"}
			apply node/node-1 annotations={sim.muster.dev/failed: "true"}
			apply node/node-3 annotations={sim.muster.dev/failed: "true"}
			wait 7m
			# When every node is down, node lifecycle stops evicting and removes its NoExecute taints.
			apply node annotations={sim.muster.dev/failed: "true"}
			wait 2m
			apply node annotations={sim.muster.dev/failed: "false"}
			wait 1m
			settle`,
		reaches: []string{"NodeNotReady", "TaintManagerEviction"},
	},
	{
		name: "faults",
		commands: `coalesce 100ms
			nodes 6
			apply web replicas=10 ready-after=1s
			apply sts/db replicas=5 policy=Parallel ready-after=1s
			apply ds/agent maxUnavailable=2 ready-after=1s
			settle
			lag pod 2s
			lag rs 1s
			latency 200ms
			flaky unheard 10%
			flaky conflicted 10%
			fail create pod refused 3
			crash 40
			apply web image=v2
			apply sts/db image=v2
			apply ds/agent image=v2
			wait 10s
			delete pod:6 force
			relist pod
			wait 5s
			delete rs force
			relist rs
			handover 15s
			wait 10s
			heal
			settle`,
		reaches: []string{"(failed)", "FailedCreate"},
	},
}

const (
	claimSpec      = "{storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	claimTemplates = "claims=[{metadata: {name: data}, spec: " + claimSpec + "}, " +
		"{metadata: {name: logs}, spec: " + claimSpec + "}]"
)

func TestASeedDecidesTheWholeHistory(t *testing.T) {
	// Go may iterate over a small map in the same order twice by chance, so one repetition is not enough.
	const repetitions = 3
	for _, scenario := range determinismScenarios {
		t.Run(scenario.name, func(t *testing.T) {
			t.Parallel()
			first := history(t, 7, scenario.commands)
			for _, want := range scenario.reaches {
				if !slices.ContainsFunc(first, func(entry string) bool { return strings.Contains(entry, want) }) {
					t.Errorf("the history does not contain %s", want)
				}
			}
			for range repetitions {
				requireSameHistory(t, first, history(t, 7, scenario.commands))
			}
			if slices.Equal(history(t, 8, scenario.commands), first) {
				t.Error("two seeds gave one history")
			}
		})
	}
}

// history runs the commands and returns, in order, every change to a stored object and every Kubernetes event, each
// with its time. The output of "writes" comes last, because a failed request changes no object.
func history(t *testing.T, seed uint64, commands string) []string {
	t.Helper()
	session := transcript.NewSession(seed)
	session.NoTimeline = true
	var entries []string
	record := func(value any) {
		data, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		entries = append(entries, session.Sim.Now().Sub(sim.Epoch).String()+" "+string(data))
	}
	session.OnChange = func(change apiserver.Event) { record(change) }
	session.OnEvent = func(event *effect.Event) { record(event) }
	output, err := session.Run(commands + "\nwrites")
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(output, "refused:") || strings.Contains(output, "still busy") {
		t.Fatalf("the scenario did not run as written:\n%s", output)
	}
	return append(entries, strings.Split(output, "\n")...)
}

// requireSameHistory reports only the first difference, because all later ones follow from it.
func requireSameHistory(t *testing.T, first, second []string) {
	t.Helper()
	for i := range min(len(first), len(second)) {
		if first[i] != second[i] {
			t.Fatalf("one seed gave two histories, which differ at entry %d:\n%s\n%s", i, first[i], second[i])
		}
	}
	if len(first) != len(second) {
		t.Fatalf("one seed gave two histories, of %d and %d entries", len(first), len(second))
	}
}
