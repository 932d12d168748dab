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
	"syscall"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func TestDownThenUpKeepsEverything(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t)
	if err := os.Mkdir(c.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	mine := filepath.Join(c.Dir, "notes.txt")
	if err := os.WriteFile(mine, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	printed := c.Up("--nodes=4", "--zones=2", "-f", harness.Root("examples", "web.yaml"), "--apiserver-arg", "service-node-port-range=48000-48100")
	if want := "export KUBECONFIG=" + c.Kubeconfig(); printed != want {
		t.Errorf("up printed %q, want %q", printed, want)
	}
	c.Expect("nodes", `{.metadata.labels.topology\.kubernetes\.io/zone}`, "zone-a", "zone-a", "zone-b", "zone-b")
	c.Kubectl("rollout status deploy/web")
	const everything, identity = "nodes,deploy,rs,pods,svc", uidPath + "{.status.podIP}{.status.startTime}"
	before := c.Get(everything, identity)

	busy := c.Try("", "muster", "up", "--dir", c.Dir)
	requireText(t, busy.Stderr, "a cluster is already running in "+c.Dir)

	c.Muster("down", "--dir", c.Dir)
	unreachable := c.Try(deployment("web", ""), "muster", "apply", "-f", "-")
	requireText(t, unreachable.Stderr, `cannot reach context "muster"`)

	c.Up()
	// A rollout of something else shows that the controllers have had their say.
	c.Run(deployment("later", ""), "muster", "apply", "-f", "-")
	c.Kubectl("create service nodeport kept-flag --tcp=80 --node-port=48080")
	c.Kubectl("delete deploy/later service/kept-flag")
	c.Expect(everything, identity, before...)

	c.Muster("down", "--dir", c.Dir, "--purge")
	if left, _ := filepath.Glob(filepath.Join(c.Dir, "*")); !slices.Equal(left, []string{mine}) {
		t.Errorf("a purge left %v, want only %s", left, mine)
	}
	if _, err := os.Stat(filepath.Join(c.Home, ".kube", "config")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("~/.kube/config was touched: %v", err)
	}
}

func TestNothingOutlivesUp(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			c := harness.NewCluster(t)
			up := c.Start("muster", "up", "--dir", c.Dir)
			harness.Eventually(t, func() error {
				if outcome := c.Try("", "kubectl", "wait", "node/node-2", "--for=condition=Ready"); outcome.Status != 0 {
					return errors.New(outcome.Stderr)
				}
				return nil
			})
			if err := up.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			if err := up.Wait(); err != nil && signal == syscall.SIGINT {
				t.Errorf("after Ctrl-C: %v", err)
			}
			childIsGone := func() error {
				lock, err := os.Open(filepath.Join(c.Dir, "apiserver.lock"))
				if err != nil {
					return err
				}
				defer lock.Close()
				return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
			}
			if err := childIsGone(); err != nil && signal == syscall.SIGINT {
				t.Errorf("muster-apiserver was still running when up returned: %v", err)
			}
			harness.Eventually(t, childIsGone)
		})
	}
}

func TestBareCluster(t *testing.T) {
	onOneCluster(t, []string{"--bare"},
		subtest{"only the owner gets in", onlyTheOwner},
		subtest{"etcdctl lists the registry", etcdctlWorks},
		subtest{"no workload controller or scheduler runs until asked", bareUntilRun},
		subtest{"simulated nodes are refused beside a real one", realNodeGuard},
	)
}

func etcdEndpoint(t testing.TB, c *harness.Cluster) string {
	endpoint, err := os.ReadFile(filepath.Join(c.Dir, "etcd-endpoint"))
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(endpoint))
}

