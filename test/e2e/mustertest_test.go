package e2e

import (
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/muster-k8s/muster/mustertest"
	"github.com/muster-k8s/muster/test/harness"
)

var shortNodeTimers = mustertest.WithNodeTimers(3*time.Second, time.Second)

func TestMustertestStartsAWholeCluster(t *testing.T) {
	t.Setenv("MUSTER_APISERVER", harness.ProgramPath(t, "muster-apiserver"))
	started := mustertest.Start(t, shortNodeTimers, mustertest.WithNodes(3, 1))
	cluster := harness.FromConfig(t, started.Config)
	controlPodsAndNodes(cluster, started)
	cluster.Kubectl("delete deploy --all")
	cluster.Expect("pods", namePath)
	t.Cleanup(func() {
		if _, err := kubernetes.NewForConfigOrDie(started.Config).ServerVersion(); err != nil {
			t.Errorf("the cluster does not last through the test's own clean-up: %v", err)
		}
	})
}

func TestMustertestAttachesToAnAPIServerWithoutControllers(t *testing.T) {
	t.Parallel()
	cluster := harness.StartAPIServer(t, harness.OlderReleases(t)[0], "--disable-admission-plugins=ServiceAccount")
	controlPodsAndNodes(cluster, mustertest.Attach(t, cluster.Config, shortNodeTimers))
}

// controlPodsAndNodes sets pod outcomes and fails a node through mustertest, and checks the effects with
// kubectl.
func controlPodsAndNodes(cluster *harness.Cluster, controls *mustertest.Cluster) {
	const state = "{.status.conditions[?(@.type=='Ready')].status}{..waiting.reason}"
	controls.SetOutcome("app=bad", mustertest.ImagePullError)
	cluster.Apply(deployment("bad", "") + "---" + deployment("web", "replicas: 3"))
	cluster.Expect("pods -l app=web", state, repeat(3, "True")...)
	cluster.Expect("pods -l app=bad", state, "FalseErrImagePull")
	controls.SetOutcome("app", mustertest.NeverReady)
	cluster.Expect("pods", state, repeat(4, "False")...)
	controls.SetOutcome("", mustertest.Ready)
	cluster.Expect("pods", state, repeat(4, "True")...)

	node := cluster.Get("pods -l app=web", nodePath)[0]
	controls.FailNode(node)
	cluster.Expect("pods -l app=web --field-selector spec.nodeName!="+node, state, repeat(3, "True")...)
	controls.RecoverNode(node)
	cluster.Expect("pods", state, repeat(4, "True")...)
}
