package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/test/harness"
)

// writeForRevision writes an object that Muster does not watch, and returns the revision of etcd that it got.
func writeForRevision(t *testing.T, cluster *harness.Cluster) int {
	t.Helper()
	filler := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "filler-"}}
	written, err := cluster.Client.CoreV1().ConfigMaps("default").Create(t.Context(), filler, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	revision, err := strconv.Atoi(written.ResourceVersion)
	if err != nil {
		t.Fatal(err)
	}
	return revision
}

func TestRunReadsTheClusterAgainAfterEtcdIsRestored(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	// The Lease outlasts each outage, because losing it would also make Muster read the cluster again. The other
	// process holds no Lease at all.
	programs := []*harness.RunningProgram{
		cluster.StartMuster("*,-scheduler", "--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=50m"),
		cluster.Start("muster", "run", "--kubeconfig", cluster.Kubeconfig(), "--controllers=scheduler,simnodes",
			"--leader-elect=false"),
	}
	signal := func(signal syscall.Signal) {
		for _, program := range programs {
			_ = program.Process.Signal(signal)
		}
	}
	t.Cleanup(func() { signal(syscall.SIGCONT) })
	scale := func(replicas int) {
		t.Helper()
		cluster.Kubectl(fmt.Sprint("scale deploy/web --replicas=", replicas))
		cluster.Expect("pods", "{.status.phase}", repeat(replicas, "Running")...)
		cluster.Expect("deploy", "{.status.availableReplicas}", strconv.Itoa(replicas))
	}
	data := filepath.Join(cluster.Dir, "etcd")
	backup := filepath.Join(t.TempDir(), "etcd")
	restartWithCopy := func(from, to string) {
		t.Helper()
		cluster.Muster("down", "--dir", cluster.Dir)
		if err := errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from))); err != nil {
			t.Fatal(err)
		}
		cluster.Up("--bare")
	}
	cluster.Muster("node", "add", "--count=3")
	cluster.Run(deployment("web", "replicas: 3"), "muster", "apply", "-f", "-")
	restartWithCopy(data, backup)

	scale(20)
	restartWithCopy(backup, data)
	scale(5)

	// This time, etcd's revision overtakes the lost ones before Muster hears from the API server.
	scale(20)
	lost := writeForRevision(t, cluster)
	signal(syscall.SIGSTOP)
	restartWithCopy(backup, data)
	for revision := 0; revision < lost+50; {
		revision = writeForRevision(t, cluster)
	}
	signal(syscall.SIGCONT)
	scale(6)
}
