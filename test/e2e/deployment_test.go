package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func TestDeploymentsThroughKubectl(t *testing.T) {
	onOneCluster(t, []string{"--apiserver-arg", "service-node-port-range=30000-50000"},
		subtest{"six replicas spread evenly behind a NodePort", deploymentBehindNodePort},
		subtest{"the kubectl rollout commands work", deploymentRolloutCommands},
		subtest{"a rolling update never exceeds maxSurge or maxUnavailable", rollingUpdateBounds},
		subtest{"exceeding progressDeadlineSeconds fails rollout status", progressDeadlineExceeded},
		subtest{"orphan, foreground and background deletion work", cascadingDeletion},
		subtest{"an exceeded quota sets the ReplicaFailure condition", quotaFailure},
		subtest{"a drain respects a PodDisruptionBudget", drainWithBudget},
		subtest{"a namespace can be deleted", namespaceDeletion},
		subtest{"labelling a node lets pending pods be scheduled", nodeSelectorMatchedLater},
		subtest{"a Job completes", jobCompletes},
	)
}

func deploymentBehindNodePort(_ *testing.T, cluster *harness.Cluster) {
	cluster.Apply(deployment("nginx", "replicas: 6") + `---
{apiVersion: v1, kind: Service, metadata: {name: nginx},
  spec: {type: NodePort, selector: {app: nginx}, ports: [{port: 80, nodePort: 48080}]}}`)
	cluster.Kubectl("rollout status deploy/nginx")
	cluster.Expect("pods -l app=nginx", nodePath, "node-0", "node-0", "node-1", "node-1", "node-2", "node-2")
	const slicesOfNginx = "endpointslices -l kubernetes.io/service-name=nginx"
	cluster.Expect(slicesOfNginx, "{.endpoints[?(@.conditions.ready==true)].targetRef.name}",
		cluster.Get("pods -l app=nginx", namePath)...)
	cluster.Expect(slicesOfNginx, "{.endpoints[*].addresses[0]}",
		slices.Compact(cluster.Get("pods -l app=nginx", "{.status.podIP}"))...)
	cluster.Kubectl("delete deploy/nginx service/nginx")
	cluster.Expect("pods -l app=nginx", namePath)
}

func deploymentRolloutCommands(t *testing.T, cluster *harness.Cluster) {
	rollTo := func(command string, images ...string) {
		t.Helper()
		cluster.Kubectl(command)
		cluster.Kubectl("rollout status deploy/web")
		cluster.Expect("pods -l app=web", imagePath, images...)
	}
	cluster.Apply(deployment("web", "replicas: 2"))
	rollTo("scale deploy/web --replicas=3", repeat(3, "nginx:1")...)
	rollTo("set image deploy/web app=nginx:2", repeat(3, "nginx:2")...)
	cluster.Kubectl("annotate deploy/web kubernetes.io/change-cause=second")
	cluster.Kubectl("rollout status deploy/web")
	requireContains(t, strings.Join(strings.Fields(cluster.Kubectl("rollout history deploy/web")), " "), "1 <none> 2 second")
	rollTo("rollout undo deploy/web", repeat(3, "nginx:1")...)
	cluster.Expect("rs -l app=web", `{.metadata.annotations.deployment\.kubernetes\.io/revision}`, "2", "3")

	cluster.Kubectl("rollout pause deploy/web")
	cluster.Kubectl("set image deploy/web app=nginx:3")
	cluster.Kubectl("scale deploy/web --replicas=4")
	cluster.Expect("pods -l app=web", imagePath, repeat(4, "nginx:1")...)
	cluster.Expect("deploy --field-selector metadata.name=web", `{.status.conditions[?(@.type=="Progressing")].reason}`,
		"DeploymentPaused")
	rollTo("rollout resume deploy/web", repeat(4, "nginx:3")...)

	before := cluster.Get("pods -l app=web", uidPath)
	rollTo("rollout restart deploy/web", repeat(4, "nginx:3")...)
	for _, uid := range cluster.Get("pods -l app=web", uidPath) {
		if slices.Contains(before, uid) {
			t.Errorf("pod %s outlived a restart", uid)
		}
	}
	harness.Eventually(t, func() error {
		if described := cluster.Kubectl("describe deploy/web"); !strings.Contains(described, "deployment-controller") {
			return fmt.Errorf("no event is shown:\n%s", described)
		}
		return nil
	})
	cluster.Kubectl("delete deploy/web")
}

func rollingUpdateBounds(t *testing.T, cluster *harness.Cluster) {
	cluster.Apply(deployment("bounded", "replicas: 3, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}"))
	cluster.Kubectl("rollout status deploy/bounded")
	for _, image := range []string{"nginx:2", "nginx:3", "nginx:4"} {
		setImage := func() { cluster.Kubectl("set image deploy/bounded app=" + image) }
		checkEveryPodEvent(t, cluster, "bounded", setImage, func(pods podsByName) bool {
			var active, available, updated int
			for _, pod := range pods {
				if !pod.Active() {
					continue
				}
				active++
				if pod.Ready {
					available++
				}
				if pod.Ready && pod.Spec().Containers[0].Image == image {
					updated++
				}
			}
			if active > 4 || available < 2 {
				t.Fatalf("rolling to %s: %d pods, %d available", image, active, available)
			}
			return updated == 3 && len(pods) == 3
		})
	}
	cluster.Kubectl("delete deploy/bounded")
}

