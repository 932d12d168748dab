package karpenter

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/test/harness"
)

// observation is the state of a real cluster.
type observation struct {
	nodes map[string]node
	// missing counts, for each Deployment, the pods that are not running.
	missing map[string]int
	// digest changes whenever a node or a pod comes, goes or becomes ready.
	digest string
}

type node struct {
	pool string
	cpus int
}

func observe(t *testing.T, cluster *harness.Cluster) observation {
	core := cluster.Client.CoreV1()
	nodes, err := core.Nodes().List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	pods, err := core.Pods("default").List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	o := observation{nodes: map[string]node{}, missing: map[string]int{}}
	for _, n := range nodes.Items {
		o.nodes[n.Name] = node{n.Labels[nodePoolLabel], int(n.Status.Capacity.Cpu().Value())}
		o.digest += fmt.Sprintln(n.Name, o.nodes[n.Name], n.Labels[corev1.LabelTopologyZone], len(n.Spec.Taints))
	}
	for _, pod := range pods.Items {
		o.digest += fmt.Sprintln(pod.Name, pod.Spec.NodeName, pod.Status.Phase)
		if pod.Status.Phase != corev1.PodRunning {
			o.missing[pod.Labels["app"]]++
		}
	}
	return o
}

// cpusAddedSince returns the CPUs of the new nodes in each NodePool.
func (o observation) cpusAddedSince(before observation) map[string]int {
	added := map[string]int{}
	for name, n := range o.nodes {
		if _, isOld := before.nodes[name]; !isOld {
			added[n.pool] += n.cpus
		}
	}
	return added
}

// countNodes counts the nodes of a NodePool that another observation has too.
func (o observation) countNodes(pool string, other observation) (count int) {
	for name, n := range o.nodes {
		if _, isShared := other.nodes[name]; isShared && n.pool == pool {
			count++
		}
	}
	return count
}
