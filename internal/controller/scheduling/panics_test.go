package scheduling_test

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-k8s/muster/internal/controller/scheduling/config"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/testing/transcript"
	"github.com/muster-k8s/muster/scheduler"
)

// brokenPlugin panics in one of its methods, for the pods labelled app=bad. It is its own filter and scorer.
type brokenPlugin struct {
	namedPlugin
	method *string
	pod    *scheduler.Shape
}

func (p brokenPlugin) reach(method string, pod *scheduler.Shape) brokenPlugin {
	if *p.method == method && pod.Pod.Labels["app"] == "bad" {
		panic("oops in " + method)
	}
	p.pod = pod
	return p
}

func (brokenPlugin) Scope() scheduler.Scope { return scheduler.DomainScope }

func (p brokenPlugin) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	return p.reach("PreFilter", pod), nil
}

func (p brokenPlugin) PreScore(pod *scheduler.Shape, _ scheduler.Cluster) scheduler.Scorer {
	return p.reach("PreScore", pod)
}

func (p brokenPlugin) Stamp(pod *scheduler.Shape) uint64 {
	p.reach("Stamp", pod)
	return 0
}

func (p brokenPlugin) Filter(*scheduler.Node) *scheduler.Rejection {
	p.reach("Filter", p.pod)
	return nil
}

func (p brokenPlugin) Score(*scheduler.Node) int64 {
	p.reach("Score", p.pod)
	return 0
}

func (p brokenPlugin) Class(node *scheduler.Node) uint64 {
	p.reach("Class", p.pod)
	return uint64(node.Index)
}

func (p brokenPlugin) Track(*scheduler.Node)        { p.reach("Track", p.pod) }
func (p brokenPlugin) Survey([]scheduler.Candidate) { p.reach("Survey", p.pod) }
func (p brokenPlugin) Normalize([]int64)            { p.reach("Normalize", p.pod) }

func TestAPanicInAFilterOrAScorerFailsOnlyItsPod(t *testing.T) {
	for _, name := range []string{"Stamp", "PreFilter", "PreScore", "Track", "Class", "Filter", "Survey", "Score", "Normalize"} {
		t.Run(name, func(t *testing.T) {
			method := name
			session := transcript.NewSession(1)
			session.Register(register(brokenPlugin{method: &method}))
			expect(t, session, "nodes 2\nsettle quiet\napply pod/bad labels={app: bad}\napply pod/good", "")

			// The sim driver returns at each panic. The engine goes on, as it does in the live driver.
			end := session.Sim.Now().Add(time.Minute)
			never := func() bool { return false }
			panics := 0
			for err := session.Sim.Run(end, never); err != nil; err = session.Sim.Run(end, never) {
				if !strings.Contains(err.Error(), "panic: oops in "+name) {
					t.Fatal(err)
				}
				panics++
			}
			if panics < 2 || len(session.Sim.Engine().Stopped()) > 0 {
				t.Fatalf("after %d panics, %q are stopped", panics, session.Sim.Engine().Stopped())
			}
			expect(t, session, "pods good", "Ready")
			expect(t, session, "pods bad", "Pending")

			method = ""
			expect(t, session, "wait 2m\npods bad", "Ready")
		})
	}
}

func TestAPanicInAPluginsConstructorRejectsTheConfiguration(t *testing.T) {
	broken := scheduler.Registration{Name: "Outside", New: func([]byte) (scheduler.Plugin, error) { panic("oops") }}
	_, err := config.Config{Plugins: []scheduler.Registration{broken}}.Options(cluster.NewView())
	if err == nil || !strings.Contains(err.Error(), "plugin Outside: panic: oops") {
		t.Errorf("got %v", err)
	}
}
