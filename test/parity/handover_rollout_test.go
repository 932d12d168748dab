package parity

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/test/harness"
)

// Stock begins a rollout of each kind and Muster finishes it, and then Muster begins one and stock finishes
// it. The pods are slow to become ready, so that the handover happens in the middle.
//
// Stock enforces maxSurge on the spec.replicas of a Deployment's ReplicaSets, and sometimes creates a new pod
// before it has deleted an old one. The sum of spec.replicas is therefore checked throughout, but the number
// of pods is held to maxSurge only while Muster runs.
func TestAHandoverDuringARolloutKeepsItsBounds(t *testing.T) {
	onEveryRelease(t, func(t *testing.T, up func(*testing.T) *harness.Cluster) {
		const pods, withSurge = 4, 5
		const scratch = "volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: " +
			"{spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]"
		cluster := up(t)
		apps := []app{
			web(pods).rolling("1", "1"),
			web(pods).as("StatefulSet", "db").withSpec(claimTemplates),
			web(0).as("DaemonSet", "agent").withPodSpec(scratch),
		}
		running := startStock(cluster)
		cluster.Muster("node", "add", fmt.Sprint("--count=", pods))
		podWatch := cluster.WatchPods("default")
		maxReplicas := watchReplicaSets(cluster)

		release := func(image string) {
			var manifests string
			for _, a := range apps {
				manifests += strings.Replace(a.withImage(image).String(), "300ms", "1s", 1)
			}
			cluster.Apply(manifests)
		}
		begin := func(image string) {
			podWatch.AwaitQuiet(t, func() error { return checkRolloutsComplete(cluster, "") })
			podWatch.Reset()
			release(image)
			harness.Eventually(t, func() error { return checkRolloutsBegun(cluster, image, len(apps)) })
			stop(running...)
			if checkRolloutsComplete(cluster, "") == nil {
				t.Fatal("the rollouts were over before the handover")
			}
			podWatch.AwaitQuiet(t, func() error { return nil })
		}
		end := func(next startControllers, image string, revisions, maxActive int) {
			running = next(cluster)
			cluster.Expect("pods", "{.spec.containers[0].image}", slices.Repeat([]string{image}, pods*len(apps))...)
			controllerRevisions := slices.Repeat([]string{"ControllerRevision"}, 2*revisions)
			replicaSets := slices.Repeat([]string{"ReplicaSet"}, revisions)
			cluster.Expect("rs,controllerrevisions", "{.kind}", slices.Concat(controllerRevisions, replicaSets)...)
			harness.Eventually(t, func() error { return checkRolloutsComplete(cluster, "") })
			noSurge := harness.Bounds{MinReady: pods - 1, MaxActive: pods, Created: pods}
			podWatch.RequireBounds(t, map[string]harness.Bounds{
				"web":   {MinReady: pods - 1, MaxActive: maxActive, Created: pods},
				"db":    noSurge,
				"agent": noSurge,
			})
		}

		release("v1")
		begin("v2")
		// Discard the maximum so far, which was reached under stock.
		podWatch.TakeMaxActive("web")
		end(startMuster, "v2", 2, withSurge+excessPods(cluster))
		begin("v3")
		if peak := podWatch.TakeMaxActive("web"); peak > withSurge {
			t.Errorf("Muster began with %d pods of web, want at most %d", peak, withSurge)
		}
		end(startStock, "v3", 3, 2*pods)
		if got := maxReplicas.Load(); got != withSurge {
			t.Errorf("the ReplicaSets asked for up to %d pods, want %d", got, withSurge)
		}
	})
}

// checkRolloutsBegun returns an error unless at least the given number of workloads have a pod with the
// image.
func checkRolloutsBegun(cluster *harness.Cluster, image string, workloads int) error {
	found := slices.Compact(cluster.Get("pods", "{.spec.containers[0].image}/{.metadata.labels.app}"))
	updated := slices.DeleteFunc(found, func(pod string) bool { return !strings.HasPrefix(pod, image) })
	if len(updated) < workloads {
		return fmt.Errorf("not every workload has a pod of %s", image)
	}
	return nil
}

// watchReplicaSets tracks the highest sum of spec.replicas over the ReplicaSets of the default namespace.
func watchReplicaSets(cluster *harness.Cluster) *atomic.Int32 {
	options := metav1.ListOptions{ResourceVersion: "0"}
	stream, err := cluster.Client.AppsV1().ReplicaSets("default").Watch(cluster.T.Context(), options)
	if err != nil {
		cluster.T.Fatal(err)
	}
	var maxSum atomic.Int32
	go func() {
		sizes := map[string]int32{}
		var sum int32
		for event := range stream.ResultChan() {
			if set, isSet := event.Object.(*appsv1.ReplicaSet); isSet {
				sum += *set.Spec.Replicas - sizes[set.Name]
				sizes[set.Name] = *set.Spec.Replicas
				maxSum.Store(max(maxSum.Load(), sum))
			}
		}
	}()
	return &maxSum
}

// excessPods counts the pods that ReplicaSets have beyond their spec.replicas, leaving out terminating pods.
func excessPods(cluster *harness.Cluster) (count int) {
	sets, err := cluster.Client.AppsV1().ReplicaSets("default").List(cluster.T.Context(), metav1.ListOptions{})
	if err != nil {
		cluster.T.Fatal(err)
	}
	for _, set := range sets.Items {
		pods := cluster.Get("pods -l "+metav1.FormatLabelSelector(set.Spec.Selector), "pod{.metadata.deletionTimestamp}")
		notTerminating := slices.DeleteFunc(pods, func(pod string) bool { return pod != "pod" })
		count += max(len(notTerminating)-int(*set.Spec.Replicas), 0)
	}
	return count
}
