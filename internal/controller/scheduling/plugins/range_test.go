package plugins

import (
	"math/rand/v2"
	"testing"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// Round sizes put many scores exactly on a whole point, where a shortcut is most likely to differ.
func TestScoringARangeAgreesWithScoringEachNode(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	amount := func(unit, most int64) int64 {
		if random.IntN(4) == 0 {
			return random.Int64N(unit * most)
		}
		return unit * random.Int64N(most)
	}
	for range 2000 {
		memoryUnit := int64(1) << (20 + random.IntN(22))
		requests := []resourceRequest{
			{kind: cpuResource, amount: amount(100, 10), weight: 1},
			{kind: memoryResource, amount: amount(memoryUnit, 10), weight: 1},
		}
		nodes := make([]scheduler.Node, 100)
		usage := make([]scheduling.NodeUsage, len(nodes))
		for i := range nodes {
			node := &nodes[i]
			node.Allocatable = scheduler.Resources{MilliCPU: amount(1000, 6), Memory: amount(10*memoryUnit, 6)}
			if i > 0 && random.IntN(2) == 0 {
				node.Allocatable = nodes[i-1].Allocatable
			}
			if random.IntN(4) > 0 {
				node.Requested = scheduler.Resources{MilliCPU: amount(100, 40), Memory: amount(memoryUnit, 40)}
			}
			node.Estimate = scheduler.Estimate{MilliCPU: node.Requested.MilliCPU, Memory: node.Requested.Memory}
			usage[i] = scheduling.UsageOf(node)
		}
		for _, scorer := range []interface {
			scheduler.Scorer
			scheduling.RangeScorer
		}{
			defaultBalanceScorer{&balanceScorer{requests: requests}},
			defaultAllocationScorer{&allocationScorer{requests: requests}},
		} {
			scores := make([]int32, len(nodes))
			scorer.ScoreRange(nodes, usage, 1, scores)
			for i := range nodes {
				if want := scorer.Score(&nodes[i]); int64(scores[i]) != want {
					t.Fatalf("%T gives %d, want %d, for %+v on %+v", scorer, scores[i], want, requests, nodes[i])
				}
			}
		}
	}
}
