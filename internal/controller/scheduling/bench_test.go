package scheduling_test

import (
	"fmt"
	"runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling/config"
	"github.com/muster-k8s/muster/internal/controller/scheduling/schedulingtest"
)

// BenchmarkPlacement times all the work between receiving a pod and deciding on its bind: compacting the pod,
// adding it to the view, filtering and scoring every node, and assuming the pod.
func BenchmarkPlacement(b *testing.B) {
	for _, count := range []int{5_000, 50_000} {
		b.Run(fmt.Sprint("nodes=", count), func(b *testing.B) { benchmarkLoads(b, schedulingtest.Nodes(count)) })
	}
}

func benchmarkLoads(b *testing.B, nodes []*corev1.Node) {
	const podCount = 10_000
	for _, load := range schedulingtest.Loads() {
		b.Run(load.Name, func(b *testing.B) {
			sets, pods := load.Pods(podCount)
			var allocations uint64
			for b.Loop() {
				b.StopTimer()
				rig := schedulingtest.NewRig(config.Config{})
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
