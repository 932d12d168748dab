package daemonset_test

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// Releases follow each other, some of them bad, while watches lag, answers are lost and
// the engine restarts. The bounds are checked after every write.
func TestUpdatesKeepTheirBounds(t *testing.T) {
	transcript.Check(t, 100, func(t *rapid.T, s *transcript.Session, run func(string, ...any)) {
		nodes, limit, surges := rapid.IntRange(1, 7).Draw(t, "nodes"), rapid.IntRange(1, 3).Draw(t, "limit"), rapid.Bool().Draw(t, "surges")
		strategy, floor, ceiling := fmt.Sprint("maxUnavailable=", limit), nodes-limit, nodes
		if surges {
			strategy, floor, ceiling = fmt.Sprint("maxUnavailable=0 maxSurge=", limit), nodes, nodes+limit
		}
		run("nodes %d\napply ds/agent %s minReady=%d stop-after=%ds\nsettle", nodes, strategy, rapid.IntRange(0, 2).Draw(t, "minReady"), rapid.IntRange(0, 2).Draw(t, "stop"))
		s.OnChange = func(event apiserver.Event) {
			if event.Kind != cluster.KindPod {
				return
			}
			count := transcript.Workloads(s.Sim.API)[0].Count("", s.Sim.Now())
			if count.Available < floor || count.Active > ceiling || !surges && count.Active+count.Terminating > nodes {
				t.Fatalf("%+v is outside %d to %d", count, floor, ceiling)
			}
		}
		for range rapid.IntRange(1, 3).Draw(t, "releases") {
			run("apply ds/agent image=v%d ready-after=%ds outcome=%s", rapid.IntRange(1, 3).Draw(t, "image"),
				rapid.IntRange(0, 3).Draw(t, "ready"), rapid.SampledFrom([]string{"ready", "ready", "never-ready"}).Draw(t, "outcome"))
			transcript.Disturb(t, run, "pod", "ds", "controllerrevision")
		}
		run("apply ds/agent image=last outcome=ready\nsettle")
		agent := transcript.Workloads(s.Sim.API)[0]
		if got := agent.Count("last", s.Sim.Now()); got.Available != nodes || len(agent.Pods) != nodes {
			t.Fatalf("it ended with %+v among %d pods", got, len(agent.Pods))
		}
	})
}

// The running sums are right if a new engine, which counts afresh, finds nothing to change.
func TestTheNodeStatusCacheNeverDrifts(t *testing.T) {
	transcript.Check(t, 60, func(t *rapid.T, s *transcript.Session, run func(string, ...any)) {
		run("nodes 4\napply ds/agent ready-after=1s minReady=1 stop-after=1s pod.nodeSelector={kubernetes.io/os: linux} %s",
			rapid.SampledFrom([]string{"", "maxUnavailable=0 maxSurge=1", "strategy.type=OnDelete"}).Draw(t, "strategy"))
		for range rapid.IntRange(1, 12).Draw(t, "changes") {
			run(rapid.SampledFrom([]string{
				"apply node:%d spec.taints=[{key: k, effect: NoSchedule}]", "apply node:%d spec.taints=[{key: k, effect: NoExecute}]",
				"apply node:%d spec.taints=null", "apply node:%d labels={kubernetes.io/os: other}", "apply node:%d labels={kubernetes.io/os: linux}",
				"nodes %d\ndelete node:1", "apply ds/agent image=v%d", "wait %ds",
			}).Draw(t, "change")+"\nwait 1s", rapid.IntRange(1, 3).Draw(t, "amount"))
		}
		run("settle quiet\nrestart\nsettle")
		if writes, _ := s.Run("writes"); writes != "none\n" {
			t.Fatalf("a new engine wrote:\n%s", writes)
		}
	})
}
