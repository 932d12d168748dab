package parity

import (
	"errors"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/test/harness"
)

// stillFor is how long nothing may happen for a real cluster to count as at rest.
const stillFor = 1500 * time.Millisecond

// podWatch counts the ready pods of each app after every change.
type podWatch struct {
	mutex   sync.Mutex
	ready   map[string]map[types.UID]bool
	removed map[string]map[types.UID]bool
	lowest  map[string]int
	// active are the pods that are not terminating, peak is their highest number, and created counts new ones.
	active        map[string]map[types.UID]bool
	peak, created map[string]int
	changed       time.Time
}

func watchPods(t *testing.T, c *harness.Cluster, namespace string) *podWatch {
	stream, err := c.Client.CoreV1().Pods(namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		t.Fatal(err)
	}
	w := &podWatch{
		ready: map[string]map[types.UID]bool{}, removed: map[string]map[types.UID]bool{}, lowest: map[string]int{}, changed: time.Now(),
		active: map[string]map[types.UID]bool{}, peak: map[string]int{}, created: map[string]int{},
	}
	go func() {
		for event := range stream.ResultChan() {
			if pod, isPod := event.Object.(*corev1.Pod); isPod {
				w.observe(new(cluster.Compactor).Pod(pod), event.Type == watch.Deleted)
			}
		}
	}()
	return w
}

func (w *podWatch) observe(pod *cluster.Pod, gone bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	app := pod.GetLabels()["app"]
	if w.ready[app] == nil {
		w.ready[app], w.removed[app], w.active[app] = map[types.UID]bool{}, map[types.UID]bool{}, map[types.UID]bool{}
	}
	if delete(w.ready[app], pod.UID); pod.Ready && pod.Active() && !gone {
		w.ready[app][pod.UID] = true
	}
	if !pod.Active() || gone {
		delete(w.active[app], pod.UID)
	} else if !w.active[app][pod.UID] {
		w.active[app][pod.UID] = true
		w.created[app], w.peak[app] = w.created[app]+1, max(w.peak[app], len(w.active[app]))
	}
	if pod.Disruption != "" && pod.Deletion != nil {
		w.removed[app][pod.UID] = true
	}
	w.lowest[app], w.changed = min(w.lowest[app], len(w.ready[app])), time.Now()
}

func (w *podWatch) reset() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for app, pods := range w.ready {
		w.lowest[app], w.peak[app], w.created[app] = len(pods), len(w.active[app]), 0
	}
}

// bounds are the fewest ready pods and the most pods of a release, and how many it makes.
type bounds struct{ floor, ceiling, created int }

func (w *podWatch) requireBounds(t *testing.T, wanted map[string]bounds) {
	t.Helper()
	w.awaitRest(t, func() error { return nil })
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for app, want := range wanted {
		if got := (bounds{w.lowest[app], w.peak[app], w.created[app]}); got.floor < want.floor || got.ceiling > want.ceiling || got.created != want.created {
			t.Errorf("%s: got %+v, want %+v", app, got, want)
		}
	}
}

// tallies covers the apps that the plan names, and any other that has lost a pod.
func (w *podWatch) tallies(planned map[string]tally) map[string]tally {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	got := map[string]tally{}
	for app := range planned {
		got[app] = tally{}
	}
	for app, pods := range w.ready {
		if _, named := planned[app]; named || len(w.removed[app]) > 0 || w.lowest[app] != len(pods) {
			got[app] = tally{len(pods), len(w.removed[app])}
		}
	}
	return got
}

// awaitRest waits until the check holds and no pod has changed for a while, counting from now.
func (w *podWatch) awaitRest(t *testing.T, check func() error) {
	t.Helper()
	start := time.Now()
	harness.Eventually(t, func() error {
		w.mutex.Lock()
		still := min(time.Since(w.changed), time.Since(start))
		w.mutex.Unlock()
		if still < stillFor {
			return errors.New("pods keep changing")
		}
		return check()
	})
}
