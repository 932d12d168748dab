package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/test/harness"
)

// writeUntilFailure creates ConfigMaps of the given size in bytes from four goroutines, each until a write
// fails. It starts meanwhile after the 200th write, and returns the names of those that the API server
// acknowledged.
func writeUntilFailure(t *testing.T, cluster *harness.Cluster, size int, meanwhile func()) (acknowledged []string) {
	var mutex sync.Mutex
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for {
				stored, err := cluster.Client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{
					ObjectMeta: metav1.ObjectMeta{GenerateName: "load-"}, Data: map[string]string{"text": strings.Repeat("x", size)},
				}, metav1.CreateOptions{})
				if err != nil {
					return
				}
				mutex.Lock()
				acknowledged = append(acknowledged, stored.Name)
				if len(acknowledged) == 200 {
					writers.Go(meanwhile)
				}
				mutex.Unlock()
			}
		})
	}
	writers.Wait()
	if len(acknowledged) < 200 {
		t.Fatalf("only %d writes were acknowledged", len(acknowledged))
	}
	return acknowledged
}

func requireStored(t *testing.T, cluster *harness.Cluster, names []string) {
	t.Helper()
	stored := strings.Fields(cluster.Kubectl("get configmaps"))
	lost := slices.DeleteFunc(names, func(name string) bool { return slices.Contains(stored, name) })
	if len(lost) > 0 {
		t.Errorf("these were acknowledged, and are lost: %v", lost)
	}
}

// upInForeground starts "muster up" without --detach, and returns the process once the cluster is ready.
func upInForeground(cluster *harness.Cluster) *harness.RunningProgram {
	up := cluster.Start("muster", "up", "--dir", cluster.Dir)
	up.AwaitOutput("export KUBECONFIG")
	cluster.Connect()
	return up
}

func TestNoWriteIsLostWhenUpAndTheAPIServerAreKilled(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t)
	up := upInForeground(cluster)
	child, err := strconv.Atoi(cluster.Run("", harness.LookPathOrSkip(t, "pgrep"), "-P", fmt.Sprint(up.Process.Pid)))
	if err != nil {
		t.Fatal(err)
	}
	cluster.Apply(deployment("web", "replicas: 100"))
	acknowledged := writeUntilFailure(t, cluster, 100, func() {
		_ = syscall.Kill(child, syscall.SIGKILL)
		_ = up.Process.Kill()
	})
	_ = up.Wait()

	cluster.Up()
	requireStored(t, cluster, acknowledged)
	cluster.Expect("pods", "{..containerStatuses[0].ready}", repeat(100, "true")...)
}

func TestAFullDiskIsReportedAndLosesNothing(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t)
	unshare := harness.LookPathOrSkip(t, "unshare")
	if result := cluster.Try("", unshare, "-rm", "mount", "-t", "tmpfs", "tmpfs", cluster.Home); result.ExitCode != 0 {
		t.Skipf("no small disk can be had: %s", result.Stderr)
	}
	// The small file system is mounted only in the holder's mount namespace, so the test reaches it through
	// /proc.
	folder := t.TempDir()
	holder := cluster.Start(unshare, "-rm", "sh", "-c",
		"mount -t tmpfs -o size=400m tmpfs "+folder+" && echo mounted && exec sleep 1d")
	holder.AwaitOutput("mounted")
	disk := fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, folder)
	cluster.SetDir(filepath.Join(disk, "cluster"))
	t.Cleanup(func() { cluster.Muster("down", "--dir", cluster.Dir) })

	up := upInForeground(cluster)
	filler := filepath.Join(disk, "filler")
	acknowledged := writeUntilFailure(t, cluster, 20_000, func() { _ = os.WriteFile(filler, make([]byte, 400<<20), 0o600) })
	up.AwaitOutput("is full")
	_ = up.Wait()
	requireContains(t, requireExitCode(t, cluster, 1, "", "muster up --detach --dir "+cluster.Dir),
		"is full, with 0 MiB free", "What was stored is safe")

	if err := os.Remove(filler); err != nil {
		t.Fatal(err)
	}
	cluster.Up()
	requireStored(t, cluster, acknowledged)
	cluster.Run(deployment("web", ""), "muster", "apply", "-f", "-")
}

func TestEtcdDoesNotGrowWithRewrites(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare", "--apiserver-arg", "etcd-compaction-interval=500ms")
	configMaps := cluster.Client.CoreV1().ConfigMaps("default")
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "busy"}}
	object, err := configMaps.Create(t.Context(), object, metav1.CreateOptions{})
	const rounds, perRound, size = 6, 20, 500_000
	for range rounds {
		oldRevision := object.ResourceVersion
		for i := 0; i < perRound && err == nil; i++ {
			object.Data = map[string]string{"text": object.ResourceVersion + strings.Repeat("x", size)}
			object, err = configMaps.Update(t.Context(), object, metav1.UpdateOptions{})
		}
		if err != nil {
			t.Fatal(err)
		}
		harness.Eventually(t, func() error {
			if result := etcdctl(cluster, "get", "/none", "--rev", oldRevision); !strings.Contains(result.Stderr, "compacted") {
				return fmt.Errorf("revision %s is still there: %+v", oldRevision, result)
			}
			return nil
		})
	}
	info, err := os.Stat(filepath.Join(cluster.Dir, "etcd", "member", "snap", "db"))
	if written := int64(rounds * perRound * size); err != nil || info.Size() > written*2/3 {
		t.Errorf("after %d MB of writes, the store is %+v, %v", written/1e6, info, err)
	}
}

// The fixture is a cluster folder that an earlier release wrote, with the private keys removed. It holds a
// paused canary of each kind. Every later release must be able to open it, so add new fixtures and never
// replace one.
func TestAClusterFolderInTheFirstFormatOpens(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t)
	cluster.WriteFile(filepath.Join(cluster.Dir, "notes.txt"), "")
	fixture := harness.Root("test", "e2e", "testdata", "folder-format-1.tar.gz")
	cluster.Run("", harness.LookPathOrSkip(t, "tar"), "-xzf", fixture, "-C", cluster.Dir)
	cluster.Up()
	cluster.Kubectl("create service nodeport kept-flag --tcp=80 --node-port=48080")
	for _, ref := range []string{"deploy/web", "sts/db", "ds/agent"} {
		requireContains(t, requireExitCode(t, cluster, harness.ExitPaused, "", "muster rollout status "+ref),
			"revision 2 is paused at step 2")
	}
	cluster.Run(deployment("later", ""), "muster", "apply", "-f", "-")
	cluster.Expect("pods -l stored=yes", imagePath, canaryMix(6, "nginx:1", 3, "nginx:2")...)
	for _, ref := range []string{"deploy/web", "sts/db", "ds/agent"} {
		cluster.Muster("rollout", "promote", ref)
	}
	cluster.Expect("pods -l app!=later", imagePath, repeat(9, "nginx:2")...)
}
