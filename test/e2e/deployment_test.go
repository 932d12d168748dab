package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/test/harness"
)

// workload returns a manifest. spec and pod are further fields, in YAML's flow style.
func workload(kind, name, spec, pod string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s}
spec: {
  selector: {matchLabels: {app: %[2]s}},
  template: {
    metadata: {labels: {app: %[2]s}, annotations: {sim.muster.dev/ready-after: 200ms}},
    spec: {containers: [{name: app, image: "nginx:1", ports: [{containerPort: 80}]}], %[4]s}},
  %[3]s}
`, kind, name, spec, pod)
}

func deployment(name, spec string) string { return workload("Deployment", name, spec, "") }

const (
	imagePath = "{.spec.containers[0].image}"
	nodePath  = "{.spec.nodeName}"
	uidPath   = "{.metadata.uid}"
	namePath  = "{.metadata.name}"
)

func times(count int, word string) []string { return slices.Repeat([]string{word}, count) }

func requireText(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Fatalf("%q is missing from:\n%s", want, got)
		}
	}
}

// onOneCluster runs subtests one after another on the same cluster, since starting one takes seconds.
func onOneCluster(t *testing.T, args []string, subtests ...subtest) {
	t.Parallel()
	c := harness.Up(t, args...)
	for _, s := range subtests {
		t.Run(s.name, func(t *testing.T) { s.run(t, c.In(t)) })
	}
}

type subtest struct {
	name string
	run  func(*testing.T, *harness.Cluster)
}

func TestDeploymentsThroughKubectl(t *testing.T) {
	onOneCluster(t, []string{"--apiserver-arg", "service-node-port-range=30000-50000"},
		subtest{"six replicas spread evenly behind a NodePort", nodePortService},
		subtest{"the rollout verbs work", rolloutVerbs},
		subtest{"a rollout keeps its bounds at every instant", rolloutBounds},
		subtest{"a missed deadline fails rollout status", missedDeadline},
		subtest{"each cascade mode does its job", cascades},
		subtest{"a quota shows as ReplicaFailure", quotaFailure},
		subtest{"a drain respects a disruption budget", drainWithBudget},
		subtest{"a namespace can be deleted", namespaceDeletion},
		subtest{"labelling a node places pending pods", nodeSelection},
		subtest{"a Job completes", jobCompletes},
	)
}

func nodePortService(_ *testing.T, c *harness.Cluster) {
	c.Apply(deployment("nginx", "replicas: 6") + `---
{apiVersion: v1, kind: Service, metadata: {name: nginx}, spec: {type: NodePort, selector: {app: nginx}, ports: [{port: 80, nodePort: 48080}]}}`)
	c.Kubectl("rollout status deploy/nginx")
	c.Expect("pods -l app=nginx", nodePath, "node-0", "node-0", "node-1", "node-1", "node-2", "node-2")
	const slicesOfNginx = "endpointslices -l kubernetes.io/service-name=nginx"
	c.Expect(slicesOfNginx, "{.endpoints[?(@.conditions.ready==true)].targetRef.name}", c.Get("pods -l app=nginx", namePath)...)
	c.Expect(slicesOfNginx, "{.endpoints[*].addresses[0]}", slices.Compact(c.Get("pods -l app=nginx", "{.status.podIP}"))...)
	c.Kubectl("delete deploy/nginx service/nginx")
	c.Expect("pods -l app=nginx", namePath)
}

func rolloutVerbs(t *testing.T, c *harness.Cluster) {
	rollTo := func(command string, images ...string) {
		t.Helper()
		c.Kubectl(command)
		c.Kubectl("rollout status deploy/web")
		c.Expect("pods -l app=web", imagePath, images...)
	}
	c.Apply(deployment("web", "replicas: 2"))
	rollTo("scale deploy/web --replicas=3", times(3, "nginx:1")...)
	rollTo("set image deploy/web app=nginx:2", times(3, "nginx:2")...)
	c.Kubectl("annotate deploy/web kubernetes.io/change-cause=second")
	c.Kubectl("rollout status deploy/web")
	requireText(t, strings.Join(strings.Fields(c.Kubectl("rollout history deploy/web")), " "), "1 <none> 2 second")
	rollTo("rollout undo deploy/web", times(3, "nginx:1")...)
	c.Expect("rs -l app=web", `{.metadata.annotations.deployment\.kubernetes\.io/revision}`, "2", "3")

	c.Kubectl("rollout pause deploy/web")
	c.Kubectl("set image deploy/web app=nginx:3")
	c.Kubectl("scale deploy/web --replicas=4")
	c.Expect("pods -l app=web", imagePath, times(4, "nginx:1")...)
	c.Expect("deploy --field-selector metadata.name=web", `{.status.conditions[?(@.type=="Progressing")].reason}`, "DeploymentPaused")
	rollTo("rollout resume deploy/web", times(4, "nginx:3")...)

	before := c.Get("pods -l app=web", uidPath)
	rollTo("rollout restart deploy/web", times(4, "nginx:3")...)
	for _, uid := range c.Get("pods -l app=web", uidPath) {
		if slices.Contains(before, uid) {
			t.Errorf("pod %s outlived a restart", uid)
		}
	}
	harness.Eventually(t, func() error {
		if described := c.Kubectl("describe deploy/web"); !strings.Contains(described, "deployment-controller") {
			return fmt.Errorf("no event is shown:\n%s", described)
		}
		return nil
	})
	c.Kubectl("delete deploy/web")
}

// checkEveryInstant calls check with the pods of an app after each change to one,
// from now until act has returned and done is true of them.
func checkEveryInstant(t *testing.T, c *harness.Cluster, app string, act func(), check func(pods map[string]*cluster.Pod) (done bool)) {
	t.Helper()
	options := metav1.ListOptions{LabelSelector: "app=" + app}
	list, err := c.Client.CoreV1().Pods("default").List(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	var compactor cluster.Compactor
	pods := map[string]*cluster.Pod{}
	for i := range list.Items {
		pods[list.Items[i].Name] = compactor.Pod(&list.Items[i])
	}
	act()
	options.ResourceVersion, options.TimeoutSeconds = list.ResourceVersion, new(int64(harness.Patience.Seconds()))
	history, err := c.Client.CoreV1().Pods("default").Watch(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	defer history.Stop()
	for event := range history.ResultChan() {
		pod := event.Object.(*corev1.Pod)
		if pods[pod.Name] = compactor.Pod(pod); event.Type == watch.Deleted {
			delete(pods, pod.Name)
		}
		if check(pods) {
			return
		}
	}
	t.Fatal("the pods never reached their goal")
}

func rolloutBounds(t *testing.T, c *harness.Cluster) {
	c.Apply(deployment("bounded", "replicas: 3, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 1}}"))
	c.Kubectl("rollout status deploy/bounded")
	for _, image := range []string{"nginx:2", "nginx:3", "nginx:4"} {
		checkEveryInstant(t, c, "bounded", func() { c.Kubectl("set image deploy/bounded app=" + image) }, func(pods map[string]*cluster.Pod) bool {
			active, available, done := 0, 0, 0
			for _, pod := range pods {
				if !pod.Active() {
					continue
				}
				if active++; pod.Ready {
					available++
				}
				if pod.Ready && pod.Spec().Containers[0].Image == image {
					done++
				}
			}
			if active > 4 || available < 2 {
				t.Fatalf("rolling to %s: %d pods, %d available", image, active, available)
			}
			return done == 3 && len(pods) == 3
		})
	}
	c.Kubectl("delete deploy/bounded")
}

func missedDeadline(t *testing.T, c *harness.Cluster) {
	stuck := strings.Replace(deployment("stuck", "progressDeadlineSeconds: 1"), "ready-after: 200ms", "outcome: crash-loop", 1)
	if outcome := c.Try(stuck, "muster", "apply", "-f", "-"); outcome.Status != 3 {
		t.Errorf("muster apply: got %+v, want exit status 3", outcome)
	}
	outcome := c.Try("", "kubectl", "rollout", "status", "deploy/stuck")
	requireText(t, outcome.Stderr, "exceeded its progress deadline")
	c.Expect("pods -l app=stuck", "{..state.waiting.reason}", "CrashLoopBackOff")
	c.Kubectl("delete deploy/stuck")
}

func cascades(_ *testing.T, c *harness.Cluster) {
	manifest := deployment("owned", "replicas: 2")
	c.Apply(manifest)
	c.Kubectl("rollout status deploy/owned")
	pods := c.Get("pods -l app=owned", uidPath)

	c.Kubectl("delete deploy/owned --cascade=orphan")
	c.Expect("rs -l app=owned", "{.kind}{.metadata.ownerReferences}", "ReplicaSet")
	c.Apply(manifest)
	c.Kubectl("rollout status deploy/owned")
	c.Expect("pods -l app=owned", uidPath, pods...)

	for _, mode := range []string{"foreground", "background"} {
		c.Apply(manifest)
		c.Kubectl("rollout status deploy/owned")
		c.Kubectl("delete deploy/owned --cascade=" + mode)
		c.Expect("rs,pods -l app=owned", namePath)
	}
}

func quotaFailure(_ *testing.T, c *harness.Cluster) {
	c.Kubectl("create namespace tight")
	c.Kubectl("-n tight create quota small --hard=pods=2")
	c.Expect("quota -n tight", "{.status.used.pods}", "0")
	c.Kubectl("-n tight create deployment web --image=nginx:1 --replicas=3")
	c.Expect("deploy -n tight", `{.status.availableReplicas}/{.status.conditions[?(@.type=="ReplicaFailure")].reason}`, "2/FailedCreate")
	c.Kubectl("-n tight delete quota small")
	c.Expect("deploy -n tight", `{.status.availableReplicas}/{.status.conditions[?(@.type=="ReplicaFailure")].reason}`, "3/")
	c.Kubectl("-n tight delete deploy web")
	c.Expect("pods -n tight", namePath)
}

func drainWithBudget(t *testing.T, c *harness.Cluster) {
	c.Apply(deployment("guarded", "replicas: 6"))
	c.Kubectl("rollout status deploy/guarded")
	c.Kubectl("create pdb guarded --selector=app=guarded --min-available=6")
	c.Expect("pdb", "{.status.currentHealthy}", "6")
	blocked := c.Try("", "kubectl", "drain", "node-0", "--timeout=1s")
	requireText(t, blocked.Stderr, "disruption budget")
	c.Expect("nodes", "{.spec.taints[*].key}", "node.kubernetes.io/unschedulable")

	c.Kubectl(`patch pdb guarded -p {"spec":{"minAvailable":5}}`)
	checkEveryInstant(t, c, "guarded", func() { c.Kubectl("drain node-0") }, func(pods map[string]*cluster.Pod) bool {
		ready, drained := 0, true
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
	c.Kubectl("uncordon node-0")
	c.Expect("nodes", "{.spec.taints[*].key}")
	c.Kubectl("delete deploy/guarded pdb/guarded")
}

func namespaceDeletion(_ *testing.T, c *harness.Cluster) {
	c.Kubectl("create namespace doomed")
	c.Kubectl("-n doomed create deployment web --image=nginx:1 --replicas=5")
	c.Kubectl("-n doomed rollout status deploy/web")
	c.Kubectl("delete namespace doomed")
	c.Expect("deploy,rs,pods -n doomed", namePath)
}

func nodeSelection(t *testing.T, c *harness.Cluster) {
	c.Apply(workload("Deployment", "picky", "replicas: 2", "nodeSelector: {disk: ssd}"))
	c.Expect("pods -l app=picky", "{.status.phase}/{.status.conditions[0].reason}", times(2, "Pending/Unschedulable")...)
	harness.Eventually(t, func() error {
		if events := c.Kubectl("events --types=Warning"); !strings.Contains(events, "3 node(s) didn't match Pod's node affinity/selector") {
			return fmt.Errorf("no FailedScheduling event:\n%s", events)
		}
		return nil
	})
	c.Kubectl("label node node-1 disk=ssd")
	c.Expect("pods -l app=picky", nodePath, "node-1", "node-1")
	c.Kubectl("delete deploy/picky")
}

func jobCompletes(t *testing.T, c *harness.Cluster) {
	c.Kubectl("create job once --image=busybox")
	c.Kubectl("wait job/once --for=condition=Complete --timeout=2m")
	logs := c.Try("", "kubectl", "logs", "job/once")
	requireText(t, logs.Stderr, "simulated nodes run no containers")
}
