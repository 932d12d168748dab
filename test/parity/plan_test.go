package parity

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/test/harness"
)

const (
	planClusters = 3
	// stillFor is how long nothing may happen for the real cluster to count as at rest.
	stillFor = 1500 * time.Millisecond
)

// Each scenario is planned, and then carried out under stock's controllers and scheduler.
func TestPlansPredictStock(t *testing.T) {
	for shard := range planClusters {
		t.Run(fmt.Sprint("cluster ", shard), func(t *testing.T) {
			t.Parallel()
			c := harness.Up(t, "--bare")
			c.StartStock("--node-monitor-grace-period=10s", "--node-monitor-period=1s")
			c.Start("muster", "run", "--kubeconfig", c.Kubeconfig(), "--controllers", "simnodes", "--node-monitor-grace-period=10s")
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
	real := watchPods(t, c, namespace)
	harness.Eventually(t, func() error { return complete(c, in) })
	real.awaitRest(t, func() error { return nil })
	real.reset()

	predicted := s.plan(t, c, in)
	drained := s.carryOut(c, in)
	want := map[string]tally{}
	for _, w := range predicted.Workloads {
		want[w.Name] = tally{w.EndAvailable, w.Evicted + w.Preempted}
	}
	real.awaitRest(t, func() error {
		got := real.tallies(want)
		if !maps.Equal(got, want) {
			return fmt.Errorf("stock ends with %+v, and the plan with %+v", got, want)
		}
		if err := cmp.Or(complete(c, in), drained()); (err == nil) != (predicted.Verdict == "ok") {
			return fmt.Errorf("the plan says %s, and stock: %v", predicted.Verdict, err) //nolint:errorlint // it may be nil
		}
		return nil
	})
	real.mutex.Lock()
	defer real.mutex.Unlock()
	for _, w := range predicted.Workloads {
		if lowest := real.lowest[w.Name]; lowest < w.MinAvailable {
			t.Errorf("%s fell to %d available pods, and the plan's lowest is %d", w.Name, lowest, w.MinAvailable)
		}
	}
}

func (s planScenario) plan(t *testing.T, c *harness.Cluster, in string) (predicted prediction) {
	args := "plan -o json" + in
	for flags, given := range map[string]bool{
		" -f -": s.after != "", " --drain " + s.drain: s.drain != "", fmt.Sprintf(" --add-nodes %d --like node-0", s.add): s.add > 0,
	} {
		if given {
			args += flags
		}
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

// complete asks kubectl whether every rollout is over.
func complete(c *harness.Cluster, in string) error {
	outcome := c.Try("", "kubectl", strings.Fields("rollout status deploy,sts,ds --watch=false"+in)...)
	if outcome.Status != 0 || strings.Contains(outcome.Stdout, "Waiting") {
		return errors.New(outcome.Stdout + outcome.Stderr)
	}
	return nil
}

// podWatch counts the ready pods of each app after every change.
type podWatch struct {
	mutex   sync.Mutex
	ready   map[string]map[types.UID]bool
	removed map[string]map[types.UID]bool
	lowest  map[string]int
	changed time.Time
}

func watchPods(t *testing.T, c *harness.Cluster, namespace string) *podWatch {
	stream, err := c.Client.CoreV1().Pods(namespace).Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	w := &podWatch{ready: map[string]map[types.UID]bool{}, removed: map[string]map[types.UID]bool{}, lowest: map[string]int{}, changed: time.Now()}
	go func() {
		for event := range stream.ResultChan() {
			if pod, isPod := event.Object.(*corev1.Pod); isPod {
				w.observe(new(cluster.Compactor).Pod(pod), event.Type == watch.Deleted)
			}
		}
	}()
	return w
}

func (w *podWatch) observe(pod *cluster.Pod, gone bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	app := pod.GetLabels()["app"]
	if w.ready[app] == nil {
		w.ready[app], w.removed[app] = map[types.UID]bool{}, map[types.UID]bool{}
	}
	if delete(w.ready[app], pod.UID); pod.Ready && pod.Active() && !gone {
		w.ready[app][pod.UID] = true
	}
	if pod.Disruption != "" && pod.Deletion != nil {
		w.removed[app][pod.UID] = true
	}
	w.lowest[app], w.changed = min(w.lowest[app], len(w.ready[app])), time.Now()
}

func (w *podWatch) reset() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for app, pods := range w.ready {
		w.lowest[app] = len(pods)
	}
}

// tallies covers the apps that the plan names, and any other that has lost a pod.
func (w *podWatch) tallies(planned map[string]tally) map[string]tally {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	got := map[string]tally{}
	for app := range planned {
		got[app] = tally{}
	}
	for app, pods := range w.ready {
		if _, named := planned[app]; named || len(w.removed[app]) > 0 || w.lowest[app] != len(pods) {
			got[app] = tally{len(pods), len(w.removed[app])}
		}
	}
	return got
}

// awaitRest waits until the check holds and no pod has changed for a while, counting from now.
func (w *podWatch) awaitRest(t *testing.T, check func() error) {
	t.Helper()
	start := time.Now()
	harness.Eventually(t, func() error {
		w.mutex.Lock()
		still := min(time.Since(w.changed), time.Since(start))
		w.mutex.Unlock()
		if still < stillFor {
			return errors.New("pods keep changing")
		}
		return check()
	})
}
