package deployment_test

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// drawLimit draws a maxSurge or maxUnavailable. It returns the value as a manifest spells it, and
// as a number of pods.
func drawLimit(t *rapid.T, name string, replicas int, roundUp bool) (value string, pods int) {
	inPercent := rapid.Bool().Draw(t, name+" in percent")
	if !inPercent {
		pods = rapid.IntRange(0, 5).Draw(t, name)
		return fmt.Sprint(pods), pods
	}
	percent := rapid.IntRange(0, 100).Draw(t, name)
	hundredths := replicas * percent
	if roundUp {
		hundredths += 99
	}
	return fmt.Sprintf("%d%%", percent), hundredths / 100
}

// strategy is a Deployment's update strategy, with the bounds that it must keep.
type strategy struct {
	// arguments are for the transcript command "apply".
	arguments             string
	minAvailable, maxPods int
	recreate              bool
}

func drawStrategy(t *rapid.T, replicas int) strategy {
	maxSurge, surgePods := drawLimit(t, "surge", replicas, true)
	maxUnavailable, unavailablePods := drawLimit(t, "unavailable", replicas, false)
	if surgePods == 0 && unavailablePods == 0 {
		unavailablePods = 1
	}
	recreate := rapid.IntRange(0, 4).Draw(t, "recreate") == 4
	if recreate {
		return strategy{arguments: "strategy.type=Recreate", maxPods: replicas, recreate: true}
	}
	return strategy{
		arguments:    fmt.Sprintf("maxSurge=%s maxUnavailable=%s", maxSurge, maxUnavailable),
		minAvailable: replicas - unavailablePods,
		maxPods:      replicas + surgePods,
	}
}

// check fails the test if the Deployment's pods break the strategy's bounds.
func (s strategy) check(t *rapid.T, web *transcript.Workload, now time.Time) {
	count := web.Count("", now)
	if count.Active > s.maxPods || count.Available < s.minAvailable {
		t.Fatalf("%+v is outside %d to %d", count, s.minAvailable, s.maxPods)
	}
	if !s.recreate {
		return
	}
	for _, pod := range web.Pods {
		if pod.Spec.Containers[0].Image != web.Pods[0].Spec.Containers[0].Image {
			t.Fatalf("two revisions run at once")
		}
	}
}

// The pod template changes at random moments, sometimes to one that never becomes ready. Meanwhile watches lag,
// responses are lost and the engine restarts. The bounds are checked after every write to a pod.
func TestRolloutsRespectMaxSurgeMaxUnavailableAndRecreate(t *testing.T) {
	transcript.Check(t, 150, func(t *rapid.T, session *transcript.Session, run func(string, ...any)) {
		replicas := rapid.IntRange(1, 14).Draw(t, "replicas")
		strategy := drawStrategy(t, replicas)
		minReady := rapid.SampledFrom([]int{0, 0, 4}).Draw(t, "minReady")
		stopAfter := rapid.IntRange(0, 4).Draw(t, "stop")
		run("nodes 3\napply web replicas=%d %s minReady=%d stop-after=%ds\nsettle",
			replicas, strategy.arguments, minReady, stopAfter)

		session.OnChange = func(event apiserver.Event) {
			if event.Kind == cluster.KindPod {
				strategy.check(t, transcript.Workloads(session.Sim.API)[0], session.Sim.Now())
			}
		}
		releases := rapid.IntRange(1, 4).Draw(t, "releases")
		for release := range releases {
			image := rapid.IntRange(1, release+2).Draw(t, "image")
			readyAfter := rapid.IntRange(0, 3).Draw(t, "ready")
			outcome := rapid.SampledFrom([]string{"ready", "ready", "never-ready"}).Draw(t, "outcome")
			run("apply web image=v%d ready-after=%ds outcome=%s", image, readyAfter, outcome)
			transcript.Disturb(t, run, "pod", "rs", "deploy")
		}

		run("apply web image=last outcome=ready\nsettle")
		web := transcript.Workloads(session.Sim.API)[0]
		got := web.Count("last", session.Sim.Now())
		if got.Available != replicas || len(web.Pods) != replicas {
			t.Fatalf("the Deployment ended with %+v among %d pods", got, len(web.Pods))
		}
	})
}
