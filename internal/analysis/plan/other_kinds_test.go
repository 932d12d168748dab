package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-k8s/muster/internal/analysis/plan"
)

func messagesWith(remarks []plan.Remark, codes ...plan.RemarkCode) (messages []string) {
	for _, remark := range remarks {
		if slices.Contains(codes, remark.Code) {
			messages = append(messages, remark.Message)
		}
	}
	return messages
}

// operatorCluster has a Metrics that owns a StatefulSet, and a Queue that owns a pod through a PodSet.
const (
	operatorCluster = `
nodes 3
apply sts/main metadata.ownerReferences=[{apiVersion: watch.example.com/v1, kind: Metrics, name: main, uid: m, controller: true}]
apply pod/queue-0 metadata.ownerReferences=[{apiVersion: core.queue.io/v1, kind: PodSet, name: queue, uid: p, controller: true}]
settle`
	operatorObjects = `---
apiVersion: watch.example.com/v1
kind: Metrics
metadata:
  name: main
  namespace: default
  annotations:
    meta.helm.sh/release-name: shop
    meta.helm.sh/release-namespace: default
    kubectl.kubernetes.io/last-applied-configuration: '{"spec": {"shards": 2, "token": "SECRET", "targets": [{"port": 80}]}}'
spec: {shards: 2, token: SECRET, targets: [{port: 80, scheme: default}], interval: default}
---
apiVersion: core.queue.io/v1
kind: PodSet
metadata:
  name: queue
  namespace: default
  ownerReferences: [{apiVersion: api.queue.io/v1, kind: Queue, name: queue, uid: q, controller: true}]
---
{apiVersion: api.queue.io/v1, kind: Queue, metadata: {name: queue, namespace: default}, spec: {size: 1}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, namespace: default}
spec:
  schedule: "@daily"
  suspend: false
  jobTemplate: {spec: {template: {spec: {containers: [{name: a, image: v1, resources: {requests: {cpu: 100m}}}]}}}}
`
	metricsManifest = "{apiVersion: watch.example.com/v1, kind: Metrics, metadata: {name: %s}, spec: {%s}}"
	sameMetrics     = "shards: 2, token: SECRET, targets: [{port: 80}], paused: false"
	queueManifest   = "{apiVersion: api.queue.io/v1, kind: Queue, metadata: {name: queue}, spec: {size: %d}}"
	cronJobManifest = `{apiVersion: batch/v1, kind: CronJob, metadata: {name: report}, spec: {schedule: "@daily",
  jobTemplate: {spec: {template: {spec: {containers: [{name: a, image: %s, resources: {requests: {cpu: 0.1}}}]}}}}}}`
)

func TestOnlyTheOtherKindsThatChangePodsAreNotModelled(t *testing.T) {
	dump := dumpOf(t, operatorCluster) + operatorObjects
	file := redacted(t, dump)
	if strings.Contains(file, "SECRET") {
		t.Errorf("the snapshot has a value of a custom resource:\n%s", file)
	}
	withAppended := redacted(t, dumpOf(t, operatorCluster)) + operatorObjects
	const leftOut = ": what its controller then does is left out"
	for _, test := range []struct{ manifest, want string }{
		{manifest: fmt.Sprintf(metricsManifest, "main", sameMetrics)},
		{manifest: fmt.Sprintf(queueManifest, 1)},
		{manifest: fmt.Sprintf(cronJobManifest, "v1")},
		{manifest: "{apiVersion: watch.example.com/v1, kind: ServiceMonitor, metadata: {name: main}, spec: {endpoints: []}}"},
		{manifest: "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: main}}"},
		{
			fmt.Sprintf(metricsManifest, "main", "token: other, targets: [{port: 81}]"),
			"the change to spec.shards, spec.targets and spec.token of Metrics main" + leftOut,
		},
		{fmt.Sprintf(queueManifest, 3), "the change to spec.size of Queue queue" + leftOut},
		{manifest: fmt.Sprintf(cronJobManifest, "v2")},
		{
			strings.Replace(fmt.Sprintf(cronJobManifest, "v2"), "cpu: 0.1", "cpu: 8", 1),
			"the change to spec.jobTemplate.spec.template.spec.containers of CronJob report" + leftOut,
		},
		{fmt.Sprintf(metricsManifest, "second", ""), "Metrics second: any pods that come of it are left out"},
		{
			"{apiVersion: db.example.org/v1, kind: Database, metadata: {name: db}, spec: {instances: 3}}",
			"Database db: any pods that come of it are left out",
		},
	} {
		for _, start := range []string{dump, file, withAppended} {
			got := messagesWith(planManifests(t, start, test.manifest, "").Unmodelled, plan.OtherKind)
			if strings.Join(got, "\n") != test.want {
				t.Errorf("%s\ngot %q, want %q", test.manifest, got, test.want)
			}
		}
	}
}

func TestAnOwnerOfPodsIsNotModelledIfItIsUnknownOrDeleted(t *testing.T) {
	dump := dumpOf(t, operatorCluster)
	unknown := planManifests(t, dump, fmt.Sprintf(metricsManifest, "main", sameMetrics), "")
	pruned := planManifests(t, redacted(t, dump+operatorObjects), fmt.Sprintf(queueManifest, 1), "shop")
	want := []string{
		"any change to Metrics main, which owns pods: it could not be compared, because the snapshot does not have it",
		"the deletion of Metrics main, which owns pods: they are taken to stay",
	}
	if diff := cmp.Diff(want, messagesWith(slices.Concat(unknown.Unmodelled, pruned.Unmodelled), plan.OtherKind)); diff != "" {
		t.Error(diff)
	}
}