func onlyTheOwner(t *testing.T, c *harness.Cluster) {
	err := filepath.WalkDir(c.Dir, func(path string, entry fs.DirEntry, err error) error {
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
	get := func(url, pair string) (int, error) {
		config := &tls.Config{InsecureSkipVerify: true}
		if pair != "" {
			certificate, err := tls.LoadX509KeyPair(filepath.Join(c.Dir, "pki", pair+".crt"), filepath.Join(c.Dir, "pki", pair+".key"))
			if err != nil {
				t.Fatal(err)
			}
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
		}
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		response, err := (&http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			return 0, err
		}
		return response.StatusCode, response.Body.Close()
	}
	if status, err := get(c.Config.Host+"/version", ""); status != http.StatusUnauthorized {
		t.Errorf("the API server answered a stranger with %d, %v", status, err)
	}
	for pair, admitted := range map[string]bool{"": false, "admin": false, "etcd-client": true} {
		if _, err := get(etcdEndpoint(t, c), pair); (err == nil) != admitted {
			t.Errorf("etcd, with the key pair %q: got %v", pair, err)
		}
	}
	for _, url := range []string{c.Config.Host, etcdEndpoint(t, c)} {
		if host, _, _ := net.SplitHostPort(strings.TrimPrefix(url, "https://")); !net.ParseIP(host).IsLoopback() {
			t.Errorf("%s is not on loopback", url)
		}
	}
	for _, stranger := range []string{"--as=nobody", "--as=system:node:other --as-group=system:nodes"} {
		requireText(t, c.Try("", "kubectl", strings.Fields("get secrets "+stranger)...).Stderr, "Forbidden")
	}
	requireText(t, c.Kubectl("get --raw /version"), `"gitVersion": "v1.37.`)
}

func etcdctl(c *harness.Cluster, args ...string) harness.Outcome {
	pki := filepath.Join(c.Dir, "pki")
	return c.Try("", harness.Installed(c.T, "etcdctl"), append(args, "--endpoints", etcdEndpoint(c.T, c), "--cacert", pki+"/etcd-ca.crt",
		"--cert", pki+"/etcd-client.crt", "--key", pki+"/etcd-client.key")...)
}

func etcdctlWorks(t *testing.T, c *harness.Cluster) {
	requireText(t, etcdctl(c, "get", "/registry/namespaces", "--prefix", "--keys-only").Stdout, "/registry/namespaces/default")
}

func bareUntilRun(t *testing.T, c *harness.Cluster) {
	c.Apply(deployment("web", "") + "---" + workload("ReplicaSet", "set", "", "") + "---" + workload("StatefulSet", "db", "", "") + "---" + workload("DaemonSet", "agent", "", ""))
	c.Apply("{apiVersion: v1, kind: Node, metadata: {name: node-9, labels: {sim.muster.dev/node: 'true'}}}")
	// Housekeeping does run, so by the time it has made this pod the others would have acted.
	c.Kubectl("create job marker --image=busybox")
	c.Expect("pods", "{.metadata.labels.job-name}/{.status.phase}{.status.conditions}", "marker/Pending")
	c.Expect("deploy,rs,sts,ds", "{.kind}{.status.observedGeneration}", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")
	c.Expect("nodes", "{.spec.taints[*].key}", "node.kubernetes.io/not-ready")

	implicit := c.Try("", "muster", "run", "--controllers", "*")
	requireText(t, implicit.Stderr, "name the cluster with --kubeconfig or --context")

	c.Start("muster", "run", "--context", "muster", "--controllers", "*,simnodes")
	c.Kubectl("rollout status deploy/web")
	requireText(t, c.Muster("node", "add", "--count=2", "--cpu=4", "--memory=8Gi", "--zone=edge", "--label=pool=small", "--taint=small:NoSchedule"), "node/node-1 added in edge")
	c.Expect("nodes -l pool=small", "{.status.allocatable.cpu}/{.status.allocatable.memory}/{.spec.taints[*].key}", times(2, "4/8Gi/small")...)
}

func realNodeGuard(t *testing.T, c *harness.Cluster) {
	c.StartMuster("nodelifecycle")
	c.StartKubelets()
	c.Apply("{apiVersion: v1, kind: Node, metadata: {name: metal}}")
	refused := c.Try("", "muster", "node", "add")
	if refused.Status != 1 {
		t.Errorf("got %+v, want exit status 1", refused)
	}
	requireText(t, refused.Stderr, "this cluster has a real node (metal)")
	c.Muster("node", "add", "--force", "--label=forced=yes")
	c.Expect("nodes -l forced=yes", "{.spec.taints[*].key}", "sim.muster.dev/node")
}

func TestUpExplainsWhyItCannotStart(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t)
	program, err := os.ReadFile(harness.Program(t, "muster"))
	if err != nil {
		t.Fatal(err)
	}
	alone := filepath.Join(c.Home, "muster")
	// No other goroutine may fork while this one has the file open for writing, or running it fails.
	syscall.ForkLock.RLock()
	err = os.WriteFile(alone, program, 0o700)
	syscall.ForkLock.RUnlock()
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ program, stdin, args, want string }{
		{alone, "", "", "muster-apiserver is neither beside"},
		{"muster", "", "--etcd-servers 127.0.0.1:2379", "is not a URL"},
		{"muster", "", "--apiserver-arg no-such-flag=1", "--apiserver-arg no-such-flag=1: kube-apiserver has no such flag"},
		{"muster", "", "--apiserver-arg service-node-port-range=wide", "--apiserver-arg service-node-port-range=wide: invalid argument"},
		{"muster", "", "--listen example.com", "write an IP address of this machine"},
		{"muster", "", "--feature-gates Teleport=true", "unrecognized feature gate: Teleport"},
		{"muster", deployment("web", "replica: 3"), "-f -", `standard input:10: Deployment web: unknown field "spec.replica"`},
	} {
		outcome := c.Try(test.stdin, test.program, strings.Fields(fmt.Sprintf("up --detach --dir %s %s", c.Dir, test.args))...)
		if outcome.Status != 1 || !strings.Contains(outcome.Stderr, test.want) || strings.Count(outcome.Stderr, "\n") > 2 {
			t.Errorf("up %s: got %+v, want one message with %q", test.args, outcome, test.want)
		}
	}
}
