package e2e

import (
	"path/filepath"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// writeChart writes a Helm chart with the given templates, and returns the paths of Helm and of the chart. It
// skips the test if Helm is not installed.
func writeChart(cluster *harness.Cluster, name, templates string) (helm, folder string) {
	cluster.T.Helper()
	cluster.WriteFile(name+"/templates/all.yaml", templates)
	helm = harness.LookPathOrSkip(cluster.T, "helm")
	chartFile := cluster.WriteFile(name+"/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}")
	return helm, filepath.Dir(chartFile)
}

func helmWithAHook(_ *testing.T, cluster *harness.Cluster) {
	const hook = `{apiVersion: batch/v1, kind: Job, metadata: {name: "migrate-{{ .Release.Revision }}",
    annotations: {helm.sh/hook: "pre-install,pre-upgrade,pre-rollback"}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: migrate, image: migrate}]}}}}`
	const image = "nginx:{{ .Values.tag }}"
	helm, folder := writeChart(cluster, "hooked", hook+"\n---"+
		annotatedWorkload("Deployment", "hooked", "replicas: 2", "", image)+"---"+
		annotatedWorkload("StatefulSet", "hooked-db", "replicas: 2", "", image))
	for _, step := range []struct {
		args  []string
		image string
	}{
		{[]string{"install", "hooked", folder, "--set=tag=1"}, "nginx:1"},
		{[]string{"upgrade", "hooked", folder, "--set=tag=2"}, "nginx:2"},
		{[]string{"rollback", "hooked", "1"}, "nginx:1"},
	} {
		cluster.Run("", helm, append(step.args, "--wait")...)
		cluster.Expect("pods -l app=hooked", imagePath, repeat(2, step.image)...)
		cluster.Expect("pods -l app=hooked-db", imagePath, repeat(2, step.image)...)
	}
	cluster.Expect("jobs", "{.metadata.name}:{.status.succeeded}", "migrate-1:1", "migrate-2:1")
}

func helmMidCanary(t *testing.T, cluster *harness.Cluster) {
	template := annotatedWorkload("Deployment", "charted", "replicas: 4", `muster.dev/steps: "1, pause"`, "nginx:{{ .Values.tag }}")
	helm, folder := writeChart(cluster, "charted", template)
	cluster.Run("", helm, "install", "charted", folder, "--set", "tag=1", "--wait")
	for range 2 {
		cluster.Run("", helm, "upgrade", "charted", folder, "--set", "tag=2")
		requireContains(t, requireExitCode(t, cluster, harness.ExitPaused, "", "muster rollout status deploy/charted"),
			"revision 2 is paused")
		cluster.Expect("pods -l app=charted", imagePath, canaryMix(3, "nginx:1", 1, "nginx:2")...)
	}
	requireExitCode(t, cluster, 1, "", helm+" upgrade charted "+folder+" --set tag=2 --wait --timeout 3s")
	cluster.Run("", helm, "rollback", "charted", "1", "--wait")
	cluster.Expect("pods -l app=charted", imagePath, repeat(4, "nginx:1")...)
}
