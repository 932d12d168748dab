package e2e

import (
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/muster-k8s/muster/mustertest"
	"github.com/muster-k8s/muster/test/harness"
)

var quickTimers = mustertest.WithNodeTimers(3*time.Second, time.Second)

func TestMustertestStartsAWholeCluster(t *testing.T) {
	t.Setenv("MUSTER_APISERVER", harness.Program(t, "muster-apiserver"))
	started := mustertest.Start(t, quickTimers, mustertest.WithNodes(3, 1))
	c := harness.Existing(t, started.Config)
	steer(c, started)
	c.Kubectl("delete deploy --all")
	c.Expect("pods", namePath)
	t.Cleanup(func() {
		if _, err := kubernetes.NewForConfigOrDie(started.Config).ServerVersion(); err != nil {
			t.Errorf("the cluster does not last through the test's own clean-up: %v", err)
		}
	})
}

func TestMustertestAttachesToAnAPIServerAlone(t *testing.T) {
	t.Parallel()
	c := harness.StartAPIServer(t, harness.Releases(t)[0], "--disable-admission-plugins=ServiceAccount")
	steer(c, mustertest.Attach(t, c.Config, quickTimers))
}

func steer(c *harness.Cluster, cluster *mustertest.Cluster) {
	const state = "{.status.conditions[?(@.type=='Ready')].status}{..waiting.reason}"
	cluster.SetOutcome("app=bad", mustertest.ImagePullError)
	c.Apply(deployment("bad", "") + "---" + deployment("web", "replicas: 3"))
	c.Expect("pods -l app=web", state, times(3, "True")...)
	c.Expect("pods -l app=bad", state, "FalseErrImagePull")
	cluster.SetOutcome("app", mustertest.NeverReady)
	c.Expect("pods", state, times(4, "False")...)
	cluster.SetOutcome("", mustertest.Ready)
	c.Expect("pods", state, times(4, "True")...)

	node := c.Get("pods -l app=web", nodePath)[0]
	cluster.FailNode(node)
	c.Expect("pods -l app=web --field-selector spec.nodeName!="+node, state, times(3, "True")...)
	cluster.RecoverNode(node)
	c.Expect("pods", state, times(4, "True")...)
}
