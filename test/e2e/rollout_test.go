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

// stepped returns a manifest with rollout annotations, which are in YAML's flow style.
func stepped(kind, name, spec, annotations, image string) string {
	manifest := strings.Replace(workload(kind, name, spec, ""), "{name: "+name+"}", "{name: "+name+", annotations: {"+annotations+"}}", 1)
	return strings.Replace(manifest, "nginx:1", image, 1)
}

func mix(stable int, stableImage string, canary int, canaryImage string) []string {
	return append(times(stable, stableImage), times(canary, canaryImage)...)
}

// requireStatus runs a program, and returns all that it printed.
func requireStatus(t *testing.T, c *harness.Cluster, status int, stdin, command string) string {
	t.Helper()
	words := strings.Fields(command)
	outcome := c.Try(stdin, words[0], words[1:]...)
	if outcome.Status != status {
		t.Fatalf("%s: exit status %d, want %d\n%s%s", command, outcome.Status, status, outcome.Stdout, outcome.Stderr)
	}
	return outcome.Stdout + outcome.Stderr
}

var threeKinds = []struct{ kind, ref, spec string }{
	{"Deployment", "deploy/web", "replicas: 10"},
	{"StatefulSet", "sts/db", "replicas: 10, podManagementPolicy: Parallel, updateStrategy: {rollingUpdate: {maxUnavailable: 3}}"},
	{"DaemonSet", "ds/agent", "updateStrategy: {rollingUpdate: {maxUnavailable: 3}}"},
}

func TestCanariesThroughKubectl(t *testing.T) {
	onOneCluster(t, []string{"--nodes", "10"},
		subtest{"each kind is held, promoted, aborted and retried", canaryVerbs},
		subtest{"the usual tools behave mid-canary", toolsMidCanary},
		subtest{"a Helm upgrade can be repeated mid-canary", helmMidCanary},
		subtest{"Helm installs, upgrades and rolls back, with a hook", helmWithAHook},
	)
}

func canaryVerbs(t *testing.T, c *harness.Cluster) {
	for _, k := range threeKinds {
		_, name, _ := strings.Cut(k.ref, "/")
		pods, steps := "pods -l app="+name, `muster.dev/steps: "3, pause, 50%, pause"`
		c.Apply(stepped(k.kind, name, k.spec, steps, "nginx:1"))
		c.Kubectl("rollout status " + k.ref)
		c.Apply(stepped(k.kind, name, k.spec, steps, "nginx:2"))
		requireText(t, requireStatus(t, c, 4, "", "muster rollout status "+k.ref), "Next: muster rollout promote "+k.ref+" --revision 2 --step 2")
		c.Expect(pods, imagePath, mix(7, "nginx:1", 3, "nginx:2")...)
		requireText(t, requireStatus(t, c, 1, "", "kubectl rollout status --timeout=1s "+k.ref), "Waiting for", "timed out")
		requireText(t, c.Muster("rollout", "list"), k.ref, "Paused", "2/4: pause", "1 → 2", "3/10")

		promote := "muster rollout promote " + k.ref + " --revision 2 --step 2"
		requireStatus(t, c, 0, "", promote)
		requireStatus(t, c, 4, "", "muster rollout status "+k.ref)
		requireText(t, requireStatus(t, c, 1, "", promote), "it is at step 4, not 2")
		c.Expect(pods, imagePath, mix(5, "nginx:1", 5, "nginx:2")...)

		c.Muster("rollout", "abort", k.ref)
		c.Expect(pods, imagePath, times(10, "nginx:1")...)
		requireText(t, requireStatus(t, c, 3, "", "muster rollout status "+k.ref), "revert it at its source")
		if k.kind == "Deployment" {
			requireText(t, requireStatus(t, c, 1, "", "kubectl rollout status "+k.ref), "exceeded its progress deadline")
		}

		c.Muster("rollout", "retry", k.ref)
		var status struct {
			SchemaVersion, Step int
			Reason              string
			Pods                struct{ Updated int }
		}
		outcome := c.Try("", "muster", "rollout", "status", k.ref, "-o", "json")
		if err := json.Unmarshal([]byte(outcome.Stdout), &status); err != nil || fmt.Sprint(status, outcome.Status) != "{1 2 Paused {3}} 4" {
			t.Fatalf("%+v, %v", outcome, err)
		}
		c.Muster("rollout", "promote", "--full", k.ref)
		c.Kubectl("rollout status " + k.ref)
		c.Kubectl("wait --for=condition=MusterRollout " + k.ref)
		c.Expect(pods, imagePath, times(10, "nginx:2")...)
		harness.Eventually(t, func() error {
			reasons := c.Get("events --field-selector involvedObject.name="+name, "{.reason}")
			for _, want := range []string{"RolloutStep", "RolloutPaused", "RolloutPromoted", "RolloutAborted", "RolloutRetried", "RolloutComplete"} {
				if !slices.Contains(reasons, want) {
					return fmt.Errorf("no %s event among %v", want, slices.Compact(reasons))
				}
			}
			return nil
		})
		c.Kubectl("delete " + k.ref)
	}
}

