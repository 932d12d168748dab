package plans

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/muster-k8s/muster/test/harness"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// setUp creates a scenario's cluster, and waits until it is at rest. The cluster is emptied when the test ends.
func setUp(t *testing.T, cluster *harness.Cluster, s *scenario) *stockRun {
	t.Cleanup(func() { tearDown(cluster) })
	r := &stockRun{t: t, cluster: cluster, scenario: s, workloads: slices.Clone(s.workloads), pods: watchPods(t, cluster, s.label)}
	var objects []runtime.Object
	for _, n := range s.nodes {
		objects = append(objects, n.object())
		r.nodes.Store(n.name, n)
	}
	for _, ns := range s.namespaces {
		objects = append(objects, ns.objects()...)
	}
	cluster.Run(manifestOf(t, objects), "kubectl", "create", "-f", "-")
	harness.Eventually(t, r.checkReadyForPods)

	objects = nil
	for _, w := range s.workloads {
		objects = append(objects, w.objects()...)
	}
	cluster.Apply(manifestOf(t, objects))
	operators := map[int]*atomic.Int64{}
	for i, w := range r.workloads {
		if w.kind == database {
			operators[i] = r.startOperator(w)
		}
	}
	r.awaitRest()
	r.makeUntidy()
	// Nothing in a cluster could tell a plan that an operator lacks pods, so each gives up on those that were refused.
	for i, wanted := range operators {
		r.workloads[i].replicas = r.pods.countsOf(r.workloads[i]).active
		wanted.Store(int64(r.workloads[i].replicas))
	}
	return r
}

// checkReadyForPods returns an error until the nodes have lost their not-ready taint, and admission knows the
// namespaces' service accounts and quotas.
func (r *stockRun) checkReadyForPods() error {
	core := r.cluster.Client.CoreV1()
	for _, n := range r.scenario.nodes {
		if r.hasTaint(n.name, corev1.TaintNodeNotReady, corev1.TaintEffectNoSchedule) {
			return fmt.Errorf("%s is not ready", n.name)
		}
	}
	for _, ns := range r.scenario.namespaces {
		if _, err := core.ServiceAccounts(ns.name).Get(r.t.Context(), "default", metav1.GetOptions{}); err != nil {
			return err
		}
		quota, err := core.ResourceQuotas(ns.name).Get(r.t.Context(), "quota", metav1.GetOptions{})
		if ns.quota != nil && (err != nil || len(quota.Status.Used) == 0) {
			return fmt.Errorf("the quota of %s has no status", ns.name)
		}
	}
	return nil
}

// makeUntidy makes the changes that come after the workloads are running.
func (r *stockRun) makeUntidy() {
	for _, ns := range r.scenario.namespaces {
		if ns.podSecurity != "" && ns.podSecurityIsLate {
			r.cluster.Kubectl(fmt.Sprintf("label namespace %s %s=%s", ns.name, enforceLabel, ns.podSecurity))
		}
	}
	for _, n := range r.scenario.nodes {
		if n.cordoned {
			r.cluster.Kubectl("cordon " + n.name)
		}
		if n.failed {
			r.loseNodes([]string{n.name})
		}
		if n.cordoned || n.failed {
			r.awaitRest()
		}
	}
}

// tearDown leaves the namespaces, which take long to delete, and which no other scenario uses.
func tearDown(cluster *harness.Cluster) {
	cluster.Kubectl("delete hpa,deploy,sts,ds,rs,jobs,databases,pdb,pvc,quota,limitranges -A --all --wait=false")
	harness.Eventually(cluster.T, func() error {
		left := cluster.Kubectl("delete pods,pv,nodes -A --all --force --wait=false --ignore-not-found -o name")
		if strings.Contains(left, "/") {
			return fmt.Errorf("objects are left: %s", left)
		}
		return nil
	})
}

func (n node) object() *corev1.Node {
	size := resources("cpu", fmt.Sprint(n.cpus), "memory", fmt.Sprint(n.memoryGi, "Gi"), "pods", "110")
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: map[string]string{
			"sim.muster.dev/node": "true", "pool": string(n.pool),
			corev1.LabelHostname: n.name, corev1.LabelTopologyZone: n.zone, corev1.LabelOSStable: "linux",
		}},
		Status: corev1.NodeStatus{Capacity: size, Allocatable: size},
	}
	switch n.pool {
	case batchPool:
		object.Spec.Taints = []corev1.Taint{{Key: "batch", Effect: corev1.TaintEffectNoSchedule}}
	case gpuPool:
		object.Spec.Taints = []corev1.Taint{{Key: gpu, Value: "present", Effect: corev1.TaintEffectNoSchedule}}
		size[gpu] = resources(gpu, "3")[gpu]
	case generalPool:
	}
	return object
}

func (ns *namespace) objects() []runtime.Object {
	labels := map[string]string{}
	if ns.injected {
		labels["mesh"] = "on"
	}
	if ns.podSecurity != "" && !ns.podSecurityIsLate {
		labels[enforceLabel] = ns.podSecurity
	}
	objects := []runtime.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns.name, Labels: labels}}}
	if ns.limitRange {
		request := resources("cpu", fmt.Sprint(defaultMilliCPU, "m"))
		limit := corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, DefaultRequest: request}
		objects = append(objects, &corev1.LimitRange{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns.name, Name: "limits"},
			Spec:       corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{limit}},
		})
	}
	if ns.quota != nil {
		objects = append(objects, &corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: ns.name, Name: "quota"},
			Spec:       corev1.ResourceQuotaSpec{Hard: ns.quota},
		})
	}
	return objects
}

// manifestOf returns the objects as a stream of JSON documents.
func manifestOf(t *testing.T, objects []runtime.Object) string {
	var manifest strings.Builder
	for _, object := range objects {
		if kinds, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
			object.GetObjectKind().SetGroupVersionKind(kinds[0])
		}
		if err := json.NewEncoder(&manifest).Encode(object); err != nil {
			t.Fatal(err)
		}
	}
	return manifest.String()
}
