package scheduling_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster-k8s/muster/internal/controller/scheduling/config"
	"github.com/muster-k8s/muster/internal/controller/scheduling/schedulingtest"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/testing/transcript"
	"github.com/muster-k8s/muster/scheduler"
)

// namedPlugin has a name but no extension point. The other test plugins embed it.
type namedPlugin struct{}

func (namedPlugin) Name() string { return "Outside" }

func register(plugin scheduler.Plugin) scheduler.Registration {
	return scheduler.Registration{Name: plugin.Name(), New: func([]byte) (scheduler.Plugin, error) { return plugin, nil }}
}

func rigWithPlugin(registration scheduler.Registration, nodes int) *schedulingtest.Rig {
	return rigWith(config.Config{Plugins: []scheduler.Registration{registration}}, nodes)
}

func expect(t *testing.T, session *transcript.Session, commands, want string) {
	t.Helper()
	if got, err := session.Run(commands); err != nil || !strings.Contains(got, want) {
		t.Fatalf("after\n%s\ngot %v and\n%s\nwant %q", commands, err, got, want)
	}
}

// oneNodePlugin accepts only the node that choose returns. It declares no scope, so its result may change at
// any time.
type oneNodePlugin struct {
	namedPlugin
	choose func(*scheduler.Shape) string
}

type nameFilter string

func (p oneNodePlugin) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	return nameFilter(p.choose(pod)), nil
}

func (f nameFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	if node.Object.Name == string(f) {
		return nil
	}
	return &scheduler.Rejection{Reasons: []string{"node(s) were not chosen"}}
}

func TestAPluginWithoutAScopeIsCalledForEveryPod(t *testing.T) {
	var want string
	rig := rigWithPlugin(register(oneNodePlugin{choose: func(*scheduler.Shape) string { return want }}), 5)
	for i, node := range []string{"node-3", "node-3", "node-0", "", "node-4"} {
		want = node
		if got := rig.Place(podRequesting(fmt.Sprint("alike-", i), 10)); got != want {
			t.Errorf("pod %d went to %q, want %q", i, got, want)
		}
	}
}

func TestAPluginCanAskForWholePods(t *testing.T) {
	registration := register(oneNodePlugin{choose: func(pod *scheduler.Shape) string { return pod.Pod.Annotations["node"] }})
	registration.WholePods = true
	session := transcript.NewSession(1)
	session.Register(registration)
	expect(t, session, "nodes 5\napply pod/picky annotations.node=node-2\nsettle quiet\npods", "node-2  Ready")
}

// pairPlugin permits pods only once two are reserved. Its Reserve returns refusal or, if panics is set, panics
// with it.
type pairPlugin struct {
	namedPlugin
	reserved []string
	refusal  error
	panics   bool
}

func (p *pairPlugin) Reserve(pod scheduler.Placement) error {
	p.reserved = append(p.reserved, pod.Name)
	if p.panics {
		panic(p.refusal)
	}
	return p.refusal
}

func (p *pairPlugin) Unreserve(pod scheduler.Placement) {
	p.reserved = slices.DeleteFunc(p.reserved, func(name string) bool { return name == pod.Name })
	if p.panics {
		panic("again")
	}
}

func (p *pairPlugin) Permit(scheduler.Placement) (time.Duration, error) {
	if len(p.reserved) < 2 {
		return time.Minute, nil
	}
	return 0, nil
}

func TestPermitHoldsAPodUntilItsPluginAgrees(t *testing.T) {
	session := transcript.NewSession(1)
	session.Register(register(&pairPlugin{}))
	expect(t, session, "nodes 1\napply pod/first\nwait 59s\npods", "first  v1  -  Pending")
	expect(t, session, "get pod/first status.nominatedNodeName", "nominatedNodeName=node-0")
	expect(t, session, "wait 1s\nget pod/first status.nominatedNodeName", "nominatedNodeName=null")
	expect(t, session, "wait 1s\nevents FailedScheduling", `running Permit plugin "Outside": no permit after 1m0s`)
	expect(t, session, "wait 10s\napply pod/second\nwait 1s\npods", "first  v1  node-0  Ready\nsecond  v1  node-0  Ready")
}