func toolsMidCanary(t *testing.T, c *harness.Cluster) {
	const pods, steps = "pods -l app=shop", `muster.dev/steps: "3, pause"`
	restsAt := func(images ...string) {
		t.Helper()
		requireStatus(t, c, 4, "", "muster rollout status deploy/shop")
		c.Expect(pods, imagePath, images...)
	}
	c.Apply(stepped("Deployment", "shop", "replicas: 10", steps, "nginx:1"))
	c.Kubectl("expose deploy/shop")
	c.Kubectl("rollout status deploy/shop")
	c.Apply(stepped("Deployment", "shop", "replicas: 10", steps, "nginx:2"))
	restsAt(mix(7, "nginx:1", 3, "nginx:2")...)
	c.Expect("endpointslices -l kubernetes.io/service-name=shop", "{.endpoints[?(@.conditions.ready==true)].targetRef.name}", c.Get(pods, namePath)...)

	before := c.Get(pods, uidPath)
	c.Apply(stepped("Deployment", "shop", "replicas: 10", steps, "nginx:2"))
	c.Kubectl("rollout pause deploy/shop")
	restsAt(mix(7, "nginx:1", 3, "nginx:2")...)
	c.Kubectl("rollout resume deploy/shop")
	restsAt(mix(7, "nginx:1", 3, "nginx:2")...)
	c.Expect(pods, uidPath, before...)

	// An HPA writes through the scale subresource, as this does.
	c.Kubectl("scale deploy/shop --replicas=3")
	restsAt(mix(1, "nginx:1", 2, "nginx:2")...)
	c.Kubectl("scale deploy/shop --replicas=5")
	restsAt(mix(2, "nginx:1", 3, "nginx:2")...)

	c.Kubectl("rollout undo deploy/shop")
	c.Kubectl("rollout status deploy/shop")
	c.Expect(pods, imagePath, times(5, "nginx:1")...)
	requireText(t, c.Kubectl("get deploy/shop -o yaml"), "status.muster.dev/progress")
	c.Kubectl("set image deploy/shop app=nginx:3")
	restsAt(mix(2, "nginx:1", 3, "nginx:3")...)
	c.Kubectl("rollout restart deploy/shop")
	restsAt(mix(2, "nginx:1", 3, "nginx:3")...)

	// The documented patch.
	set, pause, _ := strings.Cut(c.Kubectl(`get rs -l app=shop --sort-by=.metadata.annotations.deployment\.kubernetes\.io/revision `+
		`-o jsonpath={.items[-1].metadata.name}={.items[-1].metadata.annotations.status\.muster\.dev/pause}`), "=")
	c.Kubectl("annotate rs/" + set + " status.muster.dev/promote=" + pause)
	c.Kubectl("rollout status deploy/shop")
	c.Expect(pods, imagePath, times(5, "nginx:3")...)
}

