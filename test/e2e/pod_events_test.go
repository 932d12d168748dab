package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/test/harness"
)

type podsByName map[string]*cluster.Pod

// checkEveryPodEvent runs act, and calls check with the app's pods after each watch event, until check
// reports that it is done. The watch starts at the resourceVersion from before act, so no intermediate state
// is missed.
func checkEveryPodEvent(t *testing.T, target *harness.Cluster, app string, act func(), check func(podsByName) (done bool)) {
	t.Helper()
	options := metav1.ListOptions{LabelSelector: "app=" + app}
	list, err := target.Client.CoreV1().Pods("default").List(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	var compactor cluster.Compactor
	pods := podsByName{}
	for i := range list.Items {
		pods[list.Items[i].Name] = compactor.Pod(&list.Items[i])
	}
	act()
	options.ResourceVersion = list.ResourceVersion
	options.TimeoutSeconds = new(int64(harness.Timeout.Seconds()))
	events, err := target.Client.CoreV1().Pods("default").Watch(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		pod := event.Object.(*corev1.Pod)
		pods[pod.Name] = compactor.Pod(pod)
		if event.Type == watch.Deleted {
			delete(pods, pod.Name)
		}
		if check(pods) {
			return
		}
	}
	t.Fatal("the pods never reached their goal")
}
