package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func TestDownThenUpKeepsEverything(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t)
	if err := os.Mkdir(cluster.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	userFile := filepath.Join(cluster.Dir, "notes.txt")
	if err := os.WriteFile(userFile, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	printed := cluster.Up("--nodes=4", "--zones=2", "-f", harness.Root("examples", "web.yaml"),
		"--apiserver-arg", "service-node-port-range=48000-48100")
	if want := "export KUBECONFIG=" + cluster.Kubeconfig(); printed != want {
		t.Errorf("up printed %q, want %q", printed, want)
	}
	cluster.Expect("nodes", `{.metadata.labels.topology\.kubernetes\.io/zone}`, "zone-a", "zone-a", "zone-b", "zone-b")
	cluster.Kubectl("rollout status deploy/web")
	const everything = "nodes,deploy,rs,pods,svc"
	const identity = uidPath + "{.status.podIP}{.status.startTime}"
	before := cluster.Get(everything, identity)

	busy := cluster.Try("", "muster", "up", "--dir", cluster.Dir)
	requireContains(t, busy.Stderr, "a cluster is already running in "+cluster.Dir)

	cluster.Muster("down", "--dir", cluster.Dir)
	unreachable := cluster.Try(deployment("web", ""), "muster", "apply", "-f", "-")
	requireContains(t, unreachable.Stderr, `cannot reach context "muster"`)

	cluster.Up()
	// Completing another rollout shows that the controllers are running, and have had time to change the old
	// objects.
	cluster.Run(deployment("later", ""), "muster", "apply", "-f", "-")
	// This port is only valid if the --apiserver-arg of the first start was remembered.
	cluster.Kubectl("create service nodeport kept-flag --tcp=80 --node-port=48080")
	cluster.Kubectl("delete deploy/later service/kept-flag")
	cluster.Expect(everything, identity, before...)

	cluster.Muster("down", "--dir", cluster.Dir, "--purge")
	if left, _ := filepath.Glob(filepath.Join(cluster.Dir, "*")); !slices.Equal(left, []string{userFile}) {
		t.Errorf("a purge left %v, want only %s", left, userFile)
	}
	if _, err := os.Stat(filepath.Join(cluster.Home, ".kube", "config")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("~/.kube/config was touched: %v", err)
	}
}

func TestTheAPIServerExitsWithUp(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			cluster := harness.NewCluster(t)
			up := cluster.Start("muster", "up", "--dir", cluster.Dir)
			harness.Eventually(t, func() error {
				if result := cluster.Try("", "kubectl", "wait", "node/node-2", "--for=condition=Ready"); result.ExitCode != 0 {
					return errors.New(result.Stderr)
				}
				return nil
			})
			if err := up.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			if err := up.Wait(); err != nil && signal == syscall.SIGINT {
				t.Errorf("after Ctrl-C: %v", err)
			}
			// muster-apiserver holds this lock for as long as it runs.
			apiServerExited := func() error {
				lock, err := os.Open(filepath.Join(cluster.Dir, "apiserver.lock"))
				if err != nil {
					return err
				}
				defer lock.Close()
				return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
			}
			if err := apiServerExited(); err != nil && signal == syscall.SIGINT {
				t.Errorf("muster-apiserver was still running when up returned: %v", err)
			}
			harness.Eventually(t, apiServerExited)
		})
	}
}

func TestBareCluster(t *testing.T) {
	onOneCluster(t, []string{"--bare"},
		subtest{"only the user who started the cluster has access", onlyOwnerHasAccess},
		subtest{"etcdctl can list the stored keys", etcdctlListsKeys},
		subtest{"no workload controller or scheduler runs until muster run starts", noControllersUntilRun},
		subtest{"concurrent calls of node add all succeed", concurrentNodeAdds},
		subtest{"a patched extended resource becomes allocatable", patchedExtendedResource},
		subtest{"simulated nodes are refused beside a real one", simulatedNodesBesideRealNode},
	)
}

