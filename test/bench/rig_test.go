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

// contender starts workload controllers and a scheduler.
type contender struct {
	name  string
	start func(*harness.Cluster) []*harness.Running
}

var (
	muster = contender{"Muster", func(c *harness.Cluster) []*harness.Running {
		return []*harness.Running{c.Start("muster", "run", "--kubeconfig", c.Kubeconfig(), "--controllers=*", "--leader-elect=false")}
	}}
	stockLifted = contender{"stock-lifted", func(c *harness.Cluster) []*harness.Running {
		manager, scheduler := c.StartStock()
		return []*harness.Running{manager, scheduler}
	}}
	stockAsShipped = contender{"stock-as-shipped", func(c *harness.Cluster) []*harness.Running {
		return []*harness.Running{
			c.StartStockProgram("kube-controller-manager", "--controllers="+harness.StockControllers, "--kube-api-qps=20", "--kube-api-burst=30"),
			c.StartStockProgram("kube-scheduler", "--kube-api-qps=50", "--kube-api-burst=100"),
		}
	}}
)

// rig is a fresh bare cluster with simulated nodes, under one contender.
type rig struct {
	*harness.Cluster
	b         *testing.B
	processes []*harness.Running
	nodes     int
}

func newRig(b *testing.B, who contender, nodes int) *rig {
	if runtime.GOOS != "linux" {
		b.Skip("the costs are read from /proc")
	}
	r := &rig{Cluster: harness.Up(b, "--bare"), b: b}
	r.StartKubelets()
	r.processes = who.start(r.Cluster)
	r.addNodes(nodes)
	r.await(func() bool {
		list, err := r.Client.CoreV1().Nodes().List(b.Context(), metav1.ListOptions{})
		r.must(err)
		return !slices.ContainsFunc(list.Items, func(node corev1.Node) bool { return len(node.Spec.Taints) > 0 })
	})
	return r
}

func (r *rig) must(err error) {
	r.b.Helper()
	if err != nil {
		r.b.Fatal(err)
	}
}

func (r *rig) addNodes(count int) {
	r.Muster("node", "add", fmt.Sprint("--count=", count), "--zone=a,b,c")
	r.nodes += count
}

// await polls, and the less often the longer it has taken, so as to cost the API server little.
func (r *rig) await(done func() bool) {
	const patience = 20 * time.Minute
	for start := time.Now(); !done(); time.Sleep(wait.Jitter(50*time.Millisecond+time.Since(start)/100, 0.1)) {
		if time.Since(start) > patience {
			r.b.Fatalf("not done after %s", patience)
		}
	}
}

func (r *rig) awaitWorkloads() {
	apps, ctx, all := r.Client.AppsV1(), r.b.Context(), metav1.ListOptions{}
	r.await(func() bool {
		list, err := apps.Deployments("default").List(ctx, all)
		r.must(err)
		return !slices.ContainsFunc(list.Items, func(d appsv1.Deployment) bool {
			s := d.Status
			return s.ObservedGeneration < d.Generation || ptr.Deref(s.TerminatingReplicas, 0) > 0 || differ(*d.Spec.Replicas, s.Replicas, s.UpdatedReplicas, s.AvailableReplicas)
		})
	})
	r.await(func() bool {
		list, err := apps.StatefulSets("default").List(ctx, all)
		r.must(err)
		return !slices.ContainsFunc(list.Items, func(s appsv1.StatefulSet) bool {
			return s.Status.ObservedGeneration < s.Generation || differ(*s.Spec.Replicas, s.Status.UpdatedReplicas, s.Status.AvailableReplicas)
		})
	})
	r.await(func() bool {
		list, err := apps.DaemonSets("default").List(ctx, all)
		r.must(err)
		return !slices.ContainsFunc(list.Items, func(d appsv1.DaemonSet) bool {
			return d.Status.ObservedGeneration < d.Generation || differ(int32(r.nodes), d.Status.UpdatedNumberScheduled, d.Status.NumberAvailable)
		})
	})
}

func differ(wanted int32, counts ...int32) bool {
	return slices.ContainsFunc(counts, func(count int32) bool { return count != wanted })
}

// create makes the workloads prefix-from to prefix-(to-1). The spec is the JSON of more fields, each with its comma.
func (r *rig) create(resource, prefix string, from, to int, spec string) {
	for i := from; i < to; i++ {
		name := fmt.Sprint(prefix, "-", i)
		body := fmt.Appendf(nil, `{"metadata":{"name":%q},"spec":{%s"selector":{"matchLabels":{"app":%[1]q}},"template":%[3]s}}`, name, spec, template(name, "", "app:1"))
		r.must(r.Client.AppsV1().RESTClient().Post().Namespace("default").Resource(resource).SetHeader("Content-Type", "application/json").Body(body).Do(r.b.Context()).Error())
	}
}

func (r *rig) createDeployments(prefix string, count, replicas int) {
	r.create("deployments", prefix, 0, count, fmt.Sprintf(`"replicas":%d,`, replicas))
}

func (r *rig) roll(resource, prefix string, count int) {
	patch := []byte(`[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"app:2"}]`)
	for i := range count {
		r.must(r.Client.AppsV1().RESTClient().Patch(types.JSONPatchType).Namespace("default").Resource(resource).Name(fmt.Sprint(prefix, "-", i)).Body(patch).Do(r.b.Context()).Error())
	}
}

// untilPod times a new Deployment of one pod, until that pod is as wanted.
func (r *rig) untilPod(prefix string, wanted func(*corev1.Pod) bool) time.Duration {
	pods, err := r.Client.CoreV1().Pods("default").Watch(r.b.Context(), metav1.ListOptions{LabelSelector: "app=" + prefix + "-0", ResourceVersion: "0"})
	r.must(err)
	defer pods.Stop()
	start := time.Now()
	r.createDeployments(prefix, 1, 1)
	for event := range pods.ResultChan() {
		if pod, isPod := event.Object.(*corev1.Pod); isPod && wanted(pod) {
			return time.Since(start)
		}
	}
	r.b.Fatal("the watch has ended")
	return 0
}

func bound(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}
