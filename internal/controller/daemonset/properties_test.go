package daemonset_test

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// The test applies a series of templates, some of which never become ready, while watches lag, responses are lost
// and the engine restarts. It checks the bounds after every write of a pod.
func TestUpdatesRespectMaxUnavailableAndMaxSurge(t *testing.T) {
	transcript.Check(t, 100, func(t *rapid.T, s *transcript.Session, run func(string, ...any)) {
		nodes := rapid.IntRange(1, 7).Draw(t, "nodes")
		limit := rapid.IntRange(1, 3).Draw(t, "limit")
		surges := rapid.Bool().Draw(t, "surges")
		strategy := fmt.Sprint("maxUnavailable=", limit)
		floor, ceiling := nodes-limit, nodes
		if surges {
			strategy = fmt.Sprint("maxUnavailable=0 maxSurge=", limit)
			floor, ceiling = nodes, nodes+limit
		}
		minReady := rapid.IntRange(0, 2).Draw(t, "minReady")
		stopAfter := rapid.IntRange(0, 2).Draw(t, "stop")
		run("nodes %d\napply ds/agent %s minReady=%d stop-after=%ds\nsettle", nodes, strategy, minReady, stopAfter)
		s.OnChange = func(event apiserver.Event) {
			if event.Kind != cluster.KindPod {
				return
			}
			count := transcript.Workloads(s.Sim.API)[0].Count("", s.Sim.Now())
			overlapsWithoutSurge := !surges && count.Active+count.Terminating > nodes
			if count.Available < floor || count.Active > ceiling || overlapsWithoutSurge {
				t.Fatalf("%+v is outside %d to %d", count, floor, ceiling)
			}
		}
		for range rapid.IntRange(1, 3).Draw(t, "releases") {
			image := rapid.IntRange(1, 3).Draw(t, "image")
			readyAfter := rapid.IntRange(0, 3).Draw(t, "ready")
			outcome := rapid.SampledFrom([]string{"ready", "ready", "never-ready"}).Draw(t, "outcome")
			run("apply ds/agent image=v%d ready-after=%ds outcome=%s", image, readyAfter, outcome)
			transcript.Disturb(t, run, "pod", "ds", "controllerrevision")
		}
		run("apply ds/agent image=last outcome=ready\nsettle")
		agent := transcript.Workloads(s.Sim.API)[0]
		if got := agent.Count("last", s.Sim.Now()); got.Available != nodes || len(agent.Pods) != nodes {
			t.Fatalf("it ended with %+v among %d pods", got, len(agent.Pods))
		}
	})
}

// A restarted engine builds the cache from scratch. If it writes nothing, the incremental updates were correct.
func TestTheNodeStatusCacheNeverDrifts(t *testing.T) {
	changes := []string{
		"apply node:%d spec.taints=[{key: k, effect: NoSchedule}]",
		"apply node:%d spec.taints=[{key: k, effect: NoExecute}]",
		"apply node:%d spec.taints=null",
		"apply node:%d labels={kubernetes.io/os: other}",
		"apply node:%d labels={kubernetes.io/os: linux}",
		"nodes %d\ndelete node:1",
		"apply ds/agent image=v%d",
		"wait %ds",
	}
	transcript.Check(t, 60, func(t *rapid.T, s *transcript.Session, run func(string, ...any)) {
		run("nodes 4\napply ds/agent ready-after=1s minReady=1 stop-after=1s pod.nodeSelector={kubernetes.io/os: linux} %s",
			rapid.SampledFrom([]string{"", "maxUnavailable=0 maxSurge=1", "strategy.type=OnDelete"}).Draw(t, "strategy"))
		for range rapid.IntRange(1, 12).Draw(t, "changes") {
			change := rapid.SampledFrom(changes).Draw(t, "change")
			amount := rapid.IntRange(1, 3).Draw(t, "amount")
			run(change+"\nwait 1s", amount)
		}
		run("settle quiet\nrestart\nsettle")
		if writes, _ := s.Run("writes"); writes != "none\n" {
			t.Fatalf("a new engine wrote:\n%s", writes)
		}
	})
}
