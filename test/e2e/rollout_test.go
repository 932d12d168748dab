package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster-k8s/muster/test/harness"
)

// workloadKinds has one workload of each kind that supports steps. Each has 10 pods on a cluster of 10 nodes.
var workloadKinds = []struct{ kind, ref, spec string }{
	{"Deployment", "deploy/web", "replicas: 10"},
	{"StatefulSet", "sts/db", "replicas: 10, podManagementPolicy: Parallel, updateStrategy: {rollingUpdate: {maxUnavailable: 3}}"},
	{"DaemonSet", "ds/agent", "updateStrategy: {rollingUpdate: {maxUnavailable: 3}}"},
}

func TestCanariesThroughKubectl(t *testing.T) {
	onOneCluster(t, []string{"--nodes", "10"},
		subtest{"each kind pauses, and can be promoted, aborted and retried", canaryCommands},
		subtest{"kubectl commands work in the middle of a canary", kubectlMidCanary},
		subtest{"a Helm upgrade can be repeated in the middle of a canary", helmMidCanary},
		subtest{"Helm installs, upgrades and rolls back, with a hook", helmWithAHook},
	)
}

func canaryCommands(t *testing.T, cluster *harness.Cluster) {
	for _, target := range workloadKinds {
		_, name, _ := strings.Cut(target.ref, "/")
		pods := "pods -l app=" + name
		const steps = `muster.dev/steps: "3, pause, 50%, pause"`
		cluster.Apply(annotatedWorkload(target.kind, name, target.spec, steps, "nginx:1"))
		cluster.Kubectl("rollout status " + target.ref)
		cluster.Apply(annotatedWorkload(target.kind, name, target.spec, steps, "nginx:2"))
		requireContains(t, requireExitCode(t, cluster, harness.ExitPaused, "", "muster rollout status "+target.ref),
			"Next: muster rollout promote "+target.ref+" --revision 2 --step 2")
		cluster.Expect(pods, imagePath, canaryMix(7, "nginx:1", 3, "nginx:2")...)
		requireContains(t, requireExitCode(t, cluster, 1, "", "kubectl rollout status --timeout=1s "+target.ref),
			"Waiting for", "timed out")
		requireContains(t, cluster.Muster("rollout", "list"), target.ref, "Paused", "2/4: pause", "1 → 2", "3/10")

		promote := "muster rollout promote " + target.ref + " --revision 2 --step 2"
		requireExitCode(t, cluster, 0, "", promote)
		requireExitCode(t, cluster, harness.ExitPaused, "", "muster rollout status "+target.ref)
		requireContains(t, requireExitCode(t, cluster, 1, "", promote), "it is at step 4, not 2")
		cluster.Expect(pods, imagePath, canaryMix(5, "nginx:1", 5, "nginx:2")...)

		cluster.Muster("rollout", "abort", target.ref)
		cluster.Expect(pods, imagePath, repeat(10, "nginx:1")...)
		requireContains(t, requireExitCode(t, cluster, harness.ExitStuck, "", "muster rollout status "+target.ref),
			"revert it at its source")
		if target.kind == "Deployment" {
			requireContains(t, requireExitCode(t, cluster, 1, "", "kubectl rollout status "+target.ref), "exceeded its progress deadline")
		}

		cluster.Muster("rollout", "retry", target.ref)
		var status struct {
			SchemaVersion, Step int
			Reason              string
			Pods                struct{ Updated int }
		}
		result := cluster.Try("", "muster", "rollout", "status", target.ref, "-o", "json")
		err := json.Unmarshal([]byte(result.Stdout), &status)
		if err != nil || fmt.Sprint(status, result.ExitCode) != "{1 2 Paused {3}} 4" {
			t.Fatalf("%+v, %v", result, err)
		}
		cluster.Muster("rollout", "promote", "--full", target.ref)
		cluster.Kubectl("rollout status " + target.ref)
		cluster.Kubectl("wait --for=condition=MusterRollout " + target.ref)
		cluster.Expect(pods, imagePath, repeat(10, "nginx:2")...)
		harness.Eventually(t, func() error {
			reasons := cluster.Get("events --field-selector involvedObject.name="+name, "{.reason}")
			for _, want := range []string{
				"RolloutStep", "RolloutPaused", "RolloutPromoted", "RolloutAborted", "RolloutRetried", "RolloutComplete",
			} {
				if !slices.Contains(reasons, want) {
					return fmt.Errorf("no %s event among %v", want, slices.Compact(reasons))
				}
			}
			return nil
		})
		cluster.Kubectl("delete " + target.ref)
	}
}

