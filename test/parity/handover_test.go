package parity

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func stop(programs ...*exec.Cmd) {
	for _, program := range programs {
		_ = program.Process.Signal(syscall.SIGTERM)
		_, _ = program.Process.Wait()
	}
}

func startMuster(c *harness.Cluster) *exec.Cmd {
	return c.Start("muster", "run", "--kubeconfig", c.Kubeconfig(), "--controllers", "*")
}

// bareWithNodes has a kubelet, and no controllers or scheduler.
func bareWithNodes(t *testing.T) *harness.Cluster {
	c := harness.Up(t, "--bare")
	c.Start("muster", "run", "--kubeconfig", c.Kubeconfig(), "--controllers", "simnodes")
	return c
}

// awaitMaster waits until whoever runs the cluster now has shown that it works, and has had its turn at every workload.
func awaitMaster(c *harness.Cluster, name string) {
	c.Apply(fmt.Sprint(web(1).as("Deployment", name), web(1).as("StatefulSet", name).String(), web(0).as("DaemonSet", name)))
	c.Kubectl("rollout status deploy/" + name + " sts/" + name + " ds/" + name)
	c.Kubectl("delete --cascade=foreground deploy/" + name + " sts/" + name + " ds/" + name)
}

func TestAHandoverReplacesNothing(t *testing.T) {
	t.Parallel()
	corpus := harness.Corpus(t, "")
	for _, source := range []string{"online-boutique", "podinfo", "kube-prometheus", "metallb", "ingress-nginx", "gke-mysql", "kubernetes-examples"} {
		t.Run(source, func(t *testing.T) {
			c := bareWithNodes(t)
			manager, scheduler := c.StartStock()
			c.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: disk, volumeBindingMode: WaitForFirstConsumer,
				metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`)
			c.Muster("node", "add", "--count=3")
			c.Muster("apply", "-R", "-f", corpus+"/"+source, "--timeout=100s")
			awaitMaster(c, "first")
			everything := func() []string {
				return c.Get("pods,rs,controllerrevisions -A -l !job-name", "{.metadata.uid}/{.metadata.deletionTimestamp}/{.metadata.generation}")
			}
			before := everything()
			if writes := c.Muster("run", "--kubeconfig", c.Kubeconfig(), "--controllers", "*", "--dry-run"); writes != "" {
				t.Errorf("a takeover would write:\n%s", writes)
			}

			stop(manager, scheduler)
			muster := startMuster(c)
			awaitMaster(c, "second")
			taken := everything()
			stop(muster)
			c.StartStock()
			awaitMaster(c, "third")
			if returned := everything(); !slices.Equal(before, taken) || !slices.Equal(before, returned) {
				t.Errorf("pods and revisions under stock, Muster, and stock again:\n%v\n%v\n%v", before, taken, returned)
			}
		})
	}
}

func TestMusterGivesWayToStock(t *testing.T) {
	t.Parallel()
	c := bareWithNodes(t)
	startMuster(c)
	c.Muster("node", "add", "--count=3")
	stepped := func(a app) string {
		return strings.Replace(a.String(), "{name: web}", `{name: web, annotations: {muster.dev/steps: "1, pause"}}`, 1)
	}
	c.Apply(stepped(web(4)))
	c.Kubectl("rollout status deploy/web")
	c.Apply(stepped(web(4).next()))
	if outcome := c.Try("", "muster", "rollout", "status", "deploy/web"); outcome.Status != 4 {
		t.Fatalf("%+v", outcome)
	}

	c.Start("stock", "kube-controller-manager", "--controllers=deployment", "--kubeconfig="+c.Kubeconfig(), "--secure-port=0", "--leader-elect=false")
	c.Expect("lease -n kube-system --field-selector metadata.name=muster-controllers", `{.metadata.annotations.status\.muster\.dev/controllers}`,
		"replicaset,replicationcontroller,statefulset,daemonset,nodelifecycle,scheduler")
	c.Expect("events --field-selector reason=StockControllerRunning", "{.involvedObject.name}", "web")
	c.Kubectl("rollout status deploy/web")
}
