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

// One master begins a release of each kind, whose pods are slow to start, and the other ends it.
//
// Stock keeps a Deployment's surge in the sizes of its ReplicaSets, and now and then makes a new pod before
// it has deleted an old one. So those sizes are checked throughout, and the pods too while Muster is master.
func TestAHandoverInTheMiddleOfARollout(t *testing.T) {
	onEveryRelease(t, func(t *testing.T, up func(*testing.T) *harness.Cluster) {
		const pods, surged = 4, 5
		const scratch = "volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]"
		c, apps := up(t), []app{web(pods).rolling("1", "1"), web(pods).as("StatefulSet", "db").with(claims), web(0).as("DaemonSet", "agent").withPod(scratch)}
		running := stockMaster(c)
		c.Muster("node", "add", fmt.Sprint("--count=", pods))
		watch, mostAsked := c.WatchPods("default"), watchReplicaSets(c)

		release := func(image string) {
			var manifests string
			for _, a := range apps {
				manifests += strings.Replace(a.at(image).String(), "300ms", "1s", 1)
			}
			c.Apply(manifests)
		}
		begin := func(image string) {
			watch.AwaitRest(t, func() error { return complete(c, "") })
			watch.Reset()
			release(image)
			harness.Eventually(t, func() error { return begun(c, image, len(apps)) })
			stop(running...)
			if complete(c, "") == nil {
				t.Fatal("the rollouts were over before the handover")
			}
			watch.AwaitRest(t, func() error { return nil })
		}
		end := func(next master, image string, revisions, ceiling int) {
			running = next(c)
			c.Expect("pods", "{.spec.containers[0].image}", slices.Repeat([]string{image}, pods*len(apps))...)
			c.Expect("rs,controllerrevisions", "{.kind}", append(slices.Repeat([]string{"ControllerRevision"}, 2*revisions), slices.Repeat([]string{"ReplicaSet"}, revisions)...)...)
			harness.Eventually(t, func() error { return complete(c, "") })
			inPlace := harness.Bounds{Floor: pods - 1, Ceiling: pods, Created: pods}
			watch.RequireBounds(t, map[string]harness.Bounds{"web": {Floor: pods - 1, Ceiling: ceiling, Created: pods}, "db": inPlace, "agent": inPlace})
		}

		release("v1")
		begin("v2")
		watch.TakePeak("web") // which was stock's
		end(musterMaster, "v2", 2, surged+unshed(c))
		begin("v3")
		if peak := watch.TakePeak("web"); peak > surged {
			t.Errorf("Muster began with %d pods of web, want at most %d", peak, surged)
		}
		end(stockMaster, "v3", 3, 2*pods)
		if got := mostAsked.Load(); got != surged {
			t.Errorf("the ReplicaSets asked for up to %d pods, want %d", got, surged)
		}
	})
}

func begun(c *harness.Cluster, image string, workloads int) error {
	found := slices.Compact(c.Get("pods", "{.spec.containers[0].image}/{.metadata.labels.app}"))
	if len(slices.DeleteFunc(found, func(pod string) bool { return !strings.HasPrefix(pod, image) })) < workloads {
		return fmt.Errorf("not every workload has a pod of %s", image)
	}
	return nil
}

// watchReplicaSets keeps the highest sum of their sizes.
func watchReplicaSets(c *harness.Cluster) *atomic.Int32 {
	stream, err := c.Client.AppsV1().ReplicaSets("default").Watch(c.T.Context(), metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		c.T.Fatal(err)
	}
	var most atomic.Int32
	go func() {
		sizes, sum := map[string]int32{}, int32(0)
		for event := range stream.ResultChan() {
			if set, isSet := event.Object.(*appsv1.ReplicaSet); isSet {
				sum += *set.Spec.Replicas - sizes[set.Name]
				sizes[set.Name] = *set.Spec.Replicas
				most.Store(max(most.Load(), sum))
			}
		}
	}()
	return &most
}

// unshed counts the pods that ReplicaSets have beyond their sizes.
func unshed(c *harness.Cluster) (count int) {
	sets, err := c.Client.AppsV1().ReplicaSets("default").List(c.T.Context(), metav1.ListOptions{})
	if err != nil {
		c.T.Fatal(err)
	}
	for _, set := range sets.Items {
		pods := c.Get("pods -l "+metav1.FormatLabelSelector(set.Spec.Selector), "pod{.metadata.deletionTimestamp}")
		count += max(len(slices.DeleteFunc(pods, func(pod string) bool { return pod != "pod" }))-int(*set.Spec.Replicas), 0)
	}
	return count
}
