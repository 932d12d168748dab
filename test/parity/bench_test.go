package parity

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-k8s/muster/internal/controller/scheduling/config"
	"github.com/muster-k8s/muster/internal/controller/scheduling/schedulingtest"
)

// BenchmarkBesideStock gives the same nodes and pods to Muster's scheduler and then to stock's. Each is timed
// from receiving a pod until it has assumed the pod on a node.
func BenchmarkBesideStock(b *testing.B) {
	// The larger cluster gets fewer pods, so that stock finishes within minutes.
	for _, size := range []struct{ nodes, pods int }{{5_000, 10_000}, {50_000, 1_000}} {
		for _, load := range schedulingtest.Loads() {
			b.Run(fmt.Sprintf("nodes=%d/%s", size.nodes, load.Name), func(b *testing.B) {
				nodes := schedulingtest.Nodes(size.nodes)
				sets, pods := load.Pods(size.pods)
				measure := func(store schedulingtest.Store, place func(*corev1.Pod) string) time.Duration {
					for _, node := range nodes {
						store.Put(node)
					}
					for _, set := range sets {
						store.Put(set)
					}
					runtime.GC()
					start := time.Now()
					for _, pod := range pods {
						if place(pod) == "" {
							b.Fatalf("%s was not placed", pod.Name)
						}
					}
					return time.Since(start)
				}
				var ours, theirs time.Duration
				for b.Loop() {
					rig := schedulingtest.NewRig(config.Config{})
					ours += measure(rig, rig.Place)
					oracle := newStockScheduler(b, "")
					theirs += measure(oracle, oracle.place)
					oracle.stop()
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(b.N*size.pods)/ours.Seconds(), "muster-pods/s")
				b.ReportMetric(float64(b.N*size.pods)/theirs.Seconds(), "stock-pods/s")
				b.ReportMetric(theirs.Seconds()/ours.Seconds(), "ratio")
			})
		}
	}
}

// place schedules a pod, assumes it, and returns its node. The pod goes through stock's scheduling queue,
// because the queue computes the signature that stock's batching, which is on by default, needs.
func (s *stockScheduler) place(pod *corev1.Pod) string {
	s.SchedulingQueue.Add(s.ctx, pod)
	queued, err := s.SchedulingQueue.Pop(s.log)
	s.must(err)
	s.must(s.Cache.UpdateSnapshot(s.log, s.snapshot))
	result, err := s.SchedulePod(s.ctx, s.profile, framework.NewCycleState(), queued.(*framework.QueuedPodInfo))
	s.must(err)
	assumed := *pod
	assumed.Spec.NodeName = result.SuggestedHost
	s.must(s.Cache.AssumePod(s.log, &assumed))
	s.SchedulingQueue.Done(pod.UID)
	return result.SuggestedHost
}