func kubectlMidCanary(t *testing.T, cluster *harness.Cluster) {
	const pods = "pods -l app=shop"
	const steps = `muster.dev/steps: "3, pause"`
	expectPaused := func(images ...string) {
		t.Helper()
		requireExitCode(t, cluster, harness.ExitPaused, "", "muster rollout status deploy/shop")
		cluster.Expect(pods, imagePath, images...)
	}
	cluster.Apply(annotatedWorkload("Deployment", "shop", "replicas: 10", steps, "nginx:1"))
	cluster.Kubectl("expose deploy/shop")
	cluster.Kubectl("rollout status deploy/shop")
	cluster.Apply(annotatedWorkload("Deployment", "shop", "replicas: 10", steps, "nginx:2"))
	expectPaused(canaryMix(7, "nginx:1", 3, "nginx:2")...)
	cluster.Expect("endpointslices -l kubernetes.io/service-name=shop",
		"{.endpoints[?(@.conditions.ready==true)].targetRef.name}", cluster.Get(pods, namePath)...)

	before := cluster.Get(pods, uidPath)
	cluster.Apply(annotatedWorkload("Deployment", "shop", "replicas: 10", steps, "nginx:2"))
	cluster.Kubectl("rollout pause deploy/shop")
	expectPaused(canaryMix(7, "nginx:1", 3, "nginx:2")...)
	cluster.Kubectl("rollout resume deploy/shop")
	expectPaused(canaryMix(7, "nginx:1", 3, "nginx:2")...)
	cluster.Expect(pods, uidPath, before...)

	// kubectl scale writes to the scale subresource, as a HorizontalPodAutoscaler does.
	cluster.Kubectl("scale deploy/shop --replicas=3")
	expectPaused(canaryMix(1, "nginx:1", 2, "nginx:2")...)
	cluster.Kubectl("scale deploy/shop --replicas=5")
	expectPaused(canaryMix(2, "nginx:1", 3, "nginx:2")...)

	cluster.Kubectl("rollout undo deploy/shop")
	cluster.Kubectl("rollout status deploy/shop")
	cluster.Expect(pods, imagePath, repeat(5, "nginx:1")...)
	requireContains(t, cluster.Kubectl("get deploy/shop -o yaml"), "status.muster.dev/progress")
	cluster.Kubectl("set image deploy/shop app=nginx:3")
	expectPaused(canaryMix(2, "nginx:1", 3, "nginx:3")...)
	cluster.Kubectl("rollout restart deploy/shop")
	expectPaused(canaryMix(2, "nginx:1", 3, "nginx:3")...)

	// Promote with kubectl alone, by the annotation that docs/rollouts.md describes.
	newest := cluster.Kubectl(`get rs -l app=shop --sort-by=.metadata.annotations.deployment\.kubernetes\.io/revision ` +
		`-o jsonpath={.items[-1].metadata.name}={.items[-1].metadata.annotations.status\.muster\.dev/pause}`)
	replicaSet, pause, _ := strings.Cut(newest, "=")
	cluster.Kubectl("annotate rs/" + replicaSet + " status.muster.dev/promote=" + pause)
	cluster.Kubectl("rollout status deploy/shop")
	cluster.Expect(pods, imagePath, repeat(5, "nginx:3")...)
}