func TestARefusedReservationIsUndoneAndTriedAgain(t *testing.T) {
	for message, panics := range map[string]bool{"no licence left": false, "panic: no licence left": true} {
		plugin := &pairPlugin{refusal: errors.New("no licence left"), panics: panics}
		session := transcript.NewSession(1)
		session.Register(register(plugin))
		expect(t, session, "nodes 1\napply pod/first\napply pod/second\nwait 5s\nevents FailedScheduling",
			`running Reserve plugin "Outside": `+message)
		if len(plugin.reserved) > 0 {
			t.Errorf("%v are still reserved", plugin.reserved)
		}
		plugin.refusal = nil
		plugin.panics = false
		expect(t, session, "wait 15s\npods", "first  v1  node-0  Ready\nsecond  v1  node-0  Ready")
	}
}

// stampedPlugin lets its results be cached until its choice of node changes.
type stampedPlugin struct{ oneNodePlugin }

func (stampedPlugin) Scope() scheduler.Scope              { return scheduler.NodeScope }
func (p stampedPlugin) Stamp(pod *scheduler.Shape) uint64 { return uint64(len(p.choose(pod))) }

func TestAPodIsRetriedIfAPluginCanChangeItsResultWithoutAnEvent(t *testing.T) {
	var want string
	chooser := oneNodePlugin{choose: func(*scheduler.Shape) string { return want }}
	for _, plugin := range []scheduler.Plugin{chooser, stampedPlugin{chooser}} {
		session := transcript.NewSession(1)
		session.Register(register(plugin))
		want = ""
		expect(t, session, "nodes 1\nwait 1m\napply pod/web\nwait 1m\npods", "Pending")
		want = "node-0"
		expect(t, session, "wait 5m\npods", "node-0  Ready")
	}
}

func TestAPluginWithNoExtensionPointIsRefused(t *testing.T) {
	_, err := config.Config{Plugins: []scheduler.Registration{register(namedPlugin{})}}.Options(cluster.NewView())
	if err == nil || !strings.Contains(err.Error(), "Outside would never be called") {
		t.Errorf("got %v", err)
	}
}

type noopPreBind struct{ namedPlugin }

func (noopPreBind) PreBind(context.Context, scheduler.Placement) error { return nil }

func TestPreBindIsAStageBeforeTheBind(t *testing.T) {
	rig := rigWithPlugin(register(noopPreBind{}), 1)
	pod := podRequesting("web", 10)
	rig.Put(pod)
	var verbs []effect.Verb
	for _, stage := range rig.Decide(pod).Stages {
		verbs = append(verbs, stage[0].Verb)
	}
	if !slices.Equal(verbs, []effect.Verb{effect.VerbCall, effect.VerbBind}) {
		t.Errorf("the stages are %v", verbs)
	}
}

// lastNodePlugin prefers the last of 1,000 nodes.
type lastNodePlugin struct{ namedPlugin }

func (p lastNodePlugin) PreScore(*scheduler.Shape, scheduler.Cluster) scheduler.Scorer { return p }
func (lastNodePlugin) Score(node *scheduler.Node) int64 {
	if node.Object.Name == "node-999" {
		return scheduler.MaxScore
	}
	return 0
}

func TestEveryNodeIsScoredUnlessASampleIsAskedFor(t *testing.T) {
	for configuration, seesLast := range map[schedulingtest.Configuration]bool{"": true, "percentageOfNodesToScore: 20": false} {
		parsed := configuration.Parse(t)
		parsed.Plugins = []scheduler.Registration{register(lastNodePlugin{})}
		got := rigWith(parsed, 1000).Place(podRequesting("web", 10))
		if got == "" || (got == "node-999") != seesLast {
			t.Errorf("with %q, the pod went to %q", configuration, got)
		}
	}
}

// reasonlessPlugin rejects the pods labelled app=urgent on every node but node-0, and gives no reason.
type reasonlessPlugin struct{ namedPlugin }

func (p reasonlessPlugin) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	if pod.Pod.Labels["app"] != "urgent" {
		return nil, nil
	}
	return p, nil
}

func (reasonlessPlugin) Filter(node *scheduler.Node) *scheduler.Rejection {
	if node.Object.Name == "node-0" {
		return nil
	}
	return &scheduler.Rejection{}
}

func TestPreemptionSkipsANodeThatAPluginRejectsWithoutAReason(t *testing.T) {
	session := transcript.NewSession(1)
	session.Register(register(reasonlessPlugin{}))
	expect(t, session, `nodes 3 cpu=1
		apply pc/high value=10
		apply filler replicas=3 cpu=1
		settle
		apply pod/urgent labels={app: urgent} cpu=1 pod.priorityClassName=high
		settle
		pods urgent`, "urgent  v1  node-0  Ready")
}
