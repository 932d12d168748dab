package karpenter

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-k8s/muster/test/harness"
)

const nodePoolLabel = "karpenter.sh/nodepool"

// cloudObjects has the node class, and a policy that gives a node the CPU capacity of its instance type. Karpenter's
// simulated cloud gives it the requests of its first pods instead, and limits go by the capacity.
const cloudObjects = `
{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: default}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicy, metadata: {name: capacity},
  spec: {reinvocationPolicy: Never,
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [CREATE]}]},
    mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[
      JSONPatch{op: 'copy', from: '/status/allocatable', path: '/status/capacity'},
      JSONPatch{op: 'add', path: '/status/capacity/cpu', value: object.metadata.labels['karpenter.kwok.sh/instance-cpu']}]"}}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingAdmissionPolicyBinding, metadata: {name: capacity},
  spec: {policyName: capacity}}`

// instanceTypes returns the catalogue of the cloud. A CPU has the same price in every size and zone.
func instanceTypes(sizes []int) string {
	const offeringFormat = `{"Price": %d, "Requirements": [
		{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
		{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [%q]}]}`
	const typeFormat = `{"name": %q, "architecture": "amd64", "operatingSystems": ["linux"],
		"resources": {"cpu": "%d", "memory": "16Gi"}, "offerings": [%s]}`
	var types []string
	for _, cpus := range sizes {
		var offerings []string
		for _, zone := range zones {
			offerings = append(offerings, fmt.Sprintf(offeringFormat, cpus, zone))
		}
		types = append(types, fmt.Sprintf(typeFormat, instanceType(cpus), cpus, strings.Join(offerings, ",")))
	}
	return "[" + strings.Join(types, ",") + "]"
}

// requireOwnNetwork keeps Karpenter, which listens on every interface, out of other hosts' reach.
func requireOwnNetwork(t *testing.T) {
	interfaces, err := net.Interfaces()
	isReachable := func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 }
	if err != nil || slices.ContainsFunc(interfaces, isReachable) {
		t.Skip(`this test needs a network namespace of its own, which "make karpenter" gives it`)
	}
}

// startCluster returns a cluster in which Karpenter has added every node that it will.
func startCluster(t *testing.T, s scenario) *harness.Cluster {
	cluster := harness.Up(t, "--nodes", "0")
	cluster.Run("", "kubectl", "apply", "--server-side", "-f", harness.ProgramPath(t, "karpenter/crds.yaml"))
	cluster.Kubectl("wait --for=condition=Established crd --all")
	cluster.Apply(cloudObjects)
	freePort := func() string { return strings.TrimPrefix(harness.FreeAddress(t), "127.0.0.1:") }
	cluster.Start("karpenter/kwok", "--disable-leader-election", "--metrics-port", freePort(), "--health-probe-port", freePort(),
		"--instance-types-file-path", cluster.WriteFile("types.json", instanceTypes(s.sizes)))
	cluster.Kubectl("wait --for=condition=Ready kwoknodeclass/default --timeout=90s")
	cluster.Apply(strings.Join(s.manifests, "\n---\n"))
	awaitRest(t, cluster)
	return cluster
}

// restPeriod is longer than the 10 s after which Karpenter looks at a pending pod, or at a drifted node, again.
const restPeriod = 25 * time.Second

// awaitRest waits until no node or pod has come, gone or become ready for the restPeriod.
func awaitRest(t *testing.T, cluster *harness.Cluster) {
	var last string
	var changedAt time.Time
	err := harness.AwaitFor(10*time.Minute, func() error {
		if now := observe(t, cluster).digest; now != last {
			last = now
			changedAt = time.Now()
		}
		if time.Since(changedAt) < restPeriod {
			return fmt.Errorf("the cluster does not come to rest:\n%s", last)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
