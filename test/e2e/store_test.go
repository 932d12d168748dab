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

// writeUntilFailure stores ConfigMaps from several goroutines, calls meanwhile once some are in, and returns those that were acknowledged.
func writeUntilFailure(t *testing.T, c *harness.Cluster, size int, meanwhile func()) (acknowledged []string) {
	var mutex sync.Mutex
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for {
				stored, err := c.Client.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{
					ObjectMeta: metav1.ObjectMeta{GenerateName: "load-"}, Data: map[string]string{"text": strings.Repeat("x", size)},
				}, metav1.CreateOptions{})
				if err != nil {
					return
				}
				mutex.Lock()
				if acknowledged = append(acknowledged, stored.Name); len(acknowledged) == 200 {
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

func requireStored(t *testing.T, c *harness.Cluster, names []string) {
	t.Helper()
	stored := strings.Fields(c.Kubectl("get configmaps"))
	if lost := slices.DeleteFunc(names, func(name string) bool { return slices.Contains(stored, name) }); len(lost) > 0 {
		t.Errorf("these were acknowledged, and are lost: %v", lost)
	}
}

// startUp runs "up" in the foreground, and returns it once it is ready.
func startUp(c *harness.Cluster) *harness.Running {
	up := c.Start("muster", "up", "--dir", c.Dir)
	up.AwaitOutput("export KUBECONFIG")
	c.Connect()
	return up
}

func TestNothingIsLostWhenUpAndItsChildAreKilled(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t)
	up := startUp(c)
	child, err := strconv.Atoi(c.Run("", harness.Installed(t, "pgrep"), "-P", fmt.Sprint(up.Process.Pid)))
	if err != nil {
		t.Fatal(err)
	}
	c.Apply(deployment("web", "replicas: 100"))
	acknowledged := writeUntilFailure(t, c, 100, func() {
		_, _ = syscall.Kill(child, syscall.SIGKILL), up.Process.Kill()
	})
	_ = up.Wait()

	c.Up()
	requireStored(t, c, acknowledged)
	c.Expect("pods", "{..containerStatuses[0].ready}", times(100, "true")...)
}

func TestAFullDiskIsNamedAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t)
	unshare := harness.Installed(t, "unshare")
	if outcome := c.Try("", unshare, "-rm", "mount", "-t", "tmpfs", "tmpfs", c.Home); outcome.Status != 0 {
		t.Skipf("no small disk can be had: %s", outcome.Stderr)
	}
	// It exists only in that process's own mount namespace.
	folder := t.TempDir()
	holder := c.Start(unshare, "-rm", "sh", "-c", "mount -t tmpfs -o size=400m tmpfs "+folder+" && echo mounted && exec sleep 1d")
	holder.AwaitOutput("mounted")
	disk := fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, folder)
	c.UseFolder(filepath.Join(disk, "cluster"))
	t.Cleanup(func() { c.Muster("down", "--dir", c.Dir) })

	up := startUp(c)
	filler := filepath.Join(disk, "filler")
	acknowledged := writeUntilFailure(t, c, 20_000, func() { _ = os.WriteFile(filler, make([]byte, 400<<20), 0o600) })
	up.AwaitOutput("is full")
	_ = up.Wait()
	requireText(t, requireStatus(t, c, 1, "", "muster up --detach --dir "+c.Dir), "is full, with 0 MiB free", "What was stored is safe")

	if err := os.Remove(filler); err != nil {
		t.Fatal(err)
	}
	c.Up()
	requireStored(t, c, acknowledged)
	c.Run(deployment("web", ""), "muster", "apply", "-f", "-")
}

func TestEtcdDoesNotGrowWithRewrites(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--bare", "--apiserver-arg", "etcd-compaction-interval=500ms")
	maps, object := c.Client.CoreV1().ConfigMaps("default"), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "busy"}}
	object, err := maps.Create(t.Context(), object, metav1.CreateOptions{})
	const rounds, perRound, size = 6, 20, 500_000
	for range rounds {
		first := object.ResourceVersion
		for i := 0; i < perRound && err == nil; i++ {
			object.Data = map[string]string{"text": object.ResourceVersion + strings.Repeat("x", size)}
			object, err = maps.Update(t.Context(), object, metav1.UpdateOptions{})
		}
		if err != nil {
			t.Fatal(err)
		}
		harness.Eventually(t, func() error {
			if outcome := etcdctl(c, "get", "/none", "--rev", first); !strings.Contains(outcome.Stderr, "compacted") {
				return fmt.Errorf("revision %s is still there: %+v", first, outcome)
			}
			return nil
		})
	}
	info, err := os.Stat(filepath.Join(c.Dir, "etcd", "member", "snap", "db"))
	if written := int64(rounds * perRound * size); err != nil || info.Size() > written*2/3 {
		t.Errorf("after %d MB of writes, the store is %+v, %v", written/1e6, info, err)
	}
}

// The fixture is the folder of an earlier release, without its keys, with a canary of each kind at a pause.
// Every later release must open it, so add to the fixtures and never replace one.
func TestAFolderOfTheFirstFormatOpens(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t)
	c.Write(filepath.Join(c.Dir, "notes.txt"), "")
	c.Run("", harness.Installed(t, "tar"), "-xzf", harness.Root("test", "e2e", "testdata", "folder-format-1.tar.gz"), "-C", c.Dir)
	c.Up()
	c.Kubectl("create service nodeport kept-flag --tcp=80 --node-port=48080")
	for _, ref := range []string{"deploy/web", "sts/db", "ds/agent"} {
		requireText(t, requireStatus(t, c, 4, "", "muster rollout status "+ref), "revision 2 is paused at step 2")
	}
	c.Run(deployment("later", ""), "muster", "apply", "-f", "-")
	c.Expect("pods -l stored=yes", imagePath, mix(6, "nginx:1", 3, "nginx:2")...)
	for _, ref := range []string{"deploy/web", "sts/db", "ds/agent"} {
		c.Muster("rollout", "promote", ref)
	}
	c.Expect("pods -l app!=later", imagePath, times(9, "nginx:2")...)
}