func progressDeadlineExceeded(t *testing.T, cluster *harness.Cluster) {
	stuck := strings.Replace(deployment("stuck", "progressDeadlineSeconds: 1"), "ready-after: 200ms", "outcome: crash-loop", 1)
	if result := cluster.Try(stuck, "muster", "apply", "-f", "-"); result.ExitCode != harness.ExitStuck {
		t.Errorf("muster apply: got %+v, want exit status 3", result)
	}
	result := cluster.Try("", "kubectl", "rollout", "status", "deploy/stuck")
	requireContains(t, result.Stderr, "exceeded its progress deadline")
	cluster.Expect("pods -l app=stuck", "{..state.waiting.reason}", "CrashLoopBackOff")
	cluster.Kubectl("delete deploy/stuck")
}

func cascadingDeletion(_ *testing.T, cluster *harness.Cluster) {
	manifest := deployment("owned", "replicas: 2")
	cluster.Apply(manifest)
	cluster.Kubectl("rollout status deploy/owned")
	pods := cluster.Get("pods -l app=owned", uidPath)

	// A new Deployment adopts the orphaned ReplicaSet, and so keeps the same pods.
	cluster.Kubectl("delete deploy/owned --cascade=orphan")
	cluster.Expect("rs -l app=owned", "{.kind}{.metadata.ownerReferences}", "ReplicaSet")
	cluster.Apply(manifest)
	cluster.Kubectl("rollout status deploy/owned")
	cluster.Expect("pods -l app=owned", uidPath, pods...)

	for _, mode := range []string{"foreground", "background"} {
		cluster.Apply(manifest)
		cluster.Kubectl("rollout status deploy/owned")
		cluster.Kubectl("delete deploy/owned --cascade=" + mode)
		cluster.Expect("rs,pods -l app=owned", namePath)
	}
}

func quotaFailure(_ *testing.T, cluster *harness.Cluster) {
	cluster.Kubectl("create namespace tight")
	cluster.Kubectl("-n tight create quota small --hard=pods=2")
	cluster.Expect("quota -n tight", "{.status.used.pods}", "0")
	cluster.Kubectl("-n tight create deployment web --image=nginx:1 --replicas=3")
	cluster.Expect("deploy -n tight", `{.status.availableReplicas}/{.status.conditions[?(@.type=="ReplicaFailure")].reason}`,
		"2/FailedCreate")
	cluster.Kubectl("-n tight delete quota small")
	cluster.Expect("deploy -n tight", `{.status.availableReplicas}/{.status.conditions[?(@.type=="ReplicaFailure")].reason}`, "3/")
	cluster.Kubectl("-n tight delete deploy web")
	cluster.Expect("pods -n tight", namePath)
}

func drainWithBudget(t *testing.T, cluster *harness.Cluster) {
	cluster.Apply(deployment("guarded", "replicas: 6"))
	cluster.Kubectl("rollout status deploy/guarded")
	cluster.Kubectl("create pdb guarded --selector=app=guarded --min-available=6")
	cluster.Expect("pdb", "{.status.currentHealthy}", "6")
	blocked := cluster.Try("", "kubectl", "drain", "node-0", "--timeout=1s")
	requireContains(t, blocked.Stderr, "disruption budget")
	cluster.Expect("nodes", "{.spec.taints[*].key}", "node.kubernetes.io/unschedulable")

	cluster.Kubectl(`patch pdb guarded -p {"spec":{"minAvailable":5}}`)
	checkEveryPodEvent(t, cluster, "guarded", func() { cluster.Kubectl("drain node-0") }, func(pods podsByName) bool {
		ready := 0
		drained := true
		for _, pod := range pods {
			if pod.Active() && pod.Ready {
				ready++
			}
			drained = drained && pod.NodeName != "node-0"
		}
		if ready < 5 {
			t.Fatalf("only %d pods were ready", ready)
		}
		return drained && ready == 6
	})
	cluster.Kubectl("uncordon node-0")
	cluster.Expect("nodes", "{.spec.taints[*].key}")
	cluster.Kubectl("delete deploy/guarded pdb/guarded")
}

func namespaceDeletion(_ *testing.T, cluster *harness.Cluster) {
	cluster.Kubectl("create namespace doomed")
	cluster.Kubectl("-n doomed create deployment web --image=nginx:1 --replicas=5")
	cluster.Kubectl("-n doomed rollout status deploy/web")
	cluster.Kubectl("delete namespace doomed")
	cluster.Expect("deploy,rs,pods -n doomed", namePath)
}

func nodeSelectorMatchedLater(t *testing.T, cluster *harness.Cluster) {
	cluster.Apply(workload("Deployment", "picky", "replicas: 2", "nodeSelector: {disk: ssd}"))
	cluster.Expect("pods -l app=picky", "{.status.phase}/{.status.conditions[0].reason}", repeat(2, "Pending/Unschedulable")...)
	harness.Eventually(t, func() error {
		events := cluster.Kubectl("events --types=Warning")
		if !strings.Contains(events, "3 node(s) didn't match Pod's node affinity/selector") {
			return fmt.Errorf("no FailedScheduling event:\n%s", events)
		}
		return nil
	})
	cluster.Kubectl("label node node-1 disk=ssd")
	cluster.Expect("pods -l app=picky", nodePath, "node-1", "node-1")
	cluster.Kubectl("delete deploy/picky")
}

func jobCompletes(t *testing.T, cluster *harness.Cluster) {
	cluster.Kubectl("create job once --image=busybox")
	cluster.Kubectl("wait job/once --for=condition=Complete --timeout=2m")
	logs := cluster.Try("", "kubectl", "logs", "job/once")
	requireContains(t, logs.Stderr, "simulated nodes run no containers")
}
