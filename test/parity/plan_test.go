package parity

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/muster-k8s/muster/test/harness"
)

// planClusters is how many clusters share the scenarios and run in parallel.
const planClusters = 3

// Each scenario is planned, and then carried out under stock's controllers and scheduler. The result must
// match the plan.
func TestPlansPredictWhatStockDoes(t *testing.T) {
	for shard := range planClusters {
		t.Run(fmt.Sprint("cluster ", shard), func(t *testing.T) {
			t.Parallel()
			cluster := harness.Up(t, "--bare")
			cluster.StartStock("--node-monitor-grace-period=10s", "--node-monitor-period=1s")
			cluster.StartKubelets("--node-monitor-grace-period=10s")
			cluster.Apply(sharedFixtures)
			for i, scenario := range planScenarios() {
				if i%planClusters == shard {
					t.Run(scenario.name, func(t *testing.T) { scenario.run(t, cluster.ForSubtest(t), fmt.Sprint("scenario-", i)) })
				}
			}
		})
	}
}

// podCounts holds the final figures of one workload, on which the plan and the real cluster must agree.
type podCounts struct{ Available, Disrupted int }

// prediction is the part of the output of "muster plan -o json" that is checked.
type prediction struct {
	Verdict   string
	TieBreak  bool
	Workloads []struct {
		Name                                           string
		MinAvailable, EndAvailable, Evicted, Preempted int
	}
}

func (s planScenario) run(t *testing.T, cluster *harness.Cluster, namespace string) {
	namespaceFlag := " -n " + namespace
	cluster.Kubectl("create namespace " + namespace)
	cluster.Muster("node", "add", "--count=3", "--cpu=4")
	defer func() {
		cluster.Kubectl("delete deploy,sts,ds,rs,pdb --all" + namespaceFlag)
		cluster.Kubectl("delete pods --all --force" + namespaceFlag)
		cluster.Kubectl("delete nodes --all")
		cluster.Expect("pods"+namespaceFlag, "{.metadata.name}")
	}()
	cluster.Expect("nodes", "{.spec.taints}")
	cluster.Expect("serviceaccounts"+namespaceFlag, "{.metadata.name}", "default")
	cluster.Run(s.before, "kubectl", strings.Fields("apply -f -"+namespaceFlag)...)
	pods := cluster.WatchPods(namespace)
	harness.Eventually(t, func() error { return checkRolloutsComplete(cluster, namespaceFlag) })
	pods.AwaitQuiet(t, func() error { return nil })
	pods.Reset()

	predicted := s.plan(t, cluster, namespaceFlag)
	drained := s.carryOut(cluster, namespaceFlag)
	want := map[string]podCounts{}
	for _, workload := range predicted.Workloads {
		want[workload.Name] = podCounts{workload.EndAvailable, workload.Evicted + workload.Preempted}
	}
	pods.AwaitQuiet(t, func() error {
		got := observedCounts(pods, want)
		if !maps.Equal(got, want) {
			return fmt.Errorf("stock ends with %+v, and the plan with %+v", got, want)
		}
		if s.loseNode != "" {
			refreshDaemonSetStatuses(cluster, namespaceFlag)
		}
		rolloutsErr := checkRolloutsComplete(cluster, namespaceFlag)
		drainErr := drained()
		if err := cmp.Or(rolloutsErr, drainErr); (err == nil) != (predicted.Verdict == "ok") {
			return fmt.Errorf("the plan says %s, and stock: %v", predicted.Verdict, err) //nolint:errorlint // err may be nil.
		}
		return nil
	})
	for _, workload := range predicted.Workloads {
		if lowest := pods.Counts()[workload.Name].MinReady; lowest < workload.MinAvailable {
			t.Errorf("%s fell to %d available pods, and the plan's lowest is %d", workload.Name, lowest, workload.MinAvailable)
		}
	}
}

func (s planScenario) plan(t *testing.T, cluster *harness.Cluster, namespaceFlag string) (predicted prediction) {
	args := "plan -o json" + namespaceFlag
	if s.after != "" {
		args += " -f -"
	}
	if s.drainNode != "" {
		args += " --drain " + s.drainNode
	}
	if s.addNodes > 0 {
		args += fmt.Sprintf(" --add-nodes %d --like node-0", s.addNodes)
	}
	if s.loseNode != "" {
		zone := cluster.Kubectl("get node " + s.loseNode + ` -o jsonpath={.metadata.labels.topology\.kubernetes\.io/zone}`)
		args += " --lose-zone " + zone
	}
	result := cluster.Try(s.after, "muster", strings.Fields(args)...)
	wantExitCode := 0
	if s.verdict == "stuck" {
		wantExitCode = harness.ExitStuck
	}
	err := json.Unmarshal([]byte(result.Stdout), &predicted)
	if err != nil || predicted.Verdict != s.verdict || predicted.TieBreak || result.ExitCode != wantExitCode {
		t.Fatalf("the plan should say %s: %v, %+v", s.verdict, err, result)
	}
	return predicted
}

// carryOut makes the scenario's change to the real cluster. The returned function gives an error for as long
// as a drain is unfinished.
func (s planScenario) carryOut(cluster *harness.Cluster, namespaceFlag string) (drained func() error) {
	if s.addNodes > 0 {
		cluster.Muster("node", "add", fmt.Sprint("--count=", s.addNodes), "--cpu=4", "--zone=zone-a")
		cluster.Expect("nodes", "{.spec.taints}")
	}
	if s.after != "" {
		cluster.Run(s.after, "kubectl", strings.Fields("apply -f -"+namespaceFlag)...)
	}
	if s.loseNode != "" {
		cluster.Muster("node", "fail", s.loseNode)
	}
	if s.drainNode == "" {
		return func() error { return nil }
	}
	cluster.Start("kubectl", "drain", s.drainNode, "--ignore-daemonsets")
	cluster.Expect("nodes", "{.spec.unschedulable}", "true")
	return func() error {
		left := cluster.Get("pods -l app!=agent --field-selector spec.nodeName="+s.drainNode+namespaceFlag, "{.metadata.name}")
		if len(left) > 0 {
			return fmt.Errorf("%v are still on %s", left, s.drainNode)
		}
		return nil
	}
}

// refreshDaemonSetStatuses annotates each DaemonSet, so that stock reconciles it. If a lost node's pod
// becomes unready before the node is tainted, stock keeps counting that node until the DaemonSet next
// changes.
func refreshDaemonSetStatuses(cluster *harness.Cluster, namespaceFlag string) {
	cluster.Kubectl(fmt.Sprint("annotate ds --all --overwrite recount=", time.Now().UnixNano(), namespaceFlag))
}

// checkRolloutsComplete returns an error unless "kubectl rollout status" says that every rollout has
// finished.
func checkRolloutsComplete(cluster *harness.Cluster, namespaceFlag string) error {
	result := cluster.Try("", "kubectl", strings.Fields("rollout status deploy,sts,ds --watch=false"+namespaceFlag)...)
	if result.ExitCode != 0 || strings.Contains(result.Stdout, "Waiting") {
		return errors.New(result.Stdout + result.Stderr)
	}
	return nil
}

// observedCounts returns the real counts of the apps in the plan, and of any other app that has lost a pod.
func observedCounts(pods *harness.PodWatch, planned map[string]podCounts) map[string]podCounts {
	got := map[string]podCounts{}
	for app := range planned {
		got[app] = podCounts{}
	}
	for app, count := range pods.Counts() {
		if _, named := planned[app]; named || count.Disrupted > 0 || count.MinReady != count.Ready {
			got[app] = podCounts{count.Ready, count.Disrupted}
		}
	}
	return got
}
