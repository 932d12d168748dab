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

const planClusters = 3

// Each scenario is planned, and then carried out under stock's controllers and scheduler.
func TestPlansPredictStock(t *testing.T) {
	for shard := range planClusters {
		t.Run(fmt.Sprint("cluster ", shard), func(t *testing.T) {
			t.Parallel()
			c := harness.Up(t, "--bare")
			c.StartStock("--node-monitor-grace-period=10s", "--node-monitor-period=1s")
			c.StartKubelets("--node-monitor-grace-period=10s")
			c.Apply(planFixtures)
			for i, scenario := range planScenarios() {
				if i%planClusters == shard {
					t.Run(scenario.name, func(t *testing.T) { scenario.run(t, c.In(t), fmt.Sprint("scenario-", i)) })
				}
			}
		})
	}
}

// tally is what a plan and the real cluster must agree on, for one workload.
type tally struct{ Available, Removed int }

type prediction struct {
	Verdict   string
	TieBreak  bool
	Workloads []struct {
		Name                                           string
		MinAvailable, EndAvailable, Evicted, Preempted int
	}
}

func (s planScenario) run(t *testing.T, c *harness.Cluster, namespace string) {
	in := " -n " + namespace
	c.Kubectl("create namespace " + namespace)
	c.Muster("node", "add", "--count=3", "--cpu=4")
	defer func() {
		c.Kubectl("delete deploy,sts,ds,rs,pdb --all" + in)
		c.Kubectl("delete pods --all --force" + in)
		c.Kubectl("delete nodes --all")
		c.Expect("pods"+in, "{.metadata.name}")
	}()
	c.Expect("nodes", "{.spec.taints}")
	c.Expect("serviceaccounts"+in, "{.metadata.name}", "default")
	c.Run(s.before, "kubectl", strings.Fields("apply -f -"+in)...)
	pods := c.WatchPods(namespace)
	harness.Eventually(t, func() error { return complete(c, in) })
	pods.AwaitRest(t, func() error { return nil })
	pods.Reset()

	predicted := s.plan(t, c, in)
	drained := s.carryOut(c, in)
	want := map[string]tally{}
	for _, w := range predicted.Workloads {
		want[w.Name] = tally{w.EndAvailable, w.Evicted + w.Preempted}
	}
	pods.AwaitRest(t, func() error {
		got := tallies(pods, want)
		if !maps.Equal(got, want) {
			return fmt.Errorf("stock ends with %+v, and the plan with %+v", got, want)
		}
		if s.lose != "" {
			recountDaemons(c, in)
		}
		if err := cmp.Or(complete(c, in), drained()); (err == nil) != (predicted.Verdict == "ok") {
			return fmt.Errorf("the plan says %s, and stock: %v", predicted.Verdict, err) //nolint:errorlint // it may be nil
		}
		return nil
	})
	for _, w := range predicted.Workloads {
		if lowest := pods.Counts()[w.Name].Lowest; lowest < w.MinAvailable {
			t.Errorf("%s fell to %d available pods, and the plan's lowest is %d", w.Name, lowest, w.MinAvailable)
		}
	}
}

func (s planScenario) plan(t *testing.T, c *harness.Cluster, in string) (predicted prediction) {
	args := "plan -o json" + in
	if s.after != "" {
		args += " -f -"
	}
	if s.drain != "" {
		args += " --drain " + s.drain
	}
	if s.add > 0 {
		args += fmt.Sprintf(" --add-nodes %d --like node-0", s.add)
	}
	if s.lose != "" {
		args += " --lose-zone " + c.Kubectl("get node "+s.lose+` -o jsonpath={.metadata.labels.topology\.kubernetes\.io/zone}`)
	}
	outcome := c.Try(s.after, "muster", strings.Fields(args)...)
	if err := json.Unmarshal([]byte(outcome.Stdout), &predicted); err != nil || predicted.Verdict != s.verdict || predicted.TieBreak ||
		outcome.Status != map[string]int{"ok": 0, "stuck": 3}[s.verdict] {
		t.Fatalf("the plan should say %s: %v, %+v", s.verdict, err, outcome)
	}
	return predicted
}

// carryOut makes the change, and returns a check that its drain, if it has one, is over.
func (s planScenario) carryOut(c *harness.Cluster, in string) (drained func() error) {
	if s.add > 0 {
		c.Muster("node", "add", fmt.Sprint("--count=", s.add), "--cpu=4", "--zone=zone-a")
		c.Expect("nodes", "{.spec.taints}")
	}
	if s.after != "" {
		c.Run(s.after, "kubectl", strings.Fields("apply -f -"+in)...)
	}
	if s.lose != "" {
		c.Muster("node", "fail", s.lose)
	}
	if s.drain == "" {
		return func() error { return nil }
	}
	c.Start("kubectl", "drain", s.drain, "--ignore-daemonsets")
	c.Expect("nodes", "{.spec.unschedulable}", "true")
	return func() error {
		if left := c.Get("pods -l app!=agent --field-selector spec.nodeName="+s.drain+in, "{.metadata.name}"); len(left) > 0 {
			return fmt.Errorf("%v are still on %s", left, s.drain)
		}
		return nil
	}
}

// recountDaemons has stock refresh each DaemonSet's status. It goes on counting a lost node
// whose taint came after its pod turned unready, until something touches the DaemonSet.
func recountDaemons(c *harness.Cluster, in string) {
	c.Kubectl(fmt.Sprint("annotate ds --all --overwrite recount=", time.Now().UnixNano(), in))
}

// complete asks kubectl whether every rollout is over.
func complete(c *harness.Cluster, in string) error {
	outcome := c.Try("", "kubectl", strings.Fields("rollout status deploy,sts,ds --watch=false"+in)...)
	if outcome.Status != 0 || strings.Contains(outcome.Stdout, "Waiting") {
		return errors.New(outcome.Stdout + outcome.Stderr)
	}
	return nil
}

// tallies covers the apps that the plan names, and any other that has lost a pod.
func tallies(pods *harness.PodWatch, planned map[string]tally) map[string]tally {
	got := map[string]tally{}
	for app := range planned {
		got[app] = tally{}
	}
	for app, count := range pods.Counts() {
		if _, named := planned[app]; named || count.Removed > 0 || count.Lowest != count.Ready {
			got[app] = tally{count.Ready, count.Removed}
		}
	}
	return got
}