func etcdEndpoint(t testing.TB, cluster *harness.Cluster) string {
	endpoint, err := os.ReadFile(filepath.Join(cluster.Dir, "etcd-endpoint"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(endpoint))
}

func onlyOwnerHasAccess(t *testing.T, cluster *harness.Cluster) {
	err := filepath.WalkDir(cluster.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	get := func(url, keyPair string) (int, error) {
		config := &tls.Config{InsecureSkipVerify: true}
		if keyPair != "" {
			base := filepath.Join(cluster.Dir, "pki", keyPair)
			certificate, err := tls.LoadX509KeyPair(base+".crt", base+".key")
			if err != nil {
				t.Fatal(err)
			}
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
		}
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, DisableKeepAlives: true}
		response, err := transport.RoundTrip(request)
		if err != nil {
			return 0, err
		}
		return response.StatusCode, response.Body.Close()
	}
	if status, err := get(cluster.Config.Host+"/version", ""); status != http.StatusUnauthorized {
		t.Errorf("the API server answered a stranger with %d, %v", status, err)
	}
	for keyPair, admitted := range map[string]bool{"": false, "admin": false, "etcd-client": true} {
		if _, err := get(etcdEndpoint(t, cluster), keyPair); (err == nil) != admitted {
			t.Errorf("etcd, with the key pair %q: got %v", keyPair, err)
		}
	}
	for _, url := range []string{cluster.Config.Host, etcdEndpoint(t, cluster)} {
		if host, _, _ := net.SplitHostPort(strings.TrimPrefix(url, "https://")); !net.ParseIP(host).IsLoopback() {
			t.Errorf("%s is not on loopback", url)
		}
	}
	for _, stranger := range []string{"--as=nobody", "--as=system:node:other --as-group=system:nodes"} {
		requireContains(t, cluster.Try("", "kubectl", strings.Fields("get secrets "+stranger)...).Stderr, "Forbidden")
	}
	requireContains(t, cluster.Kubectl("get --raw /version"), `"gitVersion": "v1.37.`)
}

// etcdctl runs etcdctl against the cluster's embedded etcd. It skips the test if etcdctl is not installed.
func etcdctl(cluster *harness.Cluster, args ...string) harness.Result {
	pki := filepath.Join(cluster.Dir, "pki")
	program := harness.LookPathOrSkip(cluster.T, "etcdctl")
	args = append(args, "--endpoints", etcdEndpoint(cluster.T, cluster),
		"--cacert", pki+"/etcd-ca.crt", "--cert", pki+"/etcd-client.crt", "--key", pki+"/etcd-client.key")
	return cluster.Try("", program, args...)
}

func etcdctlListsKeys(t *testing.T, cluster *harness.Cluster) {
	requireContains(t, etcdctl(cluster, "get", "/registry/namespaces", "--prefix", "--keys-only").Stdout,
		"/registry/namespaces/default")
}

func noControllersUntilRun(t *testing.T, cluster *harness.Cluster) {
	cluster.Apply(deployment("web", "") + "---" + workload("ReplicaSet", "set", "", "") + "---" +
		workload("StatefulSet", "db", "", "") + "---" + workload("DaemonSet", "agent", "", ""))
	cluster.Apply("{apiVersion: v1, kind: Node, metadata: {name: node-9, labels: {sim.muster.dev/node: 'true'}}}")
	// A bare cluster does run the Job controller. By the time it has created this pod, any workload controller
	// that was running would have acted too.
	cluster.Kubectl("create job marker --image=busybox")
	cluster.Expect("pods", "{.metadata.labels.job-name}/{.status.phase}{.status.conditions}", "marker/Pending")
	cluster.Expect("deploy,rs,sts,ds", "{.kind}{.status.observedGeneration}", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")
	cluster.Expect("nodes", "{.spec.taints[*].key}", "node.kubernetes.io/not-ready")

	implicit := cluster.Try("", "muster", "run", "--controllers", "*")
	requireContains(t, implicit.Stderr, "name the cluster with --kubeconfig or --context")

	cluster.Start("muster", "run", "--context", "muster", "--controllers", "*,simnodes")
	cluster.Kubectl("rollout status deploy/web")
	added := cluster.Muster("node", "add", "--count=2", "--cpu=4", "--memory=8Gi", "--zone=edge",
		"--label=pool=small", "--taint=small:NoSchedule")
	requireContains(t, added, "node/node-1 added in edge")
	cluster.Expect("nodes -l pool=small", "{.status.allocatable.cpu}/{.status.allocatable.memory}/{.spec.taints[*].key}",
		repeat(2, "4/8Gi/small")...)
}

func concurrentNodeAdds(t *testing.T, cluster *harness.Cluster) {
	cluster.StartMuster("nodelifecycle")
	cluster.StartKubelets()
	const callers, count = 6, 5
	results := make([]harness.Result, callers)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() {
			results[i] = cluster.Try("", "muster", "node", "add", fmt.Sprint("--count=", count), fmt.Sprint("--label=caller=", i))
		})
	}
	group.Wait()
	for i, result := range results {
		names := cluster.Get(fmt.Sprint("nodes -l caller=", i), namePath)
		if result.ExitCode != 0 || len(names) != count || strings.Count(result.Stdout, "\n") != count {
			t.Errorf("caller %d has the nodes %v, and got %+v", i, names, result)
		}
		for _, name := range names {
			requireContains(t, result.Stdout, "node/"+name+" added")
		}
	}
}

