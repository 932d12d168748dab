package plan_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// dumpOf returns the cluster that some transcript commands make, as kubectl would write it.
func dumpOf(t *testing.T, commands string) string {
	t.Helper()
	session := transcript.NewSession(1)
	if _, err := session.Run(commands); err != nil {
		t.Fatal(err)
	}
	var dump strings.Builder
	for _, kind := range cluster.AllKinds() {
		for _, object := range session.Sim.API.List(kind) {
			data, err := json.Marshal(cluster.WithKind(object))
			if err != nil {
				t.Fatal(err)
			}
			fmt.Fprintf(&dump, "---\n%s\n", data)
		}
	}
	return dump.String()
}

func readDump(t *testing.T, text string) *snapshot.Snapshot {
	t.Helper()
	start, err := snapshot.Read("dump", strings.NewReader(text), func(int) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	return start
}

// redacted returns the file that "muster snapshot" would write of the objects in a dump.
func redacted(t *testing.T, dump string) string {
	t.Helper()
	var file bytes.Buffer
	if err := readDump(t, dump).Write(&file); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

// planManifests plans under Muster's controllers. Unless helmRelease is empty, the manifests are of that release.
func planManifests(t *testing.T, file, manifests, helmRelease string) *plan.Report {
	t.Helper()
	request := newRequest(readDump(t, file))
	request.ManagedBy = registry.ManagedByMusterDefaults()
	request.HelmRelease = helmRelease
	var err error
	request.Manifests, err = manifest.Parse("manifests", strings.NewReader(manifests))
	if err != nil {
		t.Fatal(err)
	}
	report, err := plan.Run(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// webManifest is a format that takes the image, and more fields of the container.
const webManifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: %s, %s}]}
`

// sharedWeb has annotations, a label, a strategy, a variable and a limit that were not in its manifest.
const sharedWeb = `
nodes 3
apply web replicas=4 steps="1, pause" labels={team: a} maxSurge=2 cpu=1 container.resources.limits={memory: 1Gi} ` +
	`podAnnotations={kubectl.kubernetes.io/restartedAt: today} container.env=[{name: OWN, value: a}, {name: FOREIGN, value: b}] %s
settle`

const (
	// ownedTemplate is what the manifest of sharedWeb sets in its spec, as in managedFields.
	ownedTemplate = `"f:replicas": {}, "f:selector": {}, "f:template": {"f:metadata": {"f:labels": {"f:app": {}}},
		"f:spec": {"f:containers": {"k:{\"name\":\"app\"}": {".": {}, "f:name": {}, "f:image": {},
		"f:env": {"k:{\"name\":\"OWN\"}": {".": {}, "f:name": {}, "f:value": {}}}, "f:resources": {"f:requests": {"f:cpu": {}}}}}}}`
	// ownedDefaults are also owned by a manager that does not use server-side apply.
	ownedDefaults = `"f:strategy": {"f:type": {}, "f:rollingUpdate": {".": {}, "f:maxUnavailable": {}}},
		"f:revisionHistoryLimit": {}, `
	ownedByHelm = `"f:metadata": {"f:annotations": {".": {}, "f:meta.helm.sh/release-name": {}},
		"f:labels": {".": {}, "f:app.kubernetes.io/managed-by": {}}}, `
	lastAppliedWeb = `{"metadata": {"name": "web", "annotations": {}, "labels": {}}, "spec": {"replicas": 4, "template": {"spec":
		{"containers": [{"name": "app", "image": "v1", "env": [{"name": "OWN", "value": "a"}],
		"resources": {"requests": {"cpu": "1"}}}]}}}}`
)

func managedBy(manager, operation, fields string) string {
	const format = `"managedFields": [{"manager": %q, "operation": %q, "apiVersion": "apps/v1", "fieldsV1": {%s}}],`
	return strings.Join(strings.Fields(fmt.Sprintf(format, manager, operation, fields)), " ")
}

func TestAnApplyRemovesWhatTheManifestDroppedAndKeepsWhatOthersSet(t *testing.T) {
	const helmMarks = "annotations={meta.helm.sh/release-name: shop} labels={app.kubernetes.io/managed-by: Helm}"
	applied, _ := json.Marshal(strings.Join(strings.Fields(lastAppliedWeb), ""))
	for name, tool := range map[string]struct{ options, metadata string }{
		"client-side apply": {options: "annotations={kubectl.kubernetes.io/last-applied-configuration: " + string(applied) + "}"},
		"server-side apply": {metadata: managedBy("kubectl", "Apply", `"f:spec": {`+ownedTemplate+"}")},
		"kubectl create":    {metadata: managedBy("kubectl-create", "Update", `"f:spec": {`+ownedDefaults+ownedTemplate+"}")},
		"Helm 3":            {helmMarks, managedBy("helm", "Update", ownedByHelm+`"f:spec": {`+ownedDefaults+ownedTemplate+"}")},
		"Helm 4":            {helmMarks, managedBy("helm", "Apply", ownedByHelm+`"f:spec": {`+ownedTemplate+"}")},
	} {
		const start = `"kind":"Deployment","apiVersion":"apps/v1","metadata":{`
		dump := strings.Replace(dumpOf(t, fmt.Sprintf(sharedWeb, tool.options)), start, start+tool.metadata, 1)
		for _, file := range []string{dump, redacted(t, dump)} {
			same := fmt.Sprintf(webManifest, "v1", "env: [{name: OWN, value: a}], resources: {requests: {cpu: 1000m}}")
			if w := planManifests(t, file, same, "").Workloads[0]; w.Outcome != plan.Unchanged || len(w.Changed) > 0 {
				t.Errorf("after %s, the same manifest is %s, and changes %v", name, w.Outcome, w.Changed)
			}
			withNull := strings.Replace(same, "{labels: {app: web}}", "{labels: {app: web}, annotations: null}", 1)
			isServerSide := strings.Contains(tool.metadata, `"Apply"`)
			if w := planManifests(t, file, withNull, "").Workloads[0]; (w.Outcome == plan.Unchanged) != isServerSide {
				t.Errorf("after %s, a manifest with null for the pods' annotations is %s", name, w.Outcome)
			}
			w := planManifests(t, file, fmt.Sprintf(webManifest, "v2", ""), "").Workloads[0]
			const container = "spec.template.spec.containers[app]."
			want := []string{container + "env[OWN]", container + "image", container + "resources.requests.cpu"}
			if diff := cmp.Diff(want, w.Changed); diff != "" || len(w.Pauses) != 1 {
				t.Errorf("after %s, there are %d pauses, and the changed fields differ:\n%s", name, len(w.Pauses), diff)
			}
		}
	}
}

func TestWithoutARecordOnlyTheFieldsOfTheFirstRevisionAreRemoved(t *testing.T) {
	dump := dumpOf(t, `
nodes 3
apply web replicas=4 container.env=[{name: OWN, value: a}]
settle
apply web container.env=[{name: LATER, value: b}] steps="1, pause"
settle`)
	w := planManifests(t, dump, fmt.Sprintf(webManifest, "v1", ""), "").Workloads[0]
	if diff := cmp.Diff([]string{"spec.template.spec.containers[app].env[OWN]"}, w.Changed); diff != "" {
		t.Error(diff)
	}
}

func TestChangedFieldsHaveOnlyHarmlessValues(t *testing.T) {
	dump := dumpOf(t, `
nodes 3
apply web replicas=2 memory=1Gi container.args=[SECRET_old] container.env=[{name: KEY, value: SECRET_old}] `+
		`container.ports=[{containerPort: 80}] podAnnotations={example.com/token: SECRET_old}
settle`)
	manifests := strings.Replace(fmt.Sprintf(webManifest, "v2", `args: [SECRET_new], env: [{name: KEY, value: SECRET_new}],
      ports: [{containerPort: 80, hostPort: 80}], resources: {requests: {memory: "1073741824", cpu: 0.5}}`),
		"{labels: {app: web}}", "{labels: {app: web}, annotations: {example.com/token: SECRET_new}}", 1)
	const container = "spec.template.spec.containers[app]."
	want := []plan.FieldChange{
		{Path: "spec.replicas", Change: plan.Modified, From: "2", To: "4"},
		{Path: "spec.template.metadata.annotations[example.com/token]", Change: plan.Modified},
		{Path: container + "args", Change: plan.Modified},
		{Path: container + "env[KEY].value", Change: plan.Modified},
		{Path: container + "image", Change: plan.Modified, From: "v1", To: "v2"},
		{Path: container + "ports[80].hostPort", Change: plan.Added, To: "80"},
		{Path: container + "resources.requests.cpu", Change: plan.Added, To: "500m"},
	}
	for _, file := range []string{dump, redacted(t, dump)} {
		report := planManifests(t, file, manifests, "")
		if diff := cmp.Diff(want, report.Workloads[0].ChangedValues); diff != "" {
			t.Error(diff)
		}
		if output := renderAllFormats(t, report); strings.Contains(output, "SECRET") || strings.Contains(output, "redacted-") {
			t.Errorf("the report has a secret or its digest:\n%s", output)
		}
	}
}

func TestAnOlderSnapshotTellsWhatAHelmReleaseOwns(t *testing.T) {
	const owned = "annotations={meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: default}"
	dump := dumpOf(t, "nodes 3\napply web replicas=4 "+owned+"\napply old "+owned+
		"\napply kept annotations={helm.sh/resource-policy: keep} "+owned+"\nsettle")
	// An older release redacted Helm's annotations as this one redacts any that it does not know.
	file := redacted(t, strings.ReplaceAll(dump, "helm.sh/", "unknown.sh/"))
	file = strings.ReplaceAll(strings.ReplaceAll(file, "helm.sh/", "unused.sh/"), "unknown.sh/", "helm.sh/")
	report := planManifests(t, file, fmt.Sprintf(webManifest, "v1", ""), "shop")
	if got := strings.Join(report.Changes, "; "); got != "upgrade the Helm release shop; apply 1 object; delete deploy/old" {
		t.Errorf("the change is: %s", got)
	}
}

func TestAHelmInstallMayHaveANewNamespaceAndAHookWithoutAName(t *testing.T) {
	const hook = `---
apiVersion: batch/v1
kind: Job
metadata: {generateName: migrate-, annotations: {helm.sh/hook: pre-install}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
`
	dump := dumpOf(t, "nodes 1\napply ns/other\nsettle")
	report := planManifests(t, dump, hook+hook, "shop")
	if len(report.Workloads) != 2 || report.Verdict != plan.OK || len(messagesWith(report.Warnings, plan.NoNamespace)) != 1 {
		t.Errorf("want two Jobs and a warning, got:\n%s", report.Text(0))
	}
	request := newRequest(readDump(t, dump))
	request.Manifests, _ = manifest.Parse("f", strings.NewReader(hook))
	if _, err := plan.Run(t.Context(), request); err == nil || !strings.Contains(err.Error(), "f:4: Job: it needs a metadata.name") {
		t.Errorf("without a release, the error is %v", err)
	}
}

func TestAManifestThatDropsItsReplicasResetsThemUnlessAnotherManagerHasThem(t *testing.T) {
	manifests := strings.Replace(fmt.Sprintf(webManifest, "v1", ""), "  replicas: 4\n", "", 1)
	for owned, want := range map[string]int{`"f:replicas": {}, "f:selector": {}`: 1, `"f:selector": {}`: 4} {
		fields := strings.TrimSuffix(managedBy("kubectl", "Apply", `"f:spec": {`+owned+`}`), ",")
		dump := dumpOf(t, "nodes 3\napply web replicas=4\nsettle")
		dump = strings.Replace(dump, `"name":"web",`, `"name":"web",`+fields+",", 1)
		if got := planManifests(t, dump, manifests, "").Workloads[0].Wanted; got != want {
			t.Errorf("if the applier owns %s, the plan has %d replicas, want %d", owned, got, want)
		}
	}
}
