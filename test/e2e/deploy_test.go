package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// This test runs deploy/controllers and deploy/scheduler, each with the arguments and the RBAC rules in its
// own manifests.
func TestControllersAndSchedulerBasesWorkWithTheirOwnPermissions(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	start := func(args, kubeconfig string) {
		cluster.Start("muster", append(strings.Fields(args), "--kubeconfig="+kubeconfig, "--metrics-address=127.0.0.1:0")...)
	}
	controllersKubeconfig := cluster.Deploy("controllers")
	staticPod := harness.Root("deploy", "controllers", "pod")
	start(cluster.Kubectl("create --dry-run=server -o jsonpath={..args[*]} -k "+staticPod), controllersKubeconfig)
	cluster.Kubectl("apply -k " + harness.Root("deploy", "scheduler"))
	token := cluster.Kubectl("create token -n kube-system muster-scheduler")
	schedulerKubeconfig := cluster.WriteFile("scheduler.kubeconfig",
		cluster.Kubectl("config view --raw --kubeconfig "+controllersKubeconfig))
	cluster.Kubectl("config set-credentials muster --kubeconfig " + schedulerKubeconfig + " --token " + token)
	start(cluster.Kubectl("get deploy -n kube-system muster-scheduler -o jsonpath={..args[*]}"), schedulerKubeconfig)
	cluster.StartKubelets()

	cluster.Apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, " +
		"provisioner: disk, volumeBindingMode: WaitForFirstConsumer}")
	cluster.Apply("{apiVersion: v1, kind: Node, metadata: {name: node-0, " +
		"labels: {sim.muster.dev/node: 'true', topology.kubernetes.io/zone: a}}}")
	const podSpec = "schedulerName: muster, tolerations: [{operator: Exists}]"
	all := workload("Deployment", "web", "", podSpec) + "---" + workload("DaemonSet", "agent", "", podSpec) + "---" +
		workload("StatefulSet", "db", `
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete},
  volumeClaimTemplates: [{metadata: {name: data},
    spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`, podSpec)
	for _, image := range []string{"nginx:1", "nginx:2"} {
		cluster.Run(strings.ReplaceAll(all, "nginx:1", image), "muster", "apply", "-f", "-")
	}
	// A scale-down makes the pod the owner of its claim, and orphans are adopted.
	cluster.Kubectl("scale sts/db --replicas=0")
	cluster.Expect("pvc", namePath)
	cluster.Kubectl("delete --cascade=orphan deploy/web ds/agent sts/db")
	cluster.Run(strings.ReplaceAll(all, "nginx:1", "nginx:2"), "muster", "apply", "-f", "-")
	cluster.Expect("rs,controllerrevisions", "{.metadata.ownerReferences[0].name}", "web", "web", "agent", "agent", "db", "db")

	forbiddenToBoth := []string{"get secrets -n kube-system", "patch deployments", "update leases/kube-scheduler -n kube-system"}
	for kubeconfig, forbidden := range map[string][]string{
		controllersKubeconfig: {"create pods --subresource=binding", "patch nodes"},
		schedulerKubeconfig:   {"create pods", "patch replicasets"},
	} {
		for _, permission := range slices.Concat(forbidden, forbiddenToBoth) {
			requireContains(t, requireExitCode(t, cluster, 1, "", "kubectl auth can-i "+permission+" --kubeconfig "+kubeconfig), "no")
		}
	}
}
