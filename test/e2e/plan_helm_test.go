package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// shrinkingChart has "worker" and "kept" only in its first version, and a hook whose size is a value.
const shrinkingChart = `
{{- range ternary (list "web" "worker" "kept") (list "web") (eq (toString .Values.tag) "1") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ . }}
  {{- if eq . "kept" }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
spec:
  replicas: 2
  selector: {matchLabels: {app: {{ . }}}}
  template:
    metadata: {labels: {app: {{ . }}}}
    spec: {containers: [{name: app, image: "nginx:{{ $.Values.tag }}"}]}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: migrate, image: migrate, resources: {requests: {cpu: "{{ .Values.cpu }}"}}}]
`

func TestAPlanOfAHelmUpgradeSaysWhatHelmThenDoes(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t)
	helm, folder := writeChart(cluster, "shop", shrinkingChart)
	cluster.Run("", helm, "install", "shop", folder, "--set=tag=1,cpu=1", "--wait")
	cluster.Kubectl("annotate deploy/web muster.dev/steps=1,pause")
	path := filepath.Join(cluster.Home, "snapshot.json")
	cluster.Muster("snapshot", "--output-file", path)

	const plan = "muster plan -f - --helm-release shop"
	blocked := cluster.Run("", helm, "template", "shop", folder, "--set=tag=2,cpu=999")
	upgrade := cluster.Run("", helm, "template", "shop", folder, "--set=tag=2,cpu=1")
	for _, source := range []string{"", " --snapshot " + path} {
		requireContains(t, requireExitCode(t, cluster, harness.ExitStuck, blocked, plan+source), "Helm waits for the hook job/migrate")
		output := requireExitCode(t, cluster, 0, upgrade, plan+source)
		requireContains(t, output, "delete deploy/worker,", "waits for a promote at 1 new pod")
		if strings.Contains(output, "deploy/kept") {
			t.Errorf("the plan touches what Helm keeps:\n%s", output)
		}
	}

	requireExitCode(t, cluster, 1, "", helm+" upgrade shop "+folder+" --set=tag=2,cpu=999 --timeout=3s")
	cluster.Expect("deploy", "{.metadata.name}:{.spec.template.spec.containers[0].image}",
		"kept:nginx:1", "web:nginx:1", "worker:nginx:1")
	cluster.Run("", helm, "upgrade", "shop", folder, "--set=tag=2,cpu=1")
	cluster.Expect("deploy", "{.metadata.name}", "kept", "web")
	requireExitCode(t, cluster, harness.ExitPaused, "", "muster rollout status deploy/web")
}
