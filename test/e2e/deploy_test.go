package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// The two narrower bases run with their own arguments and rights, under the admission plugin that asks the most of them.
func TestTheControllersAndASecondSchedulerOfDeploy(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--bare", "--apiserver-arg", "enable-admission-plugins=OwnerReferencesPermissionEnforcement")
	start := func(args, kubeconfig string) {
		c.Start("muster", append(strings.Fields(args), "--kubeconfig="+kubeconfig, "--metrics-address=127.0.0.1:0")...)
	}
	controllers := c.Deploy("controllers")
	start(c.Kubectl("create --dry-run=server -o jsonpath={..args[*]} -k "+harness.Root("deploy", "controllers", "pod")), controllers)
	c.Kubectl("apply -k " + harness.Root("deploy", "scheduler"))
	token := c.Kubectl("create token -n kube-system muster-scheduler")
	scheduler := c.Write("scheduler.kubeconfig", c.Kubectl("config view --raw --kubeconfig "+controllers))
	c.Kubectl("config set-credentials muster --kubeconfig " + scheduler + " --token " + token)
	start(c.Kubectl("get deploy -n kube-system muster-scheduler -o jsonpath={..args[*]}"), scheduler)
	c.StartKubelets()

	c.Apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: disk, volumeBindingMode: WaitForFirstConsumer}")
	c.Apply("{apiVersion: v1, kind: Node, metadata: {name: node-0, labels: {sim.muster.dev/node: 'true', topology.kubernetes.io/zone: a}}}")
	const pod = "schedulerName: muster, tolerations: [{operator: Exists}]"
	all := workload("Deployment", "web", "", pod) + "---" + workload("DaemonSet", "agent", "", pod) + "---" + workload("StatefulSet", "db", `
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`, pod)
	for _, image := range []string{"nginx:1", "nginx:2"} {
		c.Run(strings.ReplaceAll(all, "nginx:1", image), "muster", "apply", "-f", "-")
	}

	for kubeconfig, beyond := range map[string][]string{controllers: {"create pods --subresource=binding", "patch nodes"}, scheduler: {"create pods", "patch replicasets"}} {
		for _, right := range slices.Concat(beyond, []string{"get secrets -n kube-system", "patch deployments", "update leases/kube-scheduler -n kube-system"}) {
			requireText(t, requireStatus(t, c, 1, "", "kubectl auth can-i "+right+" --kubeconfig "+kubeconfig), "no")
		}
	}
}
