package deployment_test

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// limit is a maxSurge or maxUnavailable, and what it comes to for some number of replicas.
type limit struct {
	text string
	pods int
}

func drawLimit(t *rapid.T, name string, replicas, roundUp int) limit {
	if rapid.Bool().Draw(t, name+" in percent") {
		percent := rapid.IntRange(0, 100).Draw(t, name)
		return limit{fmt.Sprintf("%d%%", percent), (replicas*percent + roundUp) / 100}
	}
	pods := rapid.IntRange(0, 5).Draw(t, name)
	return limit{fmt.Sprint(pods), pods}
}

// Releases follow each other at random moments, some of them bad, while watches lag,
// answers are lost and the engine restarts. The bounds are checked after every write.
func TestRolloutsKeepTheirBounds(t *testing.T) {
	transcript.Check(t, 150, func(t *rapid.T, s *transcript.Session, run func(string, ...any)) {
		replicas := rapid.IntRange(1, 14).Draw(t, "replicas")
		surge, unavailable := drawLimit(t, "surge", replicas, 99), drawLimit(t, "unavailable", replicas, 0)
		if surge.pods == 0 && unavailable.pods == 0 {
			unavailable.pods = 1
		}
		strategy := fmt.Sprintf("maxSurge=%s maxUnavailable=%s", surge.text, unavailable.text)
		ceiling, floor := replicas+surge.pods, replicas-unavailable.pods
		recreate := rapid.IntRange(0, 4).Draw(t, "recreate") == 4
		if recreate {
			strategy, ceiling, floor = "strategy.type=Recreate", replicas, 0
		}
		run("nodes 3\napply web replicas=%d %s minReady=%d stop-after=%ds\nsettle",
			replicas, strategy, rapid.SampledFrom([]int{0, 0, 4}).Draw(t, "minReady"), rapid.IntRange(0, 4).Draw(t, "stop"))

		s.OnChange = func(event apiserver.Event) {
			if event.Kind != cluster.KindPod {
				return
			}
			web := transcript.Workloads(s.Sim.API)[0]
			count := web.Count("", s.Sim.Now())
			if count.Active > ceiling || count.Available < floor {
				t.Fatalf("%+v is outside %d to %d", count, floor, ceiling)
			}
			for _, pod := range web.Pods {
				if image := pod.Spec.Containers[0].Image; recreate && image != web.Pods[0].Spec.Containers[0].Image {
					t.Fatalf("two revisions run at once")
				}
			}
		}
		for release := range rapid.IntRange(1, 4).Draw(t, "releases") {
			run("apply web image=v%d ready-after=%ds outcome=%s", rapid.IntRange(1, release+2).Draw(t, "image"),
				rapid.IntRange(0, 3).Draw(t, "ready"), rapid.SampledFrom([]string{"ready", "ready", "never-ready"}).Draw(t, "outcome"))
			transcript.Disturb(t, run, "pod", "rs", "deploy")
		}
		run("apply web image=last outcome=ready\nsettle")
		web := transcript.Workloads(s.Sim.API)[0]
		if got := web.Count("last", s.Sim.Now()); got.Available != replicas || len(web.Pods) != replicas {
			t.Fatalf("it ended with %+v among %d pods", got, len(web.Pods))
		}
	})
}
