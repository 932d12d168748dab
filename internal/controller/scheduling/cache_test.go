package scheduling_test

import (
	"fmt"
	"reflect"
	"runtime"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling/config"
	"github.com/muster-k8s/muster/internal/controller/scheduling/schedulingtest"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

func TestCachedResultsAgreeWithUncachedResults(t *testing.T) {
	var placed, preempted, unschedulable int
	for seed := range uint64(24) {
		rig := schedulingtest.NewRig(schedulingtest.ConfigurationFor(seed).Parse(t))
		random := schedulingtest.NewRandom(seed, rig)
		for range 250 {
			random.Change()
			pod := random.NewPod()
			compact := rig.View.Pods.Get(pod.Namespace, pod.Name)
			cached := rig.Scheduler.Preview(compact, schedulingtest.Now)
			if uncached := rig.Scheduler.PreviewUncached(compact, schedulingtest.Now); !reflect.DeepEqual(cached, uncached) {
				t.Fatalf("seed %d, %s: kept work gives %+v, and fresh work %+v", seed, pod.Name, cached, uncached)
			}
			want := cached.Node
			switch {
			case cached.Message == "":
				placed++
			case cached.Node != "":
				preempted, want = preempted+1, ""
			default:
				unschedulable++
			}
			if best := rig.Scheduler.Assess(compact).Best; best != want {
				t.Fatalf("seed %d, %s: the ranking gives %q, and judging every node %q", seed, pod.Name, want, best)
			}
			random.Settle(pod, cached.Node, cached.Victims)
		}
	}
	if min(placed, preempted, unschedulable) < 100 {
		t.Errorf("too few of one outcome: %d placed, %d by preemption, %d refused", placed, preempted, unschedulable)
	}
}

func rigWith(configuration config.Config, nodes int) *schedulingtest.Rig {
	rig := schedulingtest.NewRig(configuration)
	for _, node := range schedulingtest.Nodes(nodes) {
		rig.Put(node)
	}
	return rig
}

func podRequesting(name string, milliCPU int) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(int64(milliCPU), resource.DecimalSI)},
	}}}}}
	pod.Namespace, pod.Name = "default", name
	return pod
}

func TestMemoryIsBoundedHoweverManyShapesArrive(t *testing.T) {
	const nodes, round = 500, 1500
	rig := rigWith(config.Config{}, nodes)
	heapAfter := func(first int) int64 {
		for i := first; i < first+round; i++ {
			pod := podRequesting("passing", i)
			if rig.Place(pod) == "" {
				t.Fatalf("a pod of %dm found no node", i)
			}
			rig.Remove(pod)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	// Keeping even a byte a node for each shape would show.
	if before, after := heapAfter(1), heapAfter(1+round); after-before >= nodes*round {
		t.Errorf("%d more shapes kept %d more bytes", round, after-before)
	}
	runtime.KeepAlive(rig)
}

func TestUnschedulablePodsAreRequeuedOnlyByEventsThatCouldHelp(t *testing.T) {
	rig := rigWith(config.Config{}, 10)
	for i := range 5000 {
		if node := rig.Place(podRequesting(fmt.Sprint("huge-", i), 1_000_000)); node != "" {
			t.Fatalf("a huge pod went to %s", node)
		}
	}
	heartbeat := schedulingtest.Nodes(1)[0]
	heartbeat.ResourceVersion = "2"
	if rig.Put(heartbeat); len(rig.Enqueued) > 0 {
		t.Errorf("a heartbeat woke %d pods", len(rig.Enqueued))
	}
	small := podRequesting("small", 100)
	if rig.Put(small); len(rig.Enqueued) != 1 || rig.Enqueued[0].Key != cluster.RefOf(small) {
		t.Errorf("a new pod is one of %d in the queue", len(rig.Enqueued))
	}
	if schedulingtest.BoundTo(rig.Decide(small)) == "" {
		t.Error("the pod that fits was not placed")
	}
	roomy := schedulingtest.Nodes(11)[10]
	roomy.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("2000")
	if rig.Put(roomy); len(rig.Enqueued) == 0 {
		t.Error("a node with room woke no pod")
	}
}

func TestSamplingNodesStillCountsEveryPodForTopologySpread(t *testing.T) {
	const nodes = 150
	var sampled config.Config
	sampled.File.PercentageOfNodesToScore = new(int32(1))
	rig, taken := rigWith(sampled, nodes), map[string]bool{}
	for i := range 2 * nodes {
		pod := podRequesting(fmt.Sprint("web-", i), 1)
		pod.Namespace, pod.Labels = fmt.Sprint("team-", i%2), map[string]string{"app": "web"}
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		}}
		taken[pod.Namespace+"/"+rig.Place(pod)] = true
	}
	if len(taken) != 2*nodes {
		t.Errorf("the pods of two namespaces took %d places on %d nodes", len(taken), nodes)
	}
}
