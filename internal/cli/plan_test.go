package cli

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// otherKindsRelease rolls out "web", and has the objects of addOtherKinds as they are.
const otherKindsRelease = webRelease + `
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: hunter2}}
---
{apiVersion: v1, kind: Secret, metadata: {name: settings}, stringData: {key: hunter2}}
---
{apiVersion: v1, kind: Secret, metadata: {name: unread}, stringData: {key: hunter2}}
---
{apiVersion: example.com/v1, kind: Database, metadata: {name: db}, spec: {user: hunter2}}
---
{apiVersion: example.com/v1, kind: Monitor, metadata: {name: db}, spec: {port: 80}}`

// addOtherKinds gives "web" a ConfigMap and a Secret, and has a custom resource own "db".
func (c *fakeCluster) addOtherKinds() {
	c.t.Helper()
	c.change(`
apply web container.envFrom=[{configMapRef: {name: settings}}, {secretRef: {name: settings}}]
apply sts/db metadata.ownerReferences=[{apiVersion: example.com/v1, kind: Database, name: db, uid: d, controller: true}]
wait 1m`)
	const (
		configMap = `{"metadata": {"name": "settings", "namespace": "default"}, "data": {"mode": "hunter2"}}`
		secret    = `{"metadata": {"name": "settings", "namespace": "default"}, "data": {"key": "aHVudGVyMg=="}}`
		database  = `{"metadata": {"name": "db", "namespace": "default"}, "spec": {"user": "hunter2", "port": 5432}}`
	)
	c.documents = map[string]string{
		"/api/v1/configmaps":                             `{"items": [` + configMap + `]}`,
		"/api/v1/namespaces/default/configmaps/settings": configMap,
		"/api/v1/namespaces/default/secrets/settings":    secret,

		"/apis/example.com/v1":           `{"resources": [{"name": "databases", "kind": "Database", "namespaced": true}]}`,
		"/apis/example.com/v1/databases": `{"items": [` + database + `]}`,

		"/apis/example.com/v1/namespaces/default/databases/db": database,
	}
}

func TestAPlanReadsOnlyTheOtherObjectsThatItCompares(t *testing.T) {
	c := newFakeCluster(t, "nodes 3\napply ns/default\napply web\napply sts/db")
	c.addOtherKinds()
	const plan = "plan --tries 1 --fail-on unmodelled,incomplete -f "
	same := writeFile(t, "same.yaml", otherKindsRelease)
	got := c.run(plan+same, nil)
	var reads []string
	for _, r := range got.requests {
		if slices.Contains([]string{"configmaps", "secrets", "databases", "monitors"}, r.resource) {
			reads = append(reads, r.resource+"/"+r.name)
		}
	}
	if got.status != 0 || strings.Contains(got.stdout, "settings") ||
		strings.Join(reads, " ") != "databases/db configmaps/settings secrets/settings" {
		t.Errorf("after reading %v: %s", reads, got)
	}
	changed := writeFile(t, "changed.yaml", strings.ReplaceAll(otherKindsRelease, "hunter2", "hunter3"))
	requireResult(t, c.run(plan+changed, nil), 3,
		"change mode in ConfigMap settings", "change key in Secret settings", "the change to spec.user of Database db")
	requireResult(t, c.run(plan+same, failing(http.StatusForbidden, "secrets")), 0,
		"may change Secret settings", "you may not get secrets/settings in namespace default")
	requireResult(t, c.run(plan+same, failing(http.StatusForbidden, "databases")), 3, "any change to Database db")

	path := filepath.Join(t.TempDir(), "snapshot.json")
	taken := c.run("snapshot --output-file "+path, nil)
	file, err := os.ReadFile(path)
	readsSecrets := slices.ContainsFunc(taken.requests, func(r request) bool { return r.resource == "secrets" })
	if err != nil || readsSecrets || strings.Contains(string(file), "hunter2") {
		t.Errorf("the snapshot reads a Secret or has a value (%v): %s", err, file)
	}
	requireResult(t, c.run(plan+same+" --snapshot "+path, nil), 0, "may change Secret settings")
	requireResult(t, c.run(plan+changed+" --snapshot "+path, nil), 3, "change mode in ConfigMap", "spec.user of Database db")
}

func TestOnlyDowntimeThatIsNotAllowedFailsAPlan(t *testing.T) {
	c := newFakeCluster(t, "nodes 2\napply web pod.nodeName=node-0\napply sts/db\nsettle")
	const plan = "plan --tries 1 --fail-on downtime --delete pod/db-0 "
	requireResult(t, c.run(plan, nil), 3, "it fails on downtime")
	requireResult(t, c.run(plan+"--allow-downtime deploy/web", nil), 3, "it fails on downtime")
	requireResult(t, c.run(plan+"--allow-downtime sts/db -o json", nil), 0, `"downtime": true`, `"downtimeAllowed": true`)
	requireResult(t, c.run(plan+"--allow-downtime sts/bd", nil), 1, "there is no sts/bd")
	requireResult(t, c.run(plan+"--helm-release=", nil), 1, "--helm-release is empty")
}

func TestTheNamespaceFlagOfAPlanIsOnlyADefault(t *testing.T) {
	const pod = "---\n{apiVersion: v1, kind: Pod, metadata: {name: NAME}, spec: {containers: [{name: a, image: a}]}}\n"
	manifests := strings.Replace(pod, "NAME", "dns, namespace: kube-system", 1) + strings.Replace(pod, "NAME", "agent", 1)
	printed := everythingPrinted(t, manifests, "plan", "--nodes=1", "-n", "monitoring", "-f", "-", "-o", "json")
	for _, want := range []string{`"verdict": "ok"`, `"namespace": "kube-system"`, `"namespace": "monitoring"`} {
		if !strings.Contains(printed, want) {
			t.Errorf("want %s in %s", want, printed)
		}
	}
}
