package plan_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// newRequest returns a request with every required field, and no change.
func newRequest(start *snapshot.Snapshot) plan.Request {
	return plan.Request{
		Start:     start,
		Namespace: "default",
		Tries:     1,
		Horizon:   time.Hour,
		Flags:     func(cluster.Ref) string { return "" },
		Progress:  func(int, time.Duration) {},
	}
}

// untidyCluster has something for each part of a baseline: pods that are ready, starting and broken, a pod
// without a controller, a Job's pod and an operator's.
const untidyCluster = `
nodes 6 cpu=4
apply web replicas=8 cpu=500m minReady=5
apply sts/db replicas=3
apply ds/agent
apply broken outcome=crash-loop
apply pod/bare pod.nodeName=node-0
apply pod/pg-1 pod.nodeName=node-0 metadata.ownerReferences=[{apiVersion: a/v1, kind: DB, name: pg, uid: j, controller: true}]
jobs
apply job/j ready-after=1h
apply pdb/all spec.minAvailable=5 spec.selector={}
wait 5m
apply slow replicas=2 ready-after=1m
wait 5s`

// release rolls out "web" with a manual pause, and adds a Deployment that needs more nodes.
const release = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {muster.dev/steps: "2, pause"}}
spec:
  template:
    metadata: {annotations: {sim.muster.dev/ready-after: 20s}}
    spec: {containers: [{name: app, image: v2}], readinessGates: [{conditionType: balanced}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: large}
spec:
  replicas: 8
  selector: {matchLabels: {app: large}}
  template:
    metadata: {labels: {app: large}}
    spec: {containers: [{name: app, image: v1, resources: {requests: {cpu: 2500m}}}]}
`

func newUntidyBaseline(t *testing.T, tries int) *plan.Baseline {
	t.Helper()
	session := transcript.NewSession(1)
	if _, err := session.Run(untidyCluster); err != nil {
		t.Fatal(err)
	}
	start, err := session.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	start.Has[cluster.KindLimitRange] = false // The baseline then has a warning, which every report repeats.
	request := newRequest(start)
	request.ManagedBy = registry.ManagedByMusterDefaults()
	request.Tries = tries
	return plan.NewBaseline(request)
}

func TestScenariosOnOneBaselineDoNotAffectEachOther(t *testing.T) {
	manifests, err := manifest.Parse("release", strings.NewReader(release))
	if err != nil {
		t.Fatal(err)
	}
	scenarios := []struct {
		plan.Scenario
		// mentions show that the scenario exercises the models and the search for more nodes.
		mentions []string
	}{
		{
			Scenario: plan.Scenario{Manifests: manifests},
			mentions: []string{"waits for a promote", "more nodes like", "readiness gates", "has no limitranges"},
		},
		{
			Scenario: plan.Scenario{
				LoseZones:   []string{"zone-b"},
				Drain:       []string{"node-0"},
				MaxParallel: 1,
				AddNodes:    []int{1},
				Like:        []string{"node-0"},
			},
			mentions: []string{"node-0 is drained", "like for like", "is noticed", "going by its running pods"},
		},
	}
	run := func(t *testing.T, baseline *plan.Baseline, scenario plan.Scenario) *plan.Report {
		t.Helper()
		report, err := baseline.Run(t.Context(), scenario)
		if err != nil {
			t.Fatal(err)
		}
		return report
	}

	var want []string
	for i, scenario := range scenarios {
		want = append(want, renderAllFormats(t, run(t, newUntidyBaseline(t, 2), scenario.Scenario)))
		for _, mention := range scenario.mentions {
			if !strings.Contains(want[i], mention) {
				t.Errorf("the report of scenario %d does not mention %q", i, mention)
			}
		}
	}
	for _, order := range [][]int{{0, 1, 0}, {1, 0, 1}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			baseline := newUntidyBaseline(t, 2)
			var reports []*plan.Report
			for _, i := range order {
				reports = append(reports, run(t, baseline, scenarios[i].Scenario))
			}
			// The reports are rendered only at the end, in case a later run changes an earlier report.
			for position, i := range order {
				if diff := cmp.Diff(want[i], renderAllFormats(t, reports[position])); diff != "" {
					t.Errorf("run %d differs from its scenario on a fresh baseline (-fresh +shared):\n%s", position, diff)
				}
			}
		})
	}
}
