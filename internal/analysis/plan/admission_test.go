package plan_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

// withoutKind removes the objects of one kind from the result of dumpOf.
func withoutKind(dump string, kind cluster.Kind) string {
	return regexp.MustCompile(`(?m)^---\n\{"kind":"`+kind.String()+`".*\n`).ReplaceAllString(dump, "")
}

// deploymentWith returns a manifest whose pod template also has the given fields.
func deploymentWith(name string, replicas int, image, podFields string) string {
	const format = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: app, image: %[3]s, resources: {requests: {cpu: 1}}}], %s}
`
	return fmt.Sprintf(format, name, replicas, image, podFields)
}

// summaryOf has the outcome and the preempted pods of each workload.
func summaryOf(report *plan.Report) string {
	var parts []string
	for _, w := range report.Workloads {
		parts = append(parts, fmt.Sprintf("%s %s, %d available, %d preempted", w.Name, w.Outcome, w.EndAvailable, w.Preempted))
	}
	return strings.Join(parts, "; ")
}

func TestAFileThatLacksAKindThatAdmissionReadsGivesTheSamePlan(t *testing.T) {
	const webFields = "serviceAccountName: web, runtimeClassName: kata, priorityClassName: high"
	dump := dumpOf(t, `
nodes 1 cpu=5
apply sa/web
apply pc/usual value=10 globalDefault=true
apply pc/low value=5
apply pc/high value=100
apply runtimeclass/kata handler=kata overhead.podFixed={cpu: 1}
apply web cpu=1 pod={`+webFields+`}
apply api cpu=1
apply batch cpu=1 replicas=2 pod.priorityClassName=low
settle`)
	// The node is full, so the overhead and the priority of a new pod decide how many pods it preempts.
	for manifests, want := range map[string]string{
		deploymentWith("web", 2, "v1", webFields): "batch stuck, 0 available, 2 preempted; web complete, 2 available, 0 preempted",
		deploymentWith("api", 2, "v1", ""):        "batch stuck, 1 available, 1 preempted; api complete, 2 available, 0 preempted",
	} {
		for _, kind := range []cluster.Kind{0, cluster.KindServiceAccount, cluster.KindPriorityClass, cluster.KindRuntimeClass} {
			file := withoutKind(dump, kind)
			if kind != 0 && file == dump {
				t.Fatalf("the dump has no %s", kind)
			}
			for _, start := range []string{file, redacted(t, file)} {
				if got := summaryOf(planManifests(t, start, manifests, "")); got != want {
					t.Errorf("without %s:\n got %s\nwant %s", kind, got, want)
				}
			}
		}
	}
}

func TestAFileThatLacksAKindWarnsOnlyIfAWorkloadStartsToNeedIt(t *testing.T) {
	dump := dumpOf(t, "nodes 1\napply sa/web\napply web cpu=1 pod.serviceAccountName=web\nsettle")
	dump = withoutKind(dump, cluster.KindServiceAccount)
	const account = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: api}}\n"
	for _, test := range []struct{ manifests, want string }{
		{deploymentWith("web", 1, "v2", "serviceAccountName: web"), ""},
		{deploymentWith("api", 1, "v1", "serviceAccountName: default"), ""},
		{deploymentWith("api", 1, "v1", "serviceAccountName: api") + account, ""},
		{deploymentWith("api", 1, "v1", "serviceAccountName: api"), "serviceaccounts"},
		{deploymentWith("api", 1, "v1", "runtimeClassName: kata"), "runtimeclasses"},
		{deploymentWith("api", 1, "v1", "priorityClassName: high"), ""},
	} {
		report := planManifests(t, dump, test.manifests, "")
		warnings := strings.Join(messagesWith(report.Warnings, plan.MissingKinds), "\n")
		got := strings.Join(regexp.MustCompile("serviceaccounts|runtimeclasses").FindAllString(warnings, -1), " ")
		if report.Verdict != plan.OK || got != test.want {
			t.Errorf("%s is %s with the warnings:\n%s\nwant ok, and a warning of %q", test.manifests, report.Verdict, warnings, test.want)
		}
	}
}

func TestAQuotasStatusCountsTheReplicaSetsThatAFileLacks(t *testing.T) {
	const commands = `
