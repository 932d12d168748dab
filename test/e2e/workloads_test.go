package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/test/harness"
)

const oneClaim = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"

func TestStatefulSetsAndDaemonSetsThroughKubectl(t *testing.T) {
	onOneCluster(t, nil,
		subtest{"the rollout verbs work on a StatefulSet", func(t *testing.T, c *harness.Cluster) {
			revisionVerbs(t, c, "sts/db", workload("StatefulSet", "db", "replicas: 3, "+oneClaim, ""))
			requireVolumesInTheirPodsZones(t, c)
			c.Kubectl("delete sts/db")
			c.Expect("pods", namePath)
			c.Expect("pvc", namePath+"/{.spec.storageClassName}", "data-db-0/standard", "data-db-1/standard", "data-db-2/standard")
			c.Kubectl("delete pvc --all")
			c.Expect("pv", namePath)
		}},
		subtest{"the rollout verbs work on a DaemonSet", func(t *testing.T, c *harness.Cluster) {
			revisionVerbs(t, c, "ds/agent", workload("DaemonSet", "agent", "", ""))
			c.Muster("node", "add")
			c.Expect("pods -l app=agent", nodePath, "node-0", "node-1", "node-2", "node-3")
		}},
	)
}

func revisionVerbs(t *testing.T, c *harness.Cluster, name, manifest string) {
	pods := "pods -l app=" + name[strings.Index(name, "/")+1:]
	rollTo := func(command, image string) {
		t.Helper()
		c.Kubectl(command)
		c.Kubectl("rollout status " + name)
		c.Expect(pods, imagePath, times(3, image)...)
	}
	requireText(t, c.Run(manifest, "muster", "apply", "-f", "-"), name+": complete, 3 of 3 available")
	rollTo("set image "+name+" app=nginx:2", "nginx:2")
	requireText(t, c.Kubectl("rollout history "+name+" --revision=1"), "nginx:1")
	rollTo("rollout undo "+name, "nginx:1")
	requireText(t, strings.Join(strings.Fields(c.Kubectl("rollout history "+name)), " "), "CHANGE-CAUSE 2 <none> 3 <none>")

	before := c.Get(pods, uidPath)
	rollTo("rollout restart "+name, "nginx:1")
	if after := c.Get(pods, uidPath); slices.ContainsFunc(after, func(uid string) bool { return slices.Contains(before, uid) }) {
		t.Errorf("a pod outlived a restart: %v, then %v", before, after)
	}
}

func requireVolumesInTheirPodsZones(t *testing.T, c *harness.Cluster) {
	t.Helper()
	core := c.Client.CoreV1()
	volumes, err := core.PersistentVolumes().List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	zones := map[string]string{}
	for _, pv := range volumes.Items {
		zones[pv.Spec.ClaimRef.Namespace+"/"+pv.Spec.ClaimRef.Name] = pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]
	}
	pods, err := core.Pods("").List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, pod := range pods.Items {
		for _, v := range pod.Spec.Volumes {
			if claim := v.PersistentVolumeClaim; claim != nil && zones[pod.Namespace+"/"+claim.ClaimName] != pod.Labels[corev1.LabelTopologyZone] {
				t.Errorf("%s is in %s, and its volume in %q", pod.Name, pod.Labels[corev1.LabelTopologyZone], zones[pod.Namespace+"/"+claim.ClaimName])
			}
		}
	}
}

func TestLosingANode(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--zones=1", "--node-monitor-grace-period=5s")
	const (
		impatient = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}]"
		lost      = "pods --field-selector spec.nodeName=node-1"
		ready     = `{.status.conditions[?(@.type=="Ready")].status}`
		app       = "{.metadata.labels.app}"
	)
	c.Run(workload("Deployment", "web", "replicas: 3", impatient)+"---"+workload("StatefulSet", "db", "replicas: 3, "+oneClaim, impatient)+
		"---"+workload("DaemonSet", "agent", "", ""), "muster", "apply", "-f", "-")
	c.Expect(lost, app, "agent", "db", "web")
	stranded := c.Get(lost+" -l app=db", uidPath)

	c.Muster("node", "fail", "node-1")
	c.Expect("nodes", ready, "True", "True", "Unknown")
	c.Expect(lost, app+"/"+ready+`/{.status.conditions[?(@.type=="DisruptionTarget")].reason}`,
		"agent/False/", "db/False/DeletionByTaintManager", "web/False/DeletionByTaintManager")
	c.Expect("pods -l app=web --field-selector spec.nodeName!=node-1", ready, times(3, "True")...)
	c.Expect(lost+" -l app=db", uidPath, stranded...)

	c.Muster("node", "recover", "node-1")
	c.Expect("nodes", "{.spec.taints}")
	c.Expect("pods", ready, times(9, "True")...)
	requireText(t, c.Try("", "muster", "node", "fail", "node-7").Stderr, `"node-7" not found`)
}
