package harness

import (
	"errors"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// QuietPeriod is how long nothing may happen for a real cluster to count as at rest.
const QuietPeriod = 1500 * time.Millisecond

// PodWatch counts the ready pods of each app after every change.
type PodWatch struct {
	mutex     sync.Mutex
	ready     map[string]map[types.UID]bool
	disrupted map[string]map[types.UID]bool
	minReady  map[string]int
	// active are the pods that are not terminating, peak is their highest number, and created counts new ones.
	active             map[string]map[types.UID]bool
	maxActive, created map[string]int
	lastChange         time.Time
}

// WatchPods follows the pods of a namespace until the test ends.
func (c *Cluster) WatchPods(namespace string) *PodWatch {
	t := c.T
	stream, err := c.Client.CoreV1().Pods(namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		t.Fatal(err)
	}
	podWatch := &PodWatch{
		ready: map[string]map[types.UID]bool{}, disrupted: map[string]map[types.UID]bool{}, minReady: map[string]int{}, lastChange: time.Now(),
		active: map[string]map[types.UID]bool{}, maxActive: map[string]int{}, created: map[string]int{},
	}
	go func() {
		for event := range stream.ResultChan() {
			if pod, isPod := event.Object.(*corev1.Pod); isPod {
				podWatch.observe(new(cluster.Compactor).Pod(pod), event.Type == watch.Deleted)
			}
		}
	}()
	return podWatch
}

func (w *PodWatch) observe(pod *cluster.Pod, deleted bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	app := pod.GetLabels()["app"]
	if w.ready[app] == nil {
		w.ready[app], w.disrupted[app], w.active[app] = map[types.UID]bool{}, map[types.UID]bool{}, map[types.UID]bool{}
	}
	if delete(w.ready[app], pod.UID); pod.Ready && pod.Active() && !deleted {
		w.ready[app][pod.UID] = true
	}
	if !pod.Active() || deleted {
		delete(w.active[app], pod.UID)
	} else if !w.active[app][pod.UID] {
		w.active[app][pod.UID] = true
		w.created[app], w.maxActive[app] = w.created[app]+1, max(w.maxActive[app], len(w.active[app]))
	}
	if pod.Disruption != "" && pod.Deletion != nil {
		w.disrupted[app][pod.UID] = true
	}
	w.minReady[app], w.lastChange = min(w.minReady[app], len(w.ready[app])), time.Now()
}

// Reset starts the counts afresh.
func (w *PodWatch) Reset() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for app, pods := range w.ready {
		w.minReady[app], w.maxActive[app], w.created[app] = len(pods), len(w.active[app]), 0
	}
}

// TakeMaxActive returns the most pods that an app has had since Reset or the last call.
func (w *PodWatch) TakeMaxActive(app string) int {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	peak := w.maxActive[app]
	w.maxActive[app] = len(w.active[app])
	return peak
}

// Bounds are the fewest ready pods and the most pods of a release, and how many it makes.
type Bounds struct{ MinReady, MaxActive, Created int }

// RequireBounds checks each app, once the pods are at rest, for all the time since Reset.
func (w *PodWatch) RequireBounds(t *testing.T, wanted map[string]Bounds) {
	t.Helper()
	w.AwaitQuiet(t, func() error { return nil })
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for app, want := range wanted {
		if got := (Bounds{w.minReady[app], w.maxActive[app], w.created[app]}); got.MinReady < want.MinReady || got.MaxActive > want.MaxActive || got.Created != want.Created {
			t.Errorf("%s: got %+v, want %+v", app, got, want)
		}
	}
}

// AwaitQuiet waits until the check holds and no pod has changed for a while, counting from now.
func (w *PodWatch) AwaitQuiet(t *testing.T, check func() error) {
	t.Helper()
	start := time.Now()
	Eventually(t, func() error {
		w.mutex.Lock()
		quietFor := min(time.Since(w.lastChange), time.Since(start))
		w.mutex.Unlock()
		if quietFor < QuietPeriod {
			return errors.New("pods keep changing")
		}
		return check()
	})
}

// Counts are an app's ready pods, the fewest that it has had since Reset, and its evicted or preempted ones.
type Counts struct{ Ready, MinReady, Disrupted int }

// Counts returns those of each app.
func (w *PodWatch) Counts() map[string]Counts {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	all := map[string]Counts{}
	for app, pods := range w.ready {
		all[app] = Counts{len(pods), w.minReady[app], len(w.disrupted[app])}
	}
	return all
}