func TestABadReleaseIsRolledBack(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--nodes", "10")
	const annotations = `muster.dev/steps: "2, pause 1s", muster.dev/on-failure: rollback`
	release := func(image, outcome string) (all string) {
		for _, target := range workloadKinds {
			_, name, _ := strings.Cut(target.ref, "/")
			manifest := annotatedWorkload(target.kind, name, target.spec, annotations, image)
			all += strings.Replace(manifest, "200ms", "200ms, sim.muster.dev/outcome: "+outcome, 1) + "---"
		}
		return all
	}
	cluster.Apply(release("nginx:1", "ready"))
	for _, target := range workloadKinds {
		cluster.Kubectl("rollout status " + target.ref)
	}
	pods, err := cluster.Client.CoreV1().Pods("default").Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	cluster.Apply(release("nginx:bad", "crash-loop"))
	const specs = "{.metadata.name}/{.spec.template.spec.containers[0].image}/{.metadata.generation}"
	for _, target := range workloadKinds {
		requireContains(t, requireExitCode(t, cluster, harness.ExitStuck, "", "muster rollout status "+target.ref),
			"is aborted", "CrashLoopBackOff after 3 restarts")
	}
	cluster.Expect("pods", imagePath, repeat(30, "nginx:1")...)
	cluster.Expect("deploy,sts,ds", specs, "web/nginx:bad/2", "db/nginx:bad/2", "agent/nginx:bad/2")
	requireContains(t, requireExitCode(t, cluster, harness.ExitStuck, "", "muster why"),
		"deploy/web is stuck", "sts/db is stuck", "ds/agent is stuck", "revert the template")

	// This pod marks the end of the watch events that are counted.
	cluster.Kubectl("run end --image=end")
	badPods := map[string]int{}
	for event := range pods.ResultChan() {
		pod := event.Object.(*corev1.Pod)
		if pod.Name == "end" {
			break
		}
		if event.Type == watch.Added && pod.Spec.Containers[0].Image == "nginx:bad" {
			badPods[pod.Labels["app"]]++
		}
	}
	pods.Stop()
	if fmt.Sprint(badPods) != "map[agent:2 db:2 web:2]" {
		t.Errorf("pods of the bad release: %v", badPods)
	}

	// The rollback survives a restart, and another apply of the same bad release.
	cluster.Muster("down", "--dir", cluster.Dir)
	cluster.Up()
	requireContains(t, requireExitCode(t, cluster, harness.ExitStuck, release("nginx:bad", "crash-loop"), "muster apply -f -"),
		"is aborted")
	cluster.Expect("pods -l app", imagePath, repeat(30, "nginx:1")...)
}

func TestStepsAreRefusedUnlessMusterRunsTheController(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	web := annotatedWorkload("Deployment", "web", "", `muster.dev/steps: "1, pause"`, "nginx:1")
	requireContains(t, requireExitCode(t, cluster, 1, web, "muster apply -f -"),
		":4: Deployment web: Muster's Deployment controller is not running", "Nothing was applied")

	run := cluster.StartMuster("deployment,replicaset")
	cluster.Expect("lease -n kube-system --field-selector metadata.name=muster-controllers",
		`{.metadata.annotations.status\.muster\.dev/controllers}`, "deployment,replicaset")
	agent := annotatedWorkload("DaemonSet", "agent", "", `muster.dev/steps: "1"`, "nginx:1")
	requireContains(t, requireExitCode(t, cluster, 1, agent, "muster apply -f -"), "DaemonSet controller is not running")
	requireContains(t, requireExitCode(t, cluster, 1, strings.Replace(web, "pause", "puase", 1), "muster apply -f -"),
		`step 2, "puase"`)
	requireExitCode(t, cluster, 0, web, "muster apply --wait=false -f -")

	_ = run.Process.Signal(syscall.SIGTERM)
	cluster.Expect("lease -n kube-system --field-selector metadata.name=muster-controllers", "{.spec.holderIdentity}")
	requireExitCode(t, cluster, 1, web, "muster apply -f -")
}
