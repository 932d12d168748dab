package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// podsOf is a Deployment whose pods ask for so many CPUs, with more fields in their spec.
func podsOf(name string, replicas int, cpu, fields string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: %[3]q}}}], %[4]s}
`, name, replicas, cpu, fields)
}

func nodesUsedBy(c *harness.Cluster, app string) []string {
	c.Kubectl("rollout status --timeout=60s deploy/" + app)
	return slices.Compact(slices.Sorted(slices.Values(c.Get("pods -l app="+app, "{.spec.nodeName}"))))
}

func TestProfilesAndPreemption(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--config", harness.Root("examples", "scheduler", "bin-packing.yaml"))
	c.Apply(podsOf("packed", 3, "1", "schedulerName: bin-packer"))
	if nodes := nodesUsedBy(c, "packed"); len(nodes) != 1 {
		t.Errorf("the bin-packer used %v", nodes)
	}

	c.Muster("node", "add", "--kubeconfig", c.Kubeconfig(), "--cpu", "2", "--label", "pool=small")
	c.Apply(podsOf("batch", 2, "1", "nodeSelector: {pool: small}"))
	nodesUsedBy(c, "batch")
	c.Kubectl("create priorityclass urgent --value=1000")
	harness.Eventually(t, func() error { // admission learns of the class a moment later
		if outcome := c.Try("", "kubectl", "run", "probe", "--image=app", "--dry-run=server", `--overrides={"spec":{"priorityClassName":"urgent"}}`); outcome.Status != 0 {
			return errors.New(outcome.Stderr)
		}
		return nil
	})
	c.Apply(podsOf("urgent", 1, "1", "nodeSelector: {pool: small}, priorityClassName: urgent"))
	nodesUsedBy(c, "urgent")
	c.Expect("events --field-selector reason=Preempted", "{.involvedObject.kind}", "Pod")
	c.Expect("deploy --field-selector metadata.name=batch", "{.status.availableReplicas}", "1")
}

func TestTheExamplePluginRunsAsASecondScheduler(t *testing.T) {
	t.Parallel()
	c := harness.Up(t)
	c.Kubectl("label node node-1 example.com/spot=true")
	c.Apply("{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpus}, spec: {}}")
	c.Apply(podsOf("thrifty", 4, "100m", "schedulerName: thrifty"))
	c.Expect("pods -l app=thrifty", "{.status.phase}", "Pending", "Pending", "Pending", "Pending")

	plugin := c.Start("example-plugin", "run", "--kubeconfig", c.Kubeconfig(), "--controllers", "scheduler", "--scheduler-name", "thrifty")
	if nodes := nodesUsedBy(c, "thrifty"); !slices.Equal(nodes, []string{"node-1"}) {
		t.Errorf("the pods went to %v, want only the spot node", nodes)
	}
	c.Apply(podsOf("plain", 3, "100m", "schedulerName: default-scheduler"))
	if nodes := nodesUsedBy(c, "plain"); len(nodes) != 3 {
		t.Errorf("the first scheduler's pods went to %v", nodes)
	}
	plugin.AwaitOutput("The cluster has DeviceClasses")
}

func TestAConfigurationWithExtendersIsRefused(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t)
	file := filepath.Join(c.Home, "scheduler.yaml")
	text := "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nextenders:\n- urlPrefix: http://127.0.0.1:1\n"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	outcome := c.Try("", "muster", "up", "--detach", "--dir", c.Dir, "--config", file)
	if outcome.Status == 0 || !strings.Contains(outcome.Stderr, "scheduler.yaml:3") || !strings.Contains(outcome.Stderr, "extenders: not supported") {
		t.Errorf("got %+v", outcome)
	}
}

func TestUpWarnsOfDeviceClasses(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t)
	file := filepath.Join(c.Home, "class.yaml")
	if err := os.WriteFile(file, []byte("{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpus}, spec: {}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	outcome := c.Try("", "muster", "up", "--detach", "--dir", c.Dir, "-f", file)
	if outcome.Status != 0 || !strings.Contains(outcome.Stderr, "The cluster has DeviceClasses") {
		t.Errorf("got %+v", outcome)
	}
}