nodes 1
apply web cpu=1
settle
apply quota/objects spec.hard={count/replicasets.apps: 3}
status quota/objects used={count/replicasets.apps: %d}`
	for used, want := range map[int]plan.Verdict{2: plan.OK, 3: plan.GetsStuck} {
		dump := withoutKind(dumpOf(t, fmt.Sprintf(commands, used)), cluster.KindReplicaSet)
		dump = withoutKind(dump, cluster.KindPod)
		if report := planManifests(t, dump, deploymentWith("web", 1, "v2", ""), ""); report.Verdict != want {
			t.Errorf("with %d in use, want %s:\n%s", used, want, report.Text(0))
		}
	}
}

func TestAQuotaOnAKindThatIsNotSimulatedIsChecked(t *testing.T) {
	dump := dumpOf(t, `
nodes 1
apply quota/objects spec.hard={secrets: 3, count/gateways.example.com: 0}
status quota/objects used={secrets: 2, count/gateways.example.com: 0}`)
	secrets := func(names ...string) (manifests string) {
		for _, name := range names {
			manifests += "---\n{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}}\n"
		}
		return manifests
	}
	onlyOldExists := func(ref snapshot.OtherRef, _ string) (*snapshot.Other, error) {
		if ref.Name == "old" {
			return &snapshot.Other{}, nil
		}
		return nil, nil
	}
	const usage = "the quota objects in default has secrets=2 in use of 3"
	const raised = "---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: objects}, spec: {hard: {secrets: 4}}}\n"
	for _, test := range []struct {
		manifests string
		isLive    bool
		want      string
	}{
		{secrets("a"), false, ""},
		{secrets("a", "old"), true, ""},
		{secrets("a", "old"), false, usage + ", and may refuse the apply: it has room for 1 more, and Secret a and old may be new"},
		{secrets("a", "b"), true, "f:4: Secret b: exceeded quota: " + usage + ", and the manifests add 2 Secrets"},
		{raised + secrets("a", "b"), true, ""},
		{secrets("a", "b", "c", "d"), false, "f:4: Secret b: exceeded quota: " + usage + ", and the manifests add 2 Secrets"},
		{
			"---\n{apiVersion: example.com/v1, kind: Gateway, metadata: {name: a}}", false,
			"f:2: Gateway a: exceeded quota: the quota objects in default has count/gateways.example.com=0 in use of 0, " +
				"and the manifests add 1 Gateway",
		},
	} {
		request := newRequest(readDump(t, dump))
		if test.isLive {
			request.GetOther = onlyOldExists
		}
		var err error
		request.Manifests, err = manifest.Parse("f", strings.NewReader(test.manifests))
		if err != nil {
			t.Fatal(err)
		}
		report, err := plan.Run(t.Context(), request)
		got := fmt.Sprint(err)
		if err == nil {
			got = strings.Join(messagesWith(report.Warnings, plan.Quota), "\n")
		}
		if got != test.want {
			t.Errorf("%s\n got %s\nwant %s", test.manifests, got, test.want)
		}
	}
}

func TestAnOlderSnapshotsPodsAreNotRefusedForTheSecurityContextsThatItLacks(t *testing.T) {
	const owner = "metadata.ownerReferences=[{apiVersion: example.com/v1, kind: Database, name: db, uid: d, controller: true}]"
	file := redacted(t, dumpOf(t, `
nodes 2
apply pod/db-0 pod.nodeName=node-0 `+owner+`
settle
apply ns/default labels={pod-security.kubernetes.io/enforce: restricted}`))
	older := strings.Replace(file, `"securityContexts":true,`, "", 1)
	for start, want := range map[string]plan.Verdict{file: plan.GetsStuck, older: plan.OK} {
		request := newRequest(readDump(t, start))
		request.Drain = []string{"node-0"}
		request.MaxParallel = 1
		report, err := plan.Run(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		if report.Verdict != want {
			t.Errorf("want %s:\n%s", want, report.Text(0))
		}
	}
}
