package snapshot_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

// daemonSetManifest is what the fixture's DaemonSets were applied from, except that they had no requests.
const daemonSetManifest = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  updateStrategy: {type: RollingUpdate}
  template:
    metadata: {labels: {app: %[1]s}, annotations: {sim.muster.dev/ready-after: %s, checksum/config: abc}}
    spec:
      containers: [{name: a, image: "agent:%d", args: [--verbose], env: [{name: MODE, value: fast}], resources: {%s}}]
`

// A released version wrote the fixture, which must never change. It has two nodes and these DaemonSets:
//
//   - fresh has only had the image agent:1.
//   - updated has finished a rollout to agent:2.
//   - rolling has one pod of agent:1, and one of agent:2 that takes 10 minutes to become ready.
//   - manual has agent:2 under the strategy OnDelete, and both its pods still have agent:1.
func TestADaemonSetInTheFirstFormatIsPlannedAsOnItsCluster(t *testing.T) {
	const tooLarge = "requests: {cpu: 1000}"
	for _, test := range []struct {
		name, readyAfter string
		image            int
		resources        string
		outcome          plan.Outcome
		// lowest is the fewest available pods, which shows whether any pod is replaced.
		lowest int
	}{
		{"fresh", "0s", 1, "", plan.Unchanged, 2},
		{"fresh", "0s", 2, "", plan.Complete, 1},
		{"fresh", "0s", 1, tooLarge, plan.Stuck, 1},
		{"updated", "0s", 2, "", plan.Unchanged, 2},
		{"updated", "0s", 1, "", plan.Complete, 1},
		{"updated", "0s", 2, tooLarge, plan.Stuck, 1},
		{"rolling", "10m", 2, tooLarge, plan.Stuck, 1},
		{"rolling", "0s", 3, "", plan.Complete, 1},
		// This manifest changes only the strategy, after which the old pods are replaced.
		{"manual", "0s", 2, "", plan.Complete, 1},
	} {
		report := planDaemonSet(t, fmt.Sprintf(daemonSetManifest, test.name, test.readyAfter, test.image, test.resources))
		if w := workloadNamed(t, report, test.name); w.Outcome != test.outcome || w.MinAvailable != test.lowest || w.Wanted != 2 {
			t.Errorf("want %+v, got:\n%s", test, report.Text(0))
		}
	}

	// The rollout that is under way goes on to its second pod, whether or not its manifest is applied again.
	report := planDaemonSet(t, fmt.Sprintf(daemonSetManifest, "rolling", "10m", 2, ""))
	if w := workloadNamed(t, report, "rolling"); report.Verdict != plan.OK || w.NotUpdated != 0 || w.EndAvailable != 2 {
		t.Errorf("the rollout does not finish:\n%s", report.Text(0))
	}
}

func planDaemonSet(t *testing.T, source string) *plan.Report {
	t.Helper()
	manifests, err := manifest.Parse("manifest", strings.NewReader(source))
	if err != nil {
		t.Fatal(err)
	}
	report, err := plan.Run(t.Context(), plan.Request{
		Start:     mustRead(t, readFile(t, "testdata/format-1-daemonsets.json")),
		Scenario:  plan.Scenario{Manifests: manifests},
		Namespace: "default",
		Tries:     1,
		Horizon:   time.Hour,
		Flags:     func(cluster.Ref) string { return "" },
		Progress:  func(int, time.Duration) {},
	})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func workloadNamed(t *testing.T, report *plan.Report, name string) *plan.Workload {
	t.Helper()
	for _, w := range report.Workloads {
		if w.Name == name {
			return w
		}
	}
	t.Fatalf("the report lacks %s:\n%s", name, report.Text(0))
	return nil
}
