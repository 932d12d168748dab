package scheduling_test

import (
	"slices"
	"testing"

	"github.com/muster-k8s/muster/internal/controller/scheduling/config"
	"github.com/muster-k8s/muster/internal/controller/scheduling/schedulingtest"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

func TestAPodWhoseBindFailsTriesTheBestNodesInTurn(t *testing.T) {
	rig := rigWith(config.Config{}, 4)
	taken := rig.Place(podRequesting("large", 2000))
	pod := podRequesting("web", 10)
	rig.Put(pod)
	var tried []string
	for range 6 {
		tried = append(tried, schedulingtest.BoundTo(rig.Decide(pod)))
		rig.Scheduler.RollBack(cluster.RefOf(pod), new(effect.Queue))
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(tried)))
	if len(distinct) != 3 || slices.Contains(tried, taken) || !slices.Equal(tried[:3], tried[3:]) {
		t.Errorf("tried %q, and %s scores worse than the others", tried, taken)
	}
}
