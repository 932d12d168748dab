package parity

import (
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// stop sends SIGTERM to the programs and waits for them to exit.
func stop(programs ...*harness.RunningProgram) {
	for _, program := range programs {
		_ = program.Process.Signal(syscall.SIGTERM)
	}
	for _, program := range programs {
		_, _ = program.Process.Wait()
	}
}

// startControllers starts the workload controllers and the scheduler of either stock or Muster.
type startControllers func(*harness.Cluster) []*harness.RunningProgram

func startStock(cluster *harness.Cluster) []*harness.RunningProgram {
	manager, scheduler := cluster.StartStock()
	return []*harness.RunningProgram{manager, scheduler}
}

func startMuster(cluster *harness.Cluster) []*harness.RunningProgram {
	return []*harness.RunningProgram{cluster.StartMuster("*")}
}

// onEveryRelease runs a test against the current Kubernetes release, and against each older one that is
// installed. The test calls up to get a cluster with simulated kubelets, but with no workload controllers or
// scheduler.
func onEveryRelease(t *testing.T, test func(t *testing.T, up func(*testing.T) *harness.Cluster)) {
	t.Parallel()
	withKubelets := func(cluster *harness.Cluster) *harness.Cluster {
		cluster.StartKubelets()
		cluster.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: disk, volumeBindingMode: WaitForFirstConsumer,
			metadata: {name: zonal, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`)
		return cluster
	}
	t.Run("current", func(t *testing.T) {
		t.Parallel()
		test(t, func(t *testing.T) *harness.Cluster { return withKubelets(harness.Up(t, "--bare")) })
	})
	t.Run("older", func(t *testing.T) {
		t.Parallel()
		for _, release := range harness.OlderReleases(t) {
			version := harness.NewShell(t).Run("", filepath.Join(release, "kube-apiserver"), "--version")
			t.Run(version, func(t *testing.T) {
				test(t, func(t *testing.T) *harness.Cluster { return withKubelets(harness.UpRelease(t, release)) })
			})
		}
	})
}

// awaitControllers rolls out and deletes a new workload of each kind. That shows that the current controllers
// work, and that they have had time to reconcile the workloads that existed before.
func awaitControllers(cluster *harness.Cluster, name string) {
	cluster.Apply(web(1).as("Deployment", name).String() +
		web(1).as("StatefulSet", name).String() +
		web(0).as("DaemonSet", name).String())
	cluster.Kubectl("rollout status deploy/" + name + " sts/" + name + " ds/" + name)
	cluster.Kubectl("delete --cascade=foreground deploy/" + name + " sts/" + name + " ds/" + name)
}

// requireNothingToWrite fails the test if a dry run of Muster would change anything in the cluster.
func requireNothingToWrite(cluster *harness.Cluster, when string) {
	cluster.T.Helper()
	if writes := cluster.Muster("run", "--kubeconfig", cluster.Kubeconfig(), "--controllers", "*", "--dry-run"); writes != "" {
		cluster.T.Errorf("%s, Muster would write:\n%s", when, writes)
	}
}

func TestAHandoverReplacesNothing(t *testing.T) {
	corpus := harness.CorpusPath(t, "")
	onEveryRelease(t, func(t *testing.T, up func(*testing.T) *harness.Cluster) {
		cluster := up(t)
		running := startStock(cluster)
		cluster.Muster("node", "add", "--count=3")
		// These examples get their own namespace, because another source also has a workload named "frontend".
		cluster.Kubectl("create namespace examples")
		cluster.Muster("apply", "-n", "examples", "-R", "-f", corpus+"/kubernetes-examples", "--timeout=100s")
		// ingress-nginx comes last. Nothing serves its admission webhook here, so the other sources' Ingresses
		// would be rejected after it.
		for _, source := range []string{"online-boutique", "podinfo", "kube-prometheus", "gke-mysql", "metallb", "ingress-nginx"} {
			cluster.Muster("apply", "-R", "-f", corpus+"/"+source, "--timeout=100s")
		}
		awaitControllers(cluster, "first")
		everything := func() []string {
			return cluster.Get("pods,rs,controllerrevisions -A -l !job-name",
				"{.metadata.uid}/{.metadata.deletionTimestamp}/{.metadata.generation}")
		}
		underStock := everything()
		requireNothingToWrite(cluster, "on taking over")

		stop(running...)
		running = startMuster(cluster)
		awaitControllers(cluster, "second")
		requireNothingToWrite(cluster, "at rest")
		underMuster := everything()
		stop(running...)
		startStock(cluster)
		awaitControllers(cluster, "third")
		underStockAgain := everything()
		if !slices.Equal(underStock, underMuster) || !slices.Equal(underStock, underStockAgain) {
			t.Errorf("pods and revisions under stock, Muster, and stock again:\n%v\n%v\n%v", underStock, underMuster, underStockAgain)
		}
		t.Logf("%d pods and revisions stayed", len(underStock))
	})
}
