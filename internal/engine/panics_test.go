package engine_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim"
	"github.com/muster-k8s/muster/internal/engine"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// binder is a tiny scheduler that puts one pod on each node. Like the real one, it keeps an index of its own and
// assumes its binds.
type binder struct {
	view  *cluster.View
	bugs  *bugs
	podOn map[string]string
	// nodes counts the nodes, to show whether the index is right.
	nodes int
}

// bugs say when a binder panics. Every instance shares them.
type bugs struct {
	// observePanics is how many more times Observe panics at the node "poison".
	observePanics  int
	rollBackPanics int
	// preBind makes an outside call precede each bind.
	preBind bool
	// latest is the instance that last reconciled a key.
	latest *binder
}

func (*binder) Name() string            { return "binder" }
func (*binder) Watches() []cluster.Kind { return []cluster.Kind{cluster.KindNode, cluster.KindPod} }

func (b *binder) Observe(change cluster.Change, queue *effect.Queue) {
	if change.Ref().Name == "poison" && b.bugs.observePanics > 0 {
		b.bugs.observePanics--
		panic("oops")
	}
	if change.Kind == cluster.KindNode && change.Old == nil {
		b.nodes++
	}
	if pod, isPod := change.New.(*cluster.Pod); isPod && pod.NodeName != "" {
		b.podOn[pod.NodeName] = pod.Name
	}
	for _, pod := range b.view.Pods.All() {
		queue.Add(pod.Ref())
	}
}

func (b *binder) Decide(key cluster.Ref, _ controller.Input) (d effect.Decision) {
	b.bugs.latest = b
	pod := b.view.Pods.Get(key.Namespace, key.Name)
	for _, name := range b.podOn {
		if name == key.Name {
			return d
		}
	}
	for _, node := range b.view.Nodes.All() {
		if node.Name != "poison" && b.podOn[node.Name] == "" {
			b.podOn[node.Name] = pod.Name
			if b.bugs.preBind {
				d.Then(effect.MakeCall(pod, effect.Call{Request: effect.PreBind{}}))
			}
			d.Then(effect.Bind(pod, node.Name))
			break
		}
	}
	return d
}

func (b *binder) RollBack(key cluster.Ref, _ *effect.Queue) {
	if b.bugs.rollBackPanics > 0 {
		b.bugs.rollBackPanics--
		panic("oops")
	}
	for node, name := range b.podOn {
		if name == key.Name {
			delete(b.podOn, node)
		}
	}
}

// buggyCluster runs a binder, and beside it a healthy controller of nodes.
type buggyCluster struct {
	*sim.Cluster
	t *testing.T
	bugs
	// healthyKeys are the nodes that the healthy controller has reconciled.
	healthyKeys []string
}

func newBuggyCluster(t *testing.T) *buggyCluster {
	c := &buggyCluster{t: t}
	build := func(view *cluster.View) []controller.Controller {
		return []controller.Controller{
			&binder{view: view, bugs: &c.bugs, podOn: map[string]string{}},
			scripted{decided: &c.healthyKeys},
		}
	}
	answerSlowly := func(effect.CallRequest) sim.CallAnswer { return sim.CallAnswer{Duration: time.Hour} }
	c.Cluster = sim.New(sim.Options{Build: build, AnswerCall: answerSlowly})
	return c
}

func (c *buggyCluster) create(object cluster.APIObject) {
	c.t.Helper()
	if _, err := c.API.Do(new(effect.Create(object))); err != nil {
		c.t.Fatal(err)
	}
}

func (c *buggyCluster) createNode(name string) {
	c.create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

func (c *buggyCluster) createPod(name string) {
	c.create(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}})
}

// runFor carries on after each panic, which the sim driver returns as an error, and requires so many of them.
func (c *buggyCluster) runFor(duration time.Duration, wantPanics int) {
	c.t.Helper()
	panics := 0
	for err := c.RunFor(duration); err != nil; err = c.RunFor(duration) {
		count := strings.Count(err.Error(), "panic: oops")
		panics += count
		if count == 0 || panics > wantPanics {
			c.t.Fatal(err)
		}
	}
	if panics != wantPanics {
		c.t.Fatalf("got %d panics, want %d", panics, wantPanics)
	}
}

// requireNodes checks the node of each pod, in the order of the pods' names.
func (c *buggyCluster) requireNodes(want ...string) {
	c.t.Helper()
	var got []string
	for _, pod := range c.API.List(cluster.KindPod) {
		got = append(got, pod.(*corev1.Pod).Spec.NodeName)
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("the pods are on %q, want %q", got, want)
	}
}

func TestAControllerIsRebuiltAfterAPanicInObserve(t *testing.T) {
	c := newBuggyCluster(t)
	c.observePanics = 1
	c.createNode("one")
	c.createNode("poison")
	c.createPod("a")
	c.runFor(time.Second, 1)
	c.createNode("two")
	c.createPod("b")
	c.runFor(time.Second, 0)
	c.requireNodes("one", "two")
	if c.latest.nodes != 3 {
		t.Errorf("the controller's index has %d nodes, want 3", c.latest.nodes)
	}
}

func TestAControllerIsRebuiltAfterAPanicInRollBack(t *testing.T) {
	c := newBuggyCluster(t)
	c.rollBackPanics = 1
	c.Intercept = func(request *engine.Request, send func() engine.Result) engine.Result {
		if request.Verb == effect.VerbBind && c.rollBackPanics > 0 {
			return engine.Result{Err: errors.New("timed out")}
		}
		return send()
	}
	c.createNode("one")
	c.createPod("a")
	c.runFor(time.Minute, 1)
	c.requireNodes("one")
}

