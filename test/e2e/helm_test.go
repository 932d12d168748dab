package e2e

import (
	"path/filepath"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func chart(c *harness.Cluster, name, templates string) (helm, folder string) {
	c.T.Helper()
	c.Write(name+"/templates/all.yaml", templates)
	return harness.Installed(c.T, "helm"), filepath.Dir(c.Write(name+"/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"))
}

func helmWithAHook(_ *testing.T, c *harness.Cluster) {
	const hook = `{apiVersion: batch/v1, kind: Job, metadata: {name: "migrate-{{ .Release.Revision }}", annotations: {helm.sh/hook: "pre-install,pre-upgrade,pre-rollback"}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: migrate, image: migrate}]}}}}`
	const image = "nginx:{{ .Values.tag }}"
	helm, folder := chart(c, "hooked", hook+"\n---"+stepped("Deployment", "hooked", "replicas: 2", "", image)+"---"+
		stepped("StatefulSet", "hooked-db", "replicas: 2", "", image))
	for _, step := range []struct {
		args  []string
		image string
	}{
		{[]string{"install", "hooked", folder, "--set=tag=1"}, "nginx:1"},
		{[]string{"upgrade", "hooked", folder, "--set=tag=2"}, "nginx:2"},
		{[]string{"rollback", "hooked", "1"}, "nginx:1"},
	} {
		c.Run("", helm, append(step.args, "--wait")...)
		c.Expect("pods -l app=hooked", imagePath, times(2, step.image)...)
		c.Expect("pods -l app=hooked-db", imagePath, times(2, step.image)...)
	}
	c.Expect("jobs", "{.metadata.name}:{.status.succeeded}", "migrate-1:1", "migrate-2:1")
}

func helmMidCanary(t *testing.T, c *harness.Cluster) {
	helm, folder := chart(c, "charted", stepped("Deployment", "charted", "replicas: 4", `muster.dev/steps: "1, pause"`, "nginx:{{ .Values.tag }}"))
	c.Run("", helm, "install", "charted", folder, "--set", "tag=1", "--wait")
	for range 2 {
		c.Run("", helm, "upgrade", "charted", folder, "--set", "tag=2")
		requireText(t, requireStatus(t, c, 4, "", "muster rollout status deploy/charted"), "revision 2 is paused")
		c.Expect("pods -l app=charted", imagePath, mix(3, "nginx:1", 1, "nginx:2")...)
	}
	requireStatus(t, c, 1, "", helm+" upgrade charted "+folder+" --set tag=2 --wait --timeout 3s")
	c.Run("", helm, "rollback", "charted", "1", "--wait")
	c.Expect("pods -l app=charted", imagePath, times(4, "nginx:1")...)
}