// chart writes a Helm chart with the given templates, and returns Helm's path and the chart's.
func TestABadReleaseIsRolledBack(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--nodes", "10")
	release := func(image, outcome string) (all string) {
		for _, k := range threeKinds {
			manifest := stepped(k.kind, k.ref[strings.Index(k.ref, "/")+1:], k.spec, `muster.dev/steps: "2, pause 1s", muster.dev/on-failure: rollback`, image)
			all += strings.Replace(manifest, "200ms", "200ms, sim.muster.dev/outcome: "+outcome, 1) + "---"
		}
		return all
	}
	c.Apply(release("nginx:1", "ready"))
	for _, k := range threeKinds {
		c.Kubectl("rollout status " + k.ref)
	}
	pods, err := c.Client.CoreV1().Pods("default").Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	c.Apply(release("nginx:bad", "crash-loop"))
	const specs = "{.metadata.name}/{.spec.template.spec.containers[0].image}/{.metadata.generation}"
	for _, k := range threeKinds {
		requireText(t, requireStatus(t, c, 3, "", "muster rollout status "+k.ref), "is aborted", "CrashLoopBackOff after 3 restarts")
	}
	c.Expect("pods", imagePath, times(30, "nginx:1")...)
	c.Expect("deploy,sts,ds", specs, "web/nginx:bad/2", "db/nginx:bad/2", "agent/nginx:bad/2")
	requireText(t, requireStatus(t, c, 3, "", "muster why"), "deploy/web is stuck", "sts/db is stuck", "ds/agent is stuck", "revert the template")

	c.Kubectl("run end --image=end")
	bad := map[string]int{}
	for event := range pods.ResultChan() {
		pod := event.Object.(*corev1.Pod)
		if pod.Name == "end" {
			break
		}
		if event.Type == watch.Added && pod.Spec.Containers[0].Image == "nginx:bad" {
			bad[pod.Labels["app"]]++
		}
	}
	if pods.Stop(); fmt.Sprint(bad) != "map[agent:2 db:2 web:2]" {
		t.Errorf("pods of the bad release: %v", bad)
	}

	// It stays there through a restart, and a repeated apply.
	c.Muster("down", "--dir", c.Dir)
	c.Up()
	requireText(t, requireStatus(t, c, 3, release("nginx:bad", "crash-loop"), "muster apply -f -"), "is aborted")
	c.Expect("pods -l app", imagePath, times(30, "nginx:1")...)
}

func TestStepsThatNothingWouldHonourAreRefused(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--bare")
	web := stepped("Deployment", "web", "", `muster.dev/steps: "1, pause"`, "nginx:1")
	requireText(t, requireStatus(t, c, 1, web, "muster apply -f -"), ":4: Deployment web: Muster's Deployment controller is not running", "Nothing was applied")

	run := c.StartMuster("deployment,replicaset")
	c.Expect("lease -n kube-system --field-selector metadata.name=muster-controllers", `{.metadata.annotations.status\.muster\.dev/controllers}`, "deployment,replicaset")
	requireText(t, requireStatus(t, c, 1, stepped("DaemonSet", "agent", "", `muster.dev/steps: "1"`, "nginx:1"), "muster apply -f -"), "DaemonSet controller is not running")
	requireText(t, requireStatus(t, c, 1, strings.Replace(web, "pause", "puase", 1), "muster apply -f -"), `step 2, "puase"`)
	requireStatus(t, c, 0, web, "muster apply --wait=false -f -")

	_ = run.Process.Signal(syscall.SIGTERM)
	c.Expect("lease -n kube-system --field-selector metadata.name=muster-controllers", "{.spec.holderIdentity}")
	requireStatus(t, c, 1, web, "muster apply -f -")
}
