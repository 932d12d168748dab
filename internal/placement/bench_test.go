package placement_test

import (
	"runtime"
	"testing"

	"github.com/muster-k8s/muster/internal/placement/config"
	"github.com/muster-k8s/muster/internal/placement/placementtest"
)

// BenchmarkPlacement times everything from a whole pod to its bind: compacting it,
// adding it to the view, filtering and scoring every node, and assuming it.
func BenchmarkPlacement(b *testing.B) {
	const nodeCount, podCount = 5_000, 10_000
	nodes := placementtest.Nodes(nodeCount)
	for _, load := range placementtest.Loads() {
		b.Run(load.Name, func(b *testing.B) {
			sets, pods := load.Pods(podCount)
			var allocations uint64
			for b.Loop() {
				b.StopTimer()
				rig := placementtest.NewRig(config.Config{})
				for _, node := range nodes {
					rig.Put(node)
				}
				for _, set := range sets {
					rig.Put(set)
				}
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				b.StartTimer()
				for _, pod := range pods {
					if rig.Place(pod) == "" {
						b.Fatalf("%s was not placed", pod.Name)
					}
				}
				runtime.ReadMemStats(&after)
				allocations += after.Mallocs - before.Mallocs
			}
			b.ReportMetric(float64(b.N*podCount)/b.Elapsed().Seconds(), "pods/s")
			b.ReportMetric(float64(allocations)/float64(b.N*podCount), "allocs/pod")
		})
	}
}