func TestARebuiltSchedulerWaitsToSeeTheBindsOfTheOldOne(t *testing.T) {
	c := newBuggyCluster(t)
	c.createPod("b")
	c.runFor(time.Second, 0)

	// The pod b is bound while the view lags, and the watch then delivers only the pod a, which was created before that.
	c.Stalled[cluster.KindPod] = true
	c.createPod("a")
	unbound := c.API.List(cluster.KindPod)
	c.createNode("one")
	c.runFor(time.Second, 0)
	c.requireNodes("", "one")
	c.Engine().Observe(cluster.KindPod, new(cluster.Compactor).Compact(unbound[0]), c.Now())

	c.observePanics = 1
	c.createNode("poison")
	c.runFor(time.Minute, 1)
	c.requireNodes("", "one")

	c.Stalled[cluster.KindPod] = false
	c.createNode("two")
	c.runFor(time.Minute, 0)
	c.requireNodes("two", "one")
}

func TestASlowCallDoesNotDelayTheRebuilding(t *testing.T) {
	c := newBuggyCluster(t)
	c.preBind = true
	c.createNode("one")
	c.createPod("b")
	c.runFor(time.Second, 0)

	c.preBind = false
	c.observePanics = 1
	c.createNode("poison")
	c.createPod("a")
	c.runFor(time.Second, 1)
	requireOnePodBound := func() {
		t.Helper()
		isBound := func(pod cluster.APIObject) bool { return pod.(*corev1.Pod).Spec.NodeName != "" }
		if pods := c.API.List(cluster.KindPod); isBound(pods[0]) == isBound(pods[1]) {
			t.Fatalf("exactly one pod must have the node, but whether each is bound is %t", isBound(pods[0]))
		}
	}
	requireOnePodBound()
	// The abandoned call returns, and must not be followed by its bind.
	c.runFor(2*time.Hour, 0)
	requireOnePodBound()
}

func TestAControllerThatPanicsAgainIsStoppedAndTheOthersGoOn(t *testing.T) {
	c := newBuggyCluster(t)
	c.observePanics = 2
	c.createNode("poison")
	c.runFor(time.Second, 2)
	c.createNode("one")
	c.createPod("a")
	c.runFor(time.Hour, 0)
	c.requireNodes("")
	if stopped := c.Engine().Stopped(); !slices.Equal(stopped, []string{"binder"}) {
		t.Errorf("the stopped controllers are %q", stopped)
	}
	if want := []string{"poison", "one"}; !slices.Equal(c.healthyKeys, want) {
		t.Errorf("the other controller reconciled %q, want %q", c.healthyKeys, want)
	}
}

func TestOnlyPanicsThatAreCloseTogetherStopAController(t *testing.T) {
	for gap, wantStopped := range map[time.Duration]bool{9 * time.Minute: true, 11 * time.Minute: false} {
		c := newBuggyCluster(t)
		c.observePanics = 1
		c.createNode("poison")
		c.runFor(gap, 1)
		c.observePanics = 1
		if _, err := c.API.Do(new(effect.Delete(c.API.Get(cluster.NodeRef("poison"))))); err != nil {
			t.Fatal(err)
		}
		c.runFor(time.Second, 1)
		if stopped := len(c.Engine().Stopped()) > 0; stopped != wantStopped {
			t.Errorf("after two panics %s apart, stopped is %t", gap, stopped)
		}
	}
}

// panicsOnce makes a real controller panic after it has observed some changes, and so after it has updated its indexes.
type panicsOnce struct {
	controller.Controller
	countdown *int
}

func (p panicsOnce) Observe(change cluster.Change, queue *effect.Queue) {
	p.Controller.Observe(change, queue)
	*p.countdown--
	if *p.countdown == 0 {
		panic("oops")
	}
}

// The oracle is the same scenario without a panic.
func TestEveryRealControllerCarriesOnOnceRebuilt(t *testing.T) {
	manifests := transcript.NewSession(1)
	_, err := manifests.Run(`nodes 3
		apply web replicas=6 ready-after=2s
		apply rc/old replicas=2
		apply sts/db replicas=3
		apply ds/agent`)
	if err != nil {
		t.Fatal(err)
	}
	gates, _ := registry.ParseGates("")
	config := registry.Config{Controllers: registry.All(), Gates: gates}
	run := func(index, countdown, wantPanics int) string {
		c := &buggyCluster{t: t}
		c.Cluster = sim.New(sim.Options{Build: func(view *cluster.View) []controller.Controller {
			controllers := config.Build(view)
			controllers[index] = panicsOnce{controllers[index], &countdown}
			return controllers
		}})
		c.Latency = 200 * time.Millisecond
		for _, kind := range cluster.AllKinds() {
			for _, object := range manifests.Sim.API.List(kind) {
				c.create(object)
			}
		}
		c.runFor(time.Minute, wantPanics)
		return transcript.Digest(c.API)
	}
	want := run(0, 0, 0)
	for index, name := range config.Controllers {
		for _, countdown := range []int{1, 5, 12, 30} {
			if diff := cmp.Diff(want, run(index, countdown, 1)); diff != "" {
				t.Errorf("after %s panicked at change %d:\n%s", name, countdown, diff)
			}
		}
	}
}
