package parity

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func stop(programs ...*harness.Running) {
	for _, program := range programs {
		_ = program.Process.Signal(syscall.SIGTERM)
	}
	for _, program := range programs {
		_, _ = program.Process.Wait()
	}
}

// master is whoever runs a cluster's controllers and scheduler.
type master func(*harness.Cluster) []*harness.Running

func stockMaster(c *harness.Cluster) []*harness.Running {
	manager, scheduler := c.StartStock()
	return []*harness.Running{manager, scheduler}
}

func musterMaster(c *harness.Cluster) []*harness.Running {
	return []*harness.Running{c.StartMuster("*")}
}

// onEveryRelease runs a test with the API server and stock programs of this release, and of the older ones
// that are installed. The function that it is given makes a cluster with a kubelet and housekeeping alone.
func onEveryRelease(t *testing.T, test func(t *testing.T, up func(*testing.T) *harness.Cluster)) {
	t.Parallel()
	withKubelets := func(c *harness.Cluster) *harness.Cluster {
		c.StartKubelets()
		c.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: disk, volumeBindingMode: WaitForFirstConsumer,
			metadata: {name: zonal, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`)
		return c
	}
	t.Run("current", func(t *testing.T) {
		t.Parallel()
		test(t, func(t *testing.T) *harness.Cluster { return withKubelets(harness.Up(t, "--bare")) })
	})
	t.Run("older", func(t *testing.T) {
		t.Parallel()
		for _, release := range harness.Releases(t) {
			t.Run(harness.NewShell(t).Run("", filepath.Join(release, "kube-apiserver"), "--version"), func(t *testing.T) {
				test(t, func(t *testing.T) *harness.Cluster { return withKubelets(harness.UpRelease(t, release)) })
			})
		}
	})
}

// awaitMaster waits until whoever runs the cluster now has shown that it works, and has had its turn at every workload.
func awaitMaster(c *harness.Cluster, name string) {
	c.Apply(fmt.Sprint(web(1).as("Deployment", name), web(1).as("StatefulSet", name).String(), web(0).as("DaemonSet", name)))
	c.Kubectl("rollout status deploy/" + name + " sts/" + name + " ds/" + name)
	c.Kubectl("delete --cascade=foreground deploy/" + name + " sts/" + name + " ds/" + name)
}

func requireNothingToWrite(c *harness.Cluster, when string) {
	c.T.Helper()
	if writes := c.Muster("run", "--kubeconfig", c.Kubeconfig(), "--controllers", "*", "--dry-run"); writes != "" {
		c.T.Errorf("%s, Muster would write:\n%s", when, writes)
	}
}

func TestAHandoverReplacesNothing(t *testing.T) {
	corpus := harness.Corpus(t, "")
	onEveryRelease(t, func(t *testing.T, up func(*testing.T) *harness.Cluster) {
		c := up(t)
		running := stockMaster(c)
		c.Muster("node", "add", "--count=3")
		c.Kubectl("create namespace examples") // two sources have a frontend
		c.Muster("apply", "-n", "examples", "-R", "-f", corpus+"/kubernetes-examples", "--timeout=100s")
		// The last has a webhook that nothing answers, and that would refuse the others' Ingresses.
		for _, source := range []string{"online-boutique", "podinfo", "kube-prometheus", "gke-mysql", "metallb", "ingress-nginx"} {
			c.Muster("apply", "-R", "-f", corpus+"/"+source, "--timeout=100s")
		}
		awaitMaster(c, "first")
		everything := func() []string {
			return c.Get("pods,rs,controllerrevisions -A -l !job-name", "{.metadata.uid}/{.metadata.deletionTimestamp}/{.metadata.generation}")
		}
		before := everything()
		requireNothingToWrite(c, "on taking over")

		stop(running...)
		running = musterMaster(c)
		awaitMaster(c, "second")
		requireNothingToWrite(c, "at rest")
		taken := everything()
		stop(running...)
		stockMaster(c)
		awaitMaster(c, "third")
		if returned := everything(); !slices.Equal(before, taken) || !slices.Equal(before, returned) {
			t.Errorf("pods and revisions under stock, Muster, and stock again:\n%v\n%v\n%v", before, taken, returned)
		}
		t.Logf("%d pods and revisions stayed", len(before))
	})
}

func TestMusterGivesWayToStock(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--bare")
	c.StartKubelets()
	musterMaster(c)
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

	c.StartStockProgram("kube-controller-manager", "--controllers=deployment")
	c.Expect("lease -n kube-system --field-selector metadata.name=muster-controllers", `{.metadata.annotations.status\.muster\.dev/controllers}`,
		"replicaset,replicationcontroller,statefulset,daemonset,nodelifecycle,scheduler")
	c.Expect("events --field-selector reason=StockControllerRunning", "{.involvedObject.name}", "web")
	c.Kubectl("rollout status deploy/web")
}

func TestStockIsTheSchedulersStandby(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--bare")
	c.StartKubelets()
	muster := musterMaster(c)
	c.Muster("node", "add")
	c.StartStockProgram("kube-scheduler", "--leader-elect=true")
	schedule := func(pod, wantedSource string) {
		c.Kubectl("run " + pod + " --image=app")
		c.Expect("events --field-selector reason=Scheduled,involvedObject.name="+pod, "{.reason}{.action}", wantedSource)
	}
	schedule("first", "Scheduled")
	stop(muster...)
	schedule("second", "ScheduledBinding") // only stock's events have an action
}
