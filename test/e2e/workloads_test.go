package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/test/harness"
)

func TestStatefulSetsAndDaemonSetsThroughKubectl(t *testing.T) {
	onOneCluster(t, nil,
		subtest{"the kubectl rollout commands work on a StatefulSet", func(t *testing.T, cluster *harness.Cluster) {
			controllerRevisionCommands(t, cluster, "sts/db", workload("StatefulSet", "db", "replicas: 3, "+claimTemplates, ""))
			requireVolumesInPodZones(t, cluster)
			cluster.Kubectl("delete sts/db")
			cluster.Expect("pods", namePath)
			cluster.Expect("pvc", namePath+"/{.spec.storageClassName}", "data-db-0/standard", "data-db-1/standard", "data-db-2/standard")
			cluster.Kubectl("delete pvc --all")
			cluster.Expect("pv", namePath)
		}},
		subtest{"the kubectl rollout commands work on a DaemonSet", func(t *testing.T, cluster *harness.Cluster) {
			controllerRevisionCommands(t, cluster, "ds/agent", workload("DaemonSet", "agent", "", ""))
			cluster.Muster("node", "add")
			cluster.Expect("pods -l app=agent", nodePath, "node-0", "node-1", "node-2", "node-3")
		}},
	)
}

// controllerRevisionCommands runs kubectl rollout history, undo and restart on a workload of three pods that
// keeps its history in ControllerRevisions.
func controllerRevisionCommands(t *testing.T, cluster *harness.Cluster, ref, manifest string) {
	_, name, _ := strings.Cut(ref, "/")
	pods := "pods -l app=" + name
	rollTo := func(command, image string) {
		t.Helper()
		cluster.Kubectl(command)
		cluster.Kubectl("rollout status " + ref)
		cluster.Expect(pods, imagePath, repeat(3, image)...)
	}
	requireContains(t, cluster.Run(manifest, "muster", "apply", "-f", "-"), ref+": complete, 3 of 3 available")
	rollTo("set image "+ref+" app=nginx:2", "nginx:2")
	requireContains(t, cluster.Kubectl("rollout history "+ref+" --revision=1"), "nginx:1")
	rollTo("rollout undo "+ref, "nginx:1")
	requireContains(t, strings.Join(strings.Fields(cluster.Kubectl("rollout history "+ref)), " "), "CHANGE-CAUSE 2 <none> 3 <none>")

	before := cluster.Get(pods, uidPath)
	rollTo("rollout restart "+ref, "nginx:1")
	after := cluster.Get(pods, uidPath)
	if slices.ContainsFunc(after, func(uid string) bool { return slices.Contains(before, uid) }) {
		t.Errorf("a pod outlived a restart: %v, then %v", before, after)
	}
}

// requireVolumesInPodZones checks that each pod is in the zone that the node affinity of its volumes
// requires.
func requireVolumesInPodZones(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	core := cluster.Client.CoreV1()
	volumes, err := core.PersistentVolumes().List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	zones := map[string]string{}
	for _, pv := range volumes.Items {
		claim := pv.Spec.ClaimRef.Namespace + "/" + pv.Spec.ClaimRef.Name
		zones[claim] = pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]
	}
	pods, err := core.Pods("").List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, pod := range pods.Items {
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim == nil {
				continue
			}
			podZone := pod.Labels[corev1.LabelTopologyZone]
			volumeZone := zones[pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName]
			if volumeZone != podZone {
				t.Errorf("%s is in %s, and its volume in %q", pod.Name, podZone, volumeZone)
			}
		}
	}
}

func TestPodsAreEvictedFromAnUnreachableNode(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--zones=1", "--node-monitor-grace-period=5s")
	const (
		shortToleration = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, " +
			"effect: NoExecute, tolerationSeconds: 1}]"
		podsOnLostNode = "pods --field-selector spec.nodeName=node-1"
		ready          = `{.status.conditions[?(@.type=="Ready")].status}`
		app            = "{.metadata.labels.app}"
	)
	manifests := workload("Deployment", "web", "replicas: 3", shortToleration) + "---" +
		workload("StatefulSet", "db", "replicas: 3, "+claimTemplates, shortToleration) + "---" +
		workload("DaemonSet", "agent", "", "")
	cluster.Run(manifests, "muster", "apply", "-f", "-")
	cluster.Expect(podsOnLostNode, app, "agent", "db", "web")
	dbPods := cluster.Get(podsOnLostNode+" -l app=db", uidPath)

	cluster.Muster("node", "fail", "node-1")
	cluster.Expect("nodes", ready, "True", "True", "Unknown")
	cluster.Expect(podsOnLostNode, app+"/"+ready+`/{.status.conditions[?(@.type=="DisruptionTarget")].reason}`,
		"agent/False/", "db/False/DeletionByTaintManager", "web/False/DeletionByTaintManager")
	cluster.Expect("pods -l app=web --field-selector spec.nodeName!=node-1", ready, repeat(3, "True")...)
	// The StatefulSet's pod is not replaced, because the kubelet has not confirmed that it has stopped.
	cluster.Expect(podsOnLostNode+" -l app=db", uidPath, dbPods...)

	cluster.Muster("node", "recover", "node-1")
	cluster.Expect("nodes", "{.spec.taints}")
	cluster.Expect("pods", ready, repeat(9, "True")...)
	requireContains(t, cluster.Try("", "muster", "node", "fail", "node-7").Stderr, `"node-7" not found`)
}
