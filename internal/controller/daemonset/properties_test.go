package daemonset_test

import (
	"fmt"
	"slices"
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
		"apply ds/agent image=large%d cpu=%[1]d",
		"apply rs/filler cpu=1 replicas=%d0",
		"apply rs/filler cpu=1 replicas=%d",
		"apply node:%d annotations={sim.muster.dev/failed: \"true\"}\nwait 70s",
		"apply node:%d annotations={sim.muster.dev/failed: \"false\"}\nwait 70s",
		"wait %ds",
	}
	transcript.Check(t, 60, func(t *rapid.T, s *transcript.Session, run func(string, ...any)) {
		run("nodes 4 cpu=4")
		run("apply ds/agent ready-after=1s minReady=1 stop-after=1s pod.nodeSelector={kubernetes.io/os: linux} %s %s",
			rapid.SampledFrom([]string{"", "maxUnavailable=0 maxSurge=1", "strategy.type=OnDelete"}).Draw(t, "strategy"),
			rapid.SampledFrom([]string{"", "on-failure=hold", "on-failure=rollback", `steps="2, pause"`}).Draw(t, "rollout"))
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

// Some nodes are dead and some are full before an annotated DaemonSet gets a release. A good release must reach all
// the other nodes. A bad one, whatever it does to its pods or its nodes, must cost at most the budget.
func TestARolloutLeavesOutOnlyTheNodesThatItDidNotHarm(t *testing.T) {
	const failNode = `apply node/%s annotations={sim.muster.dev/failed: "true"}`
	transcript.Check(t, 60, func(t *rapid.T, s *transcript.Session, run func(string, ...any)) {
		const healthy = 5
		dead := rapid.IntRange(0, 2).Draw(t, "dead")
		full := rapid.IntRange(0, 2).Draw(t, "full")
		limit := rapid.IntRange(1, 2).Draw(t, "limit")
		strategy := rapid.SampledFrom([]string{"maxUnavailable=%d", "maxUnavailable=0 maxSurge=%d"}).Draw(t, "strategy")
		tolerations := rapid.SampledFrom([]string{"", "pod.tolerations=[{operator: Exists}]"}).Draw(t, "tolerations")
		steps := rapid.SampledFrom([]string{"", "steps=1", "steps=50%", "steps=100%"}).Draw(t, "steps")
		run("nodes %d cpu=4", dead+full+healthy)
		for i := range full {
			run("apply pod/big-%d cpu=%d pod.nodeName=node-%[1]d", i, rapid.IntRange(3, 4).Draw(t, "taken"))
		}
		run("apply ds/agent cpu=1 stop-after=1s on-failure=hold "+strategy+" %s %s\nsettle", limit, tolerations, steps)
		for i := range dead {
			run(failNode, fmt.Sprint("node-", full+i))
		}
		run("wait 70s")
		agent := func() *transcript.Workload {
			all := transcript.Workloads(s.Sim.API)
			return all[slices.IndexFunc(all, func(w *transcript.Workload) bool { return w.Object.GetName() == "agent" })]
		}
		before := agent().Count("", s.Sim.Now()).Available

		release := rapid.SampledFrom([]string{"good", "never-ready", "too-large", "kills-nodes", "loses-room"}).Draw(t, "release")
		options := map[string]string{
			"never-ready": "outcome=never-ready", "too-large": "cpu=5", "kills-nodes": "ready-after=90s", "loses-room": "cpu=1",
		}
		if release == "loses-room" {
			run("apply pc/queued value=5 preemptionPolicy=Never")
			run("apply sts/backlog replicas=30 policy=Parallel cpu=1 pod.priorityClassName=queued\nsettle")
		}
		run("apply ds/agent image=v2 cpu=2 %s", options[release])
		for range 12 {
			transcript.Disturb(t, run, "pod", "ds", "controllerrevision")
			run("heal\nwait 10s")
			for _, pod := range agent().Pods {
				if release == "kills-nodes" && transcript.ImageOf(pod) == "v2" && pod.Spec.NodeName != "" {
					run(failNode, pod.Spec.NodeName)
				}
			}
			run("wait 10s")
			if available := agent().Count("", s.Sim.Now()).Available; available < before-limit {
				t.Fatalf("%d pods are available, of %d before", available, before)
			}
		}
		run("settle")
		updated := agent().Count("v2", s.Sim.Now()).Available
		complete := transcript.RolloutReason(agent().Object) == "Complete"
		if complete != (release == "good") || complete && updated != healthy {
			t.Fatalf("a release that is %s ended with %d updated pods, and complete is %t", release, updated, complete)
		}
	})
}