func patchedExtendedResource(_ *testing.T, cluster *harness.Cluster) {
	cluster.StartKubelets()
	const (
		patch       = `patch node node-9 --subresource=status -p {"status":{"capacity":{"example.com/gpu":%s}}}`
		allocatable = `{.status.allocatable.example\.com/gpu}`
	)
	cluster.Kubectl(fmt.Sprintf(patch, "8"))
	cluster.Expect("nodes", allocatable, "8")
	cluster.Kubectl(fmt.Sprintf(patch, "null"))
	cluster.Expect("nodes", allocatable)
}

func simulatedNodesBesideRealNode(t *testing.T, cluster *harness.Cluster) {
	cluster.StartMuster("nodelifecycle")
	cluster.StartKubelets()
	cluster.Apply("{apiVersion: v1, kind: Node, metadata: {name: metal}}")
	refused := cluster.Try("", "muster", "node", "add")
	if refused.ExitCode != 1 {
		t.Errorf("got %+v, want exit status 1", refused)
	}
	requireContains(t, refused.Stderr, "this cluster has a real node (metal)")
	cluster.Muster("node", "add", "--force", "--label=forced=yes")
	cluster.Expect("nodes -l forced=yes", "{.spec.taints[*].key}", "sim.muster.dev/node")
}

func TestUpExplainsWhyItCannotStart(t *testing.T) {
	t.Parallel()
	cluster := harness.NewCluster(t)
	program, err := os.ReadFile(harness.ProgramPath(t, "muster"))
	if err != nil {
		t.Fatal(err)
	}
	withoutAPIServer := filepath.Join(cluster.Home, "muster")
	// If a parallel test forked while this file was open for writing, its child would inherit the descriptor,
	// and running the file would fail with ETXTBSY. Holding ForkLock keeps other goroutines from forking.
	syscall.ForkLock.RLock()
	err = os.WriteFile(withoutAPIServer, program, 0o700)
	syscall.ForkLock.RUnlock()
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ program, stdin, args, want string }{
		{withoutAPIServer, "", "", "muster-apiserver is neither beside"},
		{"muster", "", "--etcd-servers 127.0.0.1:2379", "is not a URL"},
		{"muster", "", "--apiserver-arg no-such-flag=1", "--apiserver-arg no-such-flag=1: kube-apiserver has no such flag"},
		{"muster", "", "--apiserver-arg service-node-port-range=wide",
			"--apiserver-arg service-node-port-range=wide: invalid argument"},
		{"muster", "", "--listen example.com", "write an IP address of this machine"},
		{"muster", "", "-n shop", "-n is the namespace for the manifests"},
		{"muster", "", "--feature-gates Teleport=true", "unrecognized feature gate: Teleport"},
		{"muster", deployment("web", "replica: 3"), "-f -", `standard input:10: Deployment web: unknown field "spec.replica"`},
	} {
		args := fmt.Sprintf("up --detach --dir %s %s", cluster.Dir, test.args)
		result := cluster.Try(test.stdin, test.program, strings.Fields(args)...)
		if result.ExitCode != 1 || !strings.Contains(result.Stderr, test.want) || strings.Count(result.Stderr, "\n") > 2 {
			t.Errorf("up %s: got %+v, want one message with %q", test.args, result, test.want)
		}
	}
}
