package harness

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/keyutil"
)

// StockControllers lists the controllers that Muster replaces, as kube-controller-manager's --controllers
// does.
const StockControllers = "deployment,replicaset,replicationcontroller,statefulset,daemonset," +
	"nodelifecycle,taint-eviction-controller"

// StartStock starts stock's workload controllers and scheduler on a cluster from "up --bare". The arguments
// are passed to kube-controller-manager.
func (c *Cluster) StartStock(args ...string) (manager, scheduler *RunningProgram) {
	c.T.Helper()
	manager = c.StartStockProgram("kube-controller-manager", append([]string{"--controllers=" + StockControllers}, args...)...)
	return manager, c.StartStockProgram("kube-scheduler")
}

// StartStockProgram starts the kube-controller-manager or kube-scheduler of the API server's release. Leader
// election is off and the client rate limits are lifted, unless args override those flags.
func (c *Cluster) StartStockProgram(name string, args ...string) *RunningProgram {
	c.T.Helper()
	defaults := []string{
		"--kubeconfig=" + c.Kubeconfig(), "--secure-port=0", "--leader-elect=false", "--kube-api-qps=5000", "--kube-api-burst=5000",
	}
	args = slices.Concat(defaults, args)
	if c.releaseDir != "" {
		return c.Start(filepath.Join(c.releaseDir, name), args...)
	}
	return c.Start("stock", append([]string{name}, args...)...)
}

// OlderReleases returns the folders that hold the programs of older Kubernetes releases. It skips the test if
// MUSTER_KUBERNETES is not set.
func OlderReleases(t testing.TB) []string {
	t.Helper()
	folders := filepath.SplitList(os.Getenv("MUSTER_KUBERNETES"))
	if len(folders) == 0 {
		t.Skip("MUSTER_KUBERNETES is not set")
	}
	return folders
}

// LookPathOrSkip returns the path of a program on PATH, and skips the test if there is none.
func LookPathOrSkip(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not on PATH", name)
	}
	return path
}

// FreeAddress returns a loopback address with a free port. The port is not reserved, so use it promptly.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// StartEtcd starts an etcd cluster, and returns its members and their client URLs. It does not wait for them.
func (s *Shell) StartEtcd(size int) (members []*RunningProgram, urls []string) {
	s.T.Helper()
	etcd := LookPathOrSkip(s.T, "etcd")
	peers := make([]string, size)
	for i := range peers {
		peers[i] = fmt.Sprintf("m%d=http://%s", i, FreeAddress(s.T))
		urls = append(urls, "http://"+FreeAddress(s.T))
	}
	for i, peer := range peers {
		name, peerURL, _ := strings.Cut(peer, "=")
		member := s.Start(etcd, "--name", name, "--initial-cluster", strings.Join(peers, ","), "--log-level=error",
			"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
			"--listen-client-urls", urls[i], "--advertise-client-urls", urls[i])
		members = append(members, member)
	}
	return members, urls
}

// tokenKubeconfig is the kubeconfig for StartAPIServer, as a format that takes the server's port.
const tokenKubeconfig = `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: c}}],
			clusters: [{name: c, cluster: {server: "https://127.0.0.1:%s", certificate-authority: apiserver.crt}}],
			users: [{name: c, user: {token: secret}}]}`

// noEgressConfig routes the API server's connections to webhooks and aggregated APIs through a socket that
// does not exist, so that they fail without leaving the machine.
const noEgressConfig = `# YAML
{apiVersion: apiserver.k8s.io/v1beta1, kind: EgressSelectorConfiguration,
			egressSelections: [{name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: nowhere}}}}]}`

// StartAPIServer starts etcd and the kube-apiserver in the release folder, with no controllers, as envtest
// does.
func StartAPIServer(t testing.TB, release string, args ...string) *Cluster {
	t.Helper()
	c := &Cluster{Shell: NewShell(t), releaseDir: release}
	c.SetDir(c.Home)
	_, etcd := c.StartEtcd(1)
	_, port, _ := net.SplitHostPort(FreeAddress(t))
	if _, _, err := keyutil.LoadOrGenerateKeyFile(filepath.Join(c.Dir, "account.key")); err != nil {
		t.Fatal(err)
	}
	c.WriteFile(filepath.Join(c.Dir, "tokens"), "secret,admin,admin,system:masters\n")
	c.WriteFile(c.Kubeconfig(), fmt.Sprintf(tokenKubeconfig, port))
	c.Start(filepath.Join(release, "kube-apiserver"), append([]string{
		"--etcd-servers=" + etcd[0], "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--secure-port=" + port, "--endpoint-reconciler-type=none",
		"--cert-dir=.", "--token-auth-file=tokens", "--authorization-mode=RBAC", "--allow-privileged",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=account.key", "--service-account-signing-key-file=account.key",
		"--egress-selector-config-file=" + c.WriteFile("egress.yaml", noEgressConfig),
		"--shutdown-watch-termination-grace-period=1s",
	}, args...)...)
	Eventually(t, func() error { return c.Try("", "kubectl", "get", "--raw=/readyz").Err() })
	c.Connect()
	return c
}

// UpRelease starts the equivalent of "up --bare" from an older release: its kube-apiserver, and its
// kube-controller-manager without the controllers that Muster replaces.
func UpRelease(t testing.TB, release string) *Cluster {
	t.Helper()
	c := StartAPIServer(t, release)
	c.StartStockProgram("kube-controller-manager", "--controllers=*,-"+strings.ReplaceAll(StockControllers, ",", ",-"),
		"--root-ca-file=apiserver.crt", "--service-account-private-key-file=account.key", "--flex-volume-plugin-dir=drivers")
	c.Expect("serviceaccounts", "{.metadata.name}", "default")
	return c
}
