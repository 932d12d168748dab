// Package bench measures the muster program as a whole, mostly through a real API server and beside stock
// (upstream kube-controller-manager and kube-scheduler). docs/performance.md has the results. Start with
// benchCluster and its measure method.
package bench

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/test/harness"
)

// contender is one implementation of the workload controllers and the scheduler: Muster, or stock.
type contender struct {
	name  string
	start func(*harness.Cluster) []*harness.RunningProgram
}

var (
	muster = contender{"Muster", func(cluster *harness.Cluster) []*harness.RunningProgram {
		program := cluster.Start("muster", "run", "--kubeconfig", cluster.Kubeconfig(), "--controllers=*", "--leader-elect=false")
		return []*harness.RunningProgram{program}
	}}
	stockLifted = contender{"stock-lifted", func(cluster *harness.Cluster) []*harness.RunningProgram {
		manager, scheduler := cluster.StartStock()
		return []*harness.RunningProgram{manager, scheduler}
	}}
	stockAsShipped = contender{"stock-as-shipped", func(cluster *harness.Cluster) []*harness.RunningProgram {
		return []*harness.RunningProgram{
			cluster.StartStockProgram("kube-controller-manager", "--controllers="+harness.StockControllers,
				"--kube-api-qps=20", "--kube-api-burst=30"),
			cluster.StartStockProgram("kube-scheduler", "--kube-api-qps=50", "--kube-api-burst=100"),
		}
	}}
)

// benchCluster is a new bare cluster with simulated nodes, on which one contender runs.
type benchCluster struct {
	*harness.Cluster
	b         *testing.B
	processes []*harness.RunningProgram
	nodeCount int
}

func newBenchCluster(b *testing.B, who contender, nodes int) *benchCluster {
	if runtime.GOOS != "linux" {
		b.Skip("the costs are read from /proc")
	}
	cluster := &benchCluster{Cluster: harness.Up(b, "--bare"), b: b}
	cluster.StartKubelets()
	cluster.processes = who.start(cluster.Cluster)
	cluster.addNodes(nodes)
	cluster.await(func() bool {
		list, err := cluster.Client.CoreV1().Nodes().List(b.Context(), metav1.ListOptions{})
		cluster.must(err)
		return !slices.ContainsFunc(list.Items, func(node corev1.Node) bool { return len(node.Spec.Taints) > 0 })
	})
	return cluster
}

func (c *benchCluster) must(err error) {
	c.b.Helper()
	if err != nil {
		c.b.Fatal(err)
	}
}

func (c *benchCluster) addNodes(count int) {
	c.Muster("node", "add", fmt.Sprint("--count=", count), "--zone=a,b,c")
	c.nodeCount += count
}

// await polls until done returns true. The interval grows with the time spent, so that polling adds little
// load to the API server.
func (c *benchCluster) await(done func() bool) {
	const timeout = 20 * time.Minute
	start := time.Now()
	for !done() {
		if time.Since(start) > timeout {
			c.b.Fatalf("not done after %s", timeout)
		}
		time.Sleep(wait.Jitter(50*time.Millisecond+time.Since(start)/100, 0.1))
	}
}

// awaitWorkloads waits until every Deployment, StatefulSet and DaemonSet has finished its rollout.
func (c *benchCluster) awaitWorkloads() {
	apps := c.Client.AppsV1()
	ctx := c.b.Context()
	all := metav1.ListOptions{}
	c.await(func() bool {
		list, err := apps.Deployments("default").List(ctx, all)
		c.must(err)
		return !slices.ContainsFunc(list.Items, func(d appsv1.Deployment) bool {
			s := d.Status
			return s.ObservedGeneration < d.Generation || ptr.Deref(s.TerminatingReplicas, 0) > 0 ||
				anyDiffers(*d.Spec.Replicas, s.Replicas, s.UpdatedReplicas, s.AvailableReplicas)
		})
	})
	c.await(func() bool {
		list, err := apps.StatefulSets("default").List(ctx, all)
		c.must(err)
		return !slices.ContainsFunc(list.Items, func(s appsv1.StatefulSet) bool {
			return s.Status.ObservedGeneration < s.Generation ||
				anyDiffers(*s.Spec.Replicas, s.Status.UpdatedReplicas, s.Status.AvailableReplicas)
		})
	})
	c.await(func() bool {
		list, err := apps.DaemonSets("default").List(ctx, all)
		c.must(err)
		return !slices.ContainsFunc(list.Items, func(d appsv1.DaemonSet) bool {
			return d.Status.ObservedGeneration < d.Generation ||
				anyDiffers(int32(c.nodeCount), d.Status.UpdatedNumberScheduled, d.Status.NumberAvailable)
		})
	})
}

func anyDiffers(wanted int32, counts ...int32) bool {
	return slices.ContainsFunc(counts, func(count int32) bool { return count != wanted })
}

// create creates the workloads prefix-N, for from <= N < to. The spec argument holds extra JSON fields, each
// followed by a comma.
func (c *benchCluster) create(resource, prefix string, from, to int, spec string) {
	c.createIn("default", resource, prefix, from, to, spec)
}

func (c *benchCluster) createIn(namespace, resource, prefix string, from, to int, spec string) {
	for i := from; i < to; i++ {
		name := fmt.Sprint(prefix, "-", i)
		body := fmt.Appendf(nil, `{"metadata":{"name":%q},"spec":{%s"selector":{"matchLabels":{"app":%[1]q}},"template":%[3]s}}`,
			name, spec, podTemplate(name, "", "app:1"))
		request := c.Client.AppsV1().RESTClient().Post().Namespace(namespace).Resource(resource)
		c.must(request.SetHeader("Content-Type", "application/json").Body(body).Do(c.b.Context()).Error())
	}
}

func (c *benchCluster) createDeployments(prefix string, count, replicas int) {
	c.create("deployments", prefix, 0, count, fmt.Sprintf(`"replicas":%d,`, replicas))
}

func (c *benchCluster) updateImages(resource, prefix string, count int) {
	patch := []byte(`[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"app:2"}]`)
	for i := range count {
		request := c.Client.AppsV1().RESTClient().Patch(types.JSONPatchType).Namespace("default").Resource(resource)
		c.must(request.Name(fmt.Sprint(prefix, "-", i)).Body(patch).Do(c.b.Context()).Error())
	}
}

// timeUntilPod creates a Deployment of one pod, and returns how long it takes for that pod to satisfy wanted.
func (c *benchCluster) timeUntilPod(prefix string, wanted func(*corev1.Pod) bool) time.Duration {
	options := metav1.ListOptions{LabelSelector: "app=" + prefix + "-0", ResourceVersion: "0"}
	pods, err := c.Client.CoreV1().Pods("default").Watch(c.b.Context(), options)
	c.must(err)
	defer pods.Stop()
	start := time.Now()
	c.createDeployments(prefix, 1, 1)
	for event := range pods.ResultChan() {
		if pod, isPod := event.Object.(*corev1.Pod); isPod && wanted(pod) {
			return time.Since(start)
		}
	}
	c.b.Fatal("the watch has ended")
	return 0
}

func isBound(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
