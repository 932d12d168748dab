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

// planOutcomes runs "muster plan", and returns its verdict and the outcome of each workload.
func planOutcomes(t *testing.T, shell *harness.Shell, stdin string, args ...string) (verdict string, outcomes []string) {
	t.Helper()
	result := shell.Try(stdin, "muster", append([]string{"plan", "-o", "json"}, args...)...)
	var report struct {
		Verdict   string
		Workloads []struct{ Outcome string }
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("%v: %+v", err, result)
	}
	for _, w := range report.Workloads {
		outcomes = append(outcomes, w.Outcome)
	}
	return report.Verdict, outcomes
}

// requirePlanOutcomes fails the test unless the plan's verdict is "ok" and its workloads have the wanted
// outcomes.
func requirePlanOutcomes(t *testing.T, shell *harness.Shell, want []string, stdin string, args ...string) {
	t.Helper()
	if verdict, got := planOutcomes(t, shell, stdin, args...); verdict != "ok" || !slices.Equal(got, want) {
		asText := shell.Try(stdin, "muster", append([]string{"plan"}, args...)...).Stdout
		t.Errorf("plan %v: %s with %v, want %v\n%s", args, verdict, got, want, asText)
	}
}

// workloadWithSecrets is a format that takes a kind and a name. It has the secret "hunter2" in every field
// that a snapshot must redact. It also omits defaulted fields inside atomic lists, which an apply replaces
// whole, so a plan must fill in those defaults to see that nothing has changed.
const workloadWithSecrets = `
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
      - {name: token, projected: {sources: [{serviceAccountToken: {path: t}}, ` +
	`{downwardAPI: {items: [{path: l, fieldRef: {fieldPath: metadata.labels}}]}}]}}
      - {name: scratch}
      containers:
      - name: app
        image: nginx:1
        command: [run, hunter2-command]
        args: [--password=hunter2-argument]
        readinessProbe: {exec: {command: [check, hunter2-probe]}}
        livenessProbe: {httpGet: {path: "/?key=hunter2-query", port: 80, ` +
	`httpHeaders: [{name: Authorization, value: hunter2-header}]}}
        resources: {requests: {cpu: 0.1}}
        env:
        - {name: PASSWORD, value: hunter2-env}
        - {name: EXTRA, value: "1"}
        - {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
---`

func TestPlansAndSnapshotsOfALiveCluster(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t)
	cluster.Kubectl(createReadOnlyRole)
	asReader := strings.Fields(restrictedKubeconfigFlag(t, cluster, "create clusterrolebinding read --clusterrole=read"))
	cluster.Kubectl("create secret generic secret --from-literal=key=hunter2-secret")
	cluster.Kubectl("create configmap config --from-literal=key=hunter2-config")
	// The workloads are created by client-side apply, by server-side apply and as Helm would. Each method
	// records the applied fields differently.
	web := fmt.Sprintf(workloadWithSecrets, "Deployment", "web")
	db := fmt.Sprintf(workloadWithSecrets, "StatefulSet", "db")
	agent := fmt.Sprintf(workloadWithSecrets, "DaemonSet", "agent")
	db = strings.Replace(db, "  selector:", "  "+claimTemplates+"\n  selector:", 1)
	cluster.Apply(web)
	cluster.Run(db, "muster", "apply", "-f", "-")
	cluster.Run(strings.Replace(agent, "nginx:1", "nginx:latest", 1), "kubectl", "create", "--field-manager=helm", "-f", "-")
	cluster.Kubectl("set image --field-manager=helm ds/agent app=nginx:1")
	cluster.Kubectl("rollout restart deploy,sts,ds")
	cluster.Kubectl("scale deploy/web --replicas=2")
	cluster.Kubectl("rollout status deploy,sts,ds")
	all := web + db + agent
	before := cluster.Get("deploy,sts,ds,pods", "{.metadata.uid}/{.metadata.generation}")

	path := filepath.Join(cluster.Home, "snapshot.json")
	cluster.Muster(append([]string{"snapshot", "--output-file", path}, asReader...)...)
	data, err := os.ReadFile(path)
	info, _ := os.Stat(path)
	leaks := strings.Contains(string(data), "hunter2") || strings.Contains(string(data), "last-applied")
	if err != nil || info.Mode().Perm() != 0o600 || leaks {
		t.Errorf("the snapshot gives something away (%v):\n%s", err, data)
	}
	requireContains(t, cluster.Kubectl("get -f "+path+" -o name"), "deployment.apps/web", "node/node-0")

	sources := [][]string{nil, asReader, {"--snapshot", path}}
	for _, format := range []string{"yaml", "json"} {
		file := filepath.Join(cluster.Home, "kubectl."+format)
		listed := cluster.Kubectl("get nodes,pods,deploy,rs,sts,ds,controllerrevisions,pv,pvc -A --show-managed-fields -o " + format)
		if err := os.WriteFile(file, []byte(listed), 0o600); err != nil {
			t.Fatal(err)
		}
		sources = append(sources, []string{"--snapshot", file})
		requireContains(t, cluster.Muster("plan", "--snapshot", file), "Warning: the snapshot has no", "poddisruptionbudgets")
		requireContains(t, requireExitCode(t, cluster, 1, listed[:len(listed)*2/3], "muster plan --snapshot -"), "standard input")
	}
	for _, source := range sources {
		args := append([]string{"-f", "-"}, source...)
		requirePlanOutcomes(t, cluster.Shell, repeat(3, "unchanged"), all, args...)
		requirePlanOutcomes(t, cluster.Shell, repeat(3, "complete"), strings.ReplaceAll(all, "hunter2-env", "hunter3"), args...)
		withoutVariable := strings.ReplaceAll(all, `- {name: EXTRA, value: "1"}`, "")
		requirePlanOutcomes(t, cluster.Shell, repeat(3, "complete"), withoutVariable, args...)
	}

	// Only the API server validates the port, so this error shows that the plan uses a server-side dry run.
	badPort := strings.Replace(web, "port: 80", "port: 80000", 1)
	requireContains(t, requireExitCode(t, cluster, 1, badPort, "muster plan -f -"),
		"standard input:20: Deployment web:", "must be between 1 and 65535")
	dbNode := cluster.Kubectl("get pod/db-0 -o jsonpath=" + nodePath)
	drainAll := "muster plan --drain node-0,node-1,node-2 --add-nodes 1 --fail-on downtime --like " + dbNode
	requireContains(t, requireExitCode(t, cluster, harness.ExitStuck, "", drainAll), "FAILED", "to no available pod")
	// None of the plans changed the cluster.
	cluster.Expect("deploy,sts,ds,pods", "{.metadata.uid}/{.metadata.generation}", before...)
	cluster.Expect("nodes", "{.spec.unschedulable}")
}
