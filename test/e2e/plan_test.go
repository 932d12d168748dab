package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// outcomes returns the verdict of a plan, and the outcome of each workload in it.
func outcomes(t *testing.T, shell *harness.Shell, stdin string, args ...string) (verdict string, found []string) {
	t.Helper()
	outcome := shell.Try(stdin, "muster", append([]string{"plan", "-o", "json"}, args...)...)
	var report struct {
		Verdict   string
		Workloads []struct{ Outcome string }
	}
	if err := json.Unmarshal([]byte(outcome.Stdout), &report); err != nil {
		t.Fatalf("%v: %+v", err, outcome)
	}
	for _, w := range report.Workloads {
		found = append(found, w.Outcome)
	}
	return report.Verdict, found
}

func requireOutcomes(t *testing.T, shell *harness.Shell, want []string, stdin string, args ...string) {
	t.Helper()
	if verdict, got := outcomes(t, shell, stdin, args...); verdict != "ok" || !slices.Equal(got, want) {
		t.Errorf("plan %v: %s with %v, want %v\n%s", args, verdict, got, want, shell.Try(stdin, "muster", append([]string{"plan"}, args...)...).Stdout)
	}
}

// secretive has a secret wherever a snapshot must not show one, and relies on defaults in lists that are replaced whole.
const secretive = `
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s, annotations: {example.com/token: hunter2-annotation}}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      serviceAccountName: default
      volumes:
      - {name: token, projected: {sources: [{serviceAccountToken: {path: t}}, {downwardAPI: {items: [{path: l, fieldRef: {fieldPath: metadata.labels}}]}}]}}
      - {name: scratch}
      containers:
      - name: app
        image: nginx:1
        command: [run, hunter2-command]
        args: [--password=hunter2-argument]
        readinessProbe: {exec: {command: [check, hunter2-probe]}}
        livenessProbe: {httpGet: {path: "/?key=hunter2-query", port: 80, httpHeaders: [{name: Authorization, value: hunter2-header}]}}
        resources: {requests: {cpu: 0.1}}
        env:
        - {name: PASSWORD, value: hunter2-env}
        - {name: EXTRA, value: "1"}
        - {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
---`

func TestPlansAndSnapshotsOfALiveCluster(t *testing.T) {
	t.Parallel()
	c := harness.Up(t)
	c.Kubectl(readEverything)
	as := strings.Fields(reader(t, c, "create clusterrolebinding read --clusterrole=read"))
	c.Kubectl("create secret generic secret --from-literal=key=hunter2-secret")
	c.Kubectl("create configmap config --from-literal=key=hunter2-config")
	// Each leaves another record of what it applied.
	web, db, agent := fmt.Sprintf(secretive, "Deployment", "web"), fmt.Sprintf(secretive, "StatefulSet", "db"), fmt.Sprintf(secretive, "DaemonSet", "agent")
	db = strings.Replace(db, "  selector:", "  "+oneClaim+"\n  selector:", 1)
	c.Apply(web)
	c.Run(db, "muster", "apply", "-f", "-")
	c.Run(strings.Replace(agent, "nginx:1", "nginx:latest", 1), "kubectl", "create", "--field-manager=helm", "-f", "-")
	c.Kubectl("set image --field-manager=helm ds/agent app=nginx:1")
	c.Kubectl("rollout restart deploy,sts,ds")
	c.Kubectl("scale deploy/web --replicas=2")
	c.Kubectl("rollout status deploy,sts,ds")
	all, before := web+db+agent, c.Get("deploy,sts,ds,pods", "{.metadata.uid}/{.metadata.generation}")

	path := filepath.Join(c.Home, "snapshot.json")
	c.Muster(append([]string{"snapshot", "--output-file", path}, as...)...)
	data, err := os.ReadFile(path)
	if info, _ := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || strings.Contains(string(data), "hunter2") || strings.Contains(string(data), "last-applied") {
		t.Errorf("the snapshot gives something away (%v):\n%s", err, data)
	}
	requireText(t, c.Kubectl("get -f "+path+" -o name"), "deployment.apps/web", "node/node-0")

	starts := [][]string{nil, as, {"--snapshot", path}}
	for _, format := range []string{"yaml", "json"} {
		file := filepath.Join(c.Home, "kubectl."+format)
		listed := c.Kubectl("get nodes,pods,deploy,rs,sts,ds,controllerrevisions,pv,pvc -A --show-managed-fields -o " + format)
		if err := os.WriteFile(file, []byte(listed), 0o600); err != nil {
			t.Fatal(err)
		}
		starts = append(starts, []string{"--snapshot", file})
		requireText(t, c.Muster("plan", "--snapshot", file), "Warning: the snapshot has no", "poddisruptionbudgets")
		requireText(t, requireStatus(t, c, 1, listed[:len(listed)*2/3], "muster plan --snapshot -"), "standard input")
	}
	for _, start := range starts {
		args := append([]string{"-f", "-"}, start...)
		requireOutcomes(t, c.Shell, times(3, "unchanged"), all, args...)
		requireOutcomes(t, c.Shell, times(3, "complete"), strings.ReplaceAll(all, "hunter2-env", "hunter3"), args...)
		requireOutcomes(t, c.Shell, times(3, "complete"), strings.ReplaceAll(all, `- {name: EXTRA, value: "1"}`, ""), args...)
	}

	// Only the API server knows this rule, so it shows that the dry run is used.
	badPort := strings.Replace(web, "port: 80", "port: 80000", 1)
	requireText(t, requireStatus(t, c, 1, badPort, "muster plan -f -"), "standard input:20: Deployment web:", "must be between 1 and 65535")
	nearItsVolume := c.Kubectl("get pod/db-0 -o jsonpath=" + nodePath)
	requireText(t, requireStatus(t, c, 3, "", "muster plan --drain node-0,node-1,node-2 --add-nodes 1 --fail-on downtime --like "+nearItsVolume), "FAILED", "to no available pod")
	c.Expect("deploy,sts,ds,pods", "{.metadata.uid}/{.metadata.generation}", before...)
	c.Expect("nodes", "{.spec.unschedulable}")
}