// configObjects have an entry that a manifest applied, one that no pod reads, and one that a controller added.
const configObjects = `---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: default
  annotations: {meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: default}
  managedFields: [{manager: helm, operation: Update, fieldsV1: {"f:data": {".": {}, "f:mode": {}, "f:unread": {}}}}]
data: {mode: SECRET_fast, unread: a, added: b}
---
{apiVersion: v1, kind: Secret, metadata: {name: settings, namespace: default}, data: {mode: U0VDUkVUX2Zhc3Q=, unread: YQ==}}
`

func TestAReleaseThatEditsWhatItsStablePodsReadGetsAWarning(t *testing.T) {
	const settings = "---\n{apiVersion: v1, kind: %s, metadata: {name: settings}, %s: {%s}}\n"
	for _, use := range []struct {
		kind, field, option string
		readsOneKey         bool
	}{
		{"ConfigMap", "data", "pod.volumes=[{name: v, configMap: {name: settings}}]", false},
		{"ConfigMap", "data", "pod.volumes=[{name: v, projected: {sources: [{configMap: {name: settings}}]}}]", false},
		{"ConfigMap", "data", "container.envFrom=[{configMapRef: {name: settings}}]", false},
		{"ConfigMap", "data", "container.env=[{name: M, valueFrom: {configMapKeyRef: {name: settings, key: mode}}}]", true},
		{"Secret", "stringData", "pod.volumes=[{name: v, secret: {secretName: settings, items: [{key: mode, path: m}]}}]", true},
		{"Secret", "stringData", "pod.volumes=[{name: v, projected: {sources: [{secret: {name: settings}}]}}]", false},
		{"Secret", "stringData", "container.envFrom=[{secretRef: {name: settings}}]", false},
		{"Secret", "stringData", "container.env=[{name: M, valueFrom: {secretKeyRef: {name: settings, key: mode}}}]", true},
	} {
		dump := dumpOf(t, "nodes 1\napply web "+use.option+"\nsettle") + configObjects
		require := func(file, image, data string, want ...string) {
			t.Helper()
			patch := "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, " +
				"spec: {template: {spec: {containers: [{name: app, image: " + image + "}]}}}}\n"
			report := planManifests(t, file, "---\n"+patch+fmt.Sprintf(settings, use.kind, use.field, data), "")
			if diff := cmp.Diff(want, messagesWith(report.Warnings, plan.ConfigChanged, plan.ConfigMayChange)); diff != "" {
				t.Errorf("with %s, %s and %s:\n%s", use.option, image, data, diff)
			}
		}
		edited := "the manifests change mode in " + use.kind + " settings, which the "
		files := []string{dump, redacted(t, dump)}
		if strings.Contains(files[1], "SECRET") || strings.Contains(files[1], `"Secret"`) {
			t.Fatalf("the snapshot has a Secret, or a value of a ConfigMap:\n%s", files[1])
		}
		if use.kind == "Secret" {
			require(files[1], "v1", "mode: slow")
			require(files[1], "v2", "mode: SECRET_fast", "the manifests may change Secret settings, which the stable pods of deploy/web "+
				"read, and an abort would not undo that; it could not be compared, because the snapshot does not have it")
			files = files[:1]
		}
		for _, file := range files {
			require(file, "v2", "mode: SECRET_fast, unread: a")
			require(file, "v2", "mode: slow, unread: a", edited+"stable pods of deploy/web read; an abort will not undo that")
			require(file, "v1", "mode: slow, unread: a", edited+"running pods of deploy/web read; no rollout restarts them")
			if use.readsOneKey {
				require(file, "v2", "mode: SECRET_fast, unread: other")
			}
			if use.kind == "ConfigMap" {
				require(file, "v2", "unread: a", edited+"stable pods of deploy/web read; an abort will not undo that")
			}
		}
	}
}

func TestAnUpgradeThatDeletesWhatItsStablePodsReadGetsAWarning(t *testing.T) {
	dump := dumpOf(t, `
nodes 3
apply web container.envFrom=[{configMapRef: {name: settings}}] `+
		`annotations={meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: default}
settle`) + configObjects
	report := planManifests(t, redacted(t, dump), fmt.Sprintf(webManifest, "v1", "envFrom: [{configMapRef: {name: new}}]"), "shop")
	want := []string{"Helm deletes ConfigMap settings, which the stable pods of deploy/web read; an abort will not bring it back"}
	if diff := cmp.Diff(want, messagesWith(report.Warnings, plan.ConfigChanged)); diff != "" {
		t.Error(diff)
	}
}

func TestAnUpgradeThatDeletesWhatItsNewPodsNeedIsStuck(t *testing.T) {
	const owned = "{meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: default}"
	const settings = "---\n{apiVersion: v1, kind: ConfigMap, " +
		"metadata: {name: settings, namespace: default, annotations: " + owned + "}}"
	dump := dumpOf(t, "nodes 3\napply web replicas=4 annotations="+owned+"\nsettle") + settings
	for optional, want := range map[bool]plan.Verdict{false: plan.GetsStuck, true: plan.OK} {
		reads := fmt.Sprintf("envFrom: [{configMapRef: {name: settings, optional: %t}}]", optional)
		report := planManifests(t, dump, fmt.Sprintf(webManifest, "v2", reads), "shop")
		namesCause := strings.Contains(report.Text(0), "cannot start without ConfigMap settings")
		if report.Verdict != want || namesCause == optional {
			t.Errorf("with optional: %t, want %s:\n%s", optional, want, report.Text(0))
		}
	}
}
