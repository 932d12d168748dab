package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Cluster is one started by "muster up".
type Cluster struct {
	*Shell
	Dir    string
	Config *rest.Config
	Client *kubernetes.Clientset
	// releaseDir is the folder of stock's programs, for a cluster that "up" did not start.
	releaseDir string
	// deployedKubeconfig is the kubeconfig of deploy/all, once that is applied.
	deployedKubeconfig string
}

// NewCluster prepares a cluster's folder and shell, and starts nothing.
func NewCluster(t testing.TB) *Cluster {
	c := &Cluster{Shell: NewShell(t)}
	c.SetDir(filepath.Join(c.Home, "cluster"))
	t.Cleanup(func() {
		for _, name := range []string{"muster.log", "apiserver.log"} {
			if log, err := os.ReadFile(filepath.Join(c.Dir, "logs", name)); err == nil && t.Failed() {
				t.Logf("the end of %s:\n%s", name, logTail(log))
			}
		}
		c.Muster("down", "--dir", c.Dir, "--purge")
	})
	return c
}

// SetDir sets where the cluster and its kubeconfig are.
func (c *Cluster) SetDir(path string) {
	c.Dir = path
	c.Env = []string{"KUBECONFIG=" + c.Kubeconfig()}
}

// Up starts a cluster that lasts as long as the test.
func Up(t testing.TB, args ...string) *Cluster {
	t.Helper()
	c := NewCluster(t)
	c.Up(args...)
	return c
}

// Kubeconfig is the path of the cluster's kubeconfig.
func (c *Cluster) Kubeconfig() string { return filepath.Join(c.Dir, "kubeconfig") }

// Up starts or resumes the cluster, and returns what "up" printed on standard output.
func (c *Cluster) Up(args ...string) string {
	c.T.Helper()
	output := c.Muster(append([]string{"up", "--detach", "--dir", c.Dir}, args...)...)
	c.Connect()
	return output
}

// Connect makes Config and Client from the kubeconfig.
func (c *Cluster) Connect() {
	c.T.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
	if err != nil {
		c.T.Fatal(err)
	}
	config.QPS = -1 // This turns off the client's rate limit.
	c.Config = config
	c.Client = kubernetes.NewForConfigOrDie(config)
}

// FromConfig returns a cluster that something else has started.
func FromConfig(t testing.TB, config *rest.Config) *Cluster {
	c := &Cluster{Shell: NewShell(t)}
	c.SetDir(c.Home)
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"c": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"c": {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "c"}},
		CurrentContext: "c",
	}
	if err := clientcmd.WriteToFile(kubeconfig, c.Kubeconfig()); err != nil {
		t.Fatal(err)
	}
	c.Connect()
	return c
}

// ForSubtest returns the cluster for use in a subtest.
func (c *Cluster) ForSubtest(t testing.TB) *Cluster {
	shell := *c.Shell
	shell.T = t
	copied := *c
	copied.Shell = &shell
	return &copied
}

// Get returns the sorted words that a JSONPath gives for each of some objects.
func (c *Cluster) Get(objects, jsonPath string) []string {
	c.T.Helper()
	args := append(strings.Fields("get "+objects), "-o", "jsonpath={range .items[*]}"+jsonPath+"{' '}{end}")
	return slices.Sorted(slices.Values(strings.Fields(c.Run("", "kubectl", args...))))
}

// Expect waits until Get returns the wanted words.
func (c *Cluster) Expect(objects, jsonPath string, want ...string) {
	c.T.Helper()
	slices.Sort(want)
	Eventually(c.T, func() error {
		if got := c.Get(objects, jsonPath); !slices.Equal(got, want) {
			return fmt.Errorf("%s of %s: got %v, want %v", jsonPath, objects, got, want)
		}
		return nil
	})
}

// CorpusPath returns the path of a set of third-party manifests, or skips the test.
func CorpusPath(t testing.TB, name string) string {
	t.Helper()
	folder := os.Getenv("MUSTER_CORPUS")
	if folder == "" {
		t.Skip("MUSTER_CORPUS is not set")
	}
	return filepath.Join(folder, name)
}
