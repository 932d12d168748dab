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
	mutex      sync.Mutex
	apps       map[string]*appPods
	lastChange time.Time
}

type appPods struct {
	ready                        map[types.UID]bool
	active                       map[types.UID]bool
	disrupted                    map[types.UID]bool
	minReady, maxActive, created int
}

// WatchPods follows the pods of a namespace until the test ends.
func (c *Cluster) WatchPods(namespace string) *PodWatch {
	t := c.T
	stream, err := c.Client.CoreV1().Pods(namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		t.Fatal(err)
	}
	podWatch := &PodWatch{apps: map[string]*appPods{}, lastChange: time.Now()}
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
	name := pod.GetLabels()["app"]
	if w.apps[name] == nil {
		w.apps[name] = &appPods{ready: map[types.UID]bool{}, active: map[types.UID]bool{}, disrupted: map[types.UID]bool{}}
	}
	app := w.apps[name]
	active := pod.Active() && !deleted
	if active && pod.Ready {
		app.ready[pod.UID] = true
	} else {
		delete(app.ready, pod.UID)
	}
	if !active {
		delete(app.active, pod.UID)
	} else if !app.active[pod.UID] {
		app.active[pod.UID] = true
		app.created++
		app.maxActive = max(app.maxActive, len(app.active))
	}
	if pod.Disruption != "" && pod.Deletion != nil {
		app.disrupted[pod.UID] = true
	}
	app.minReady = min(app.minReady, len(app.ready))
	w.lastChange = time.Now()
}

// Reset starts the counts afresh.
func (w *PodWatch) Reset() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, app := range w.apps {
		app.minReady = len(app.ready)
		app.maxActive = len(app.active)
		app.created = 0
	}
}

// TakeMaxActive returns the most pods that an app has had since Reset or the last call.
func (w *PodWatch) TakeMaxActive(name string) int {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	app := w.apps[name]
	if app == nil {
		return 0
	}
	peak := app.maxActive
	app.maxActive = len(app.active)
	return peak
}

// Bounds are the fewest ready pods and the most pods of a release, and how many it makes.
type Bounds struct {
	MinReady  int
	MaxActive int
	Created   int
}

// RequireBounds checks each app, once the pods are at rest, for all the time since Reset.
func (w *PodWatch) RequireBounds(t *testing.T, wanted map[string]Bounds) {
	t.Helper()
	w.AwaitQuiet(t, func() error { return nil })
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for name, want := range wanted {
		var got Bounds
		if app := w.apps[name]; app != nil {
			got = Bounds{MinReady: app.minReady, MaxActive: app.maxActive, Created: app.created}
		}
		if got.MinReady < want.MinReady || got.MaxActive > want.MaxActive || got.Created != want.Created {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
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
type Counts struct {
	Ready     int
	MinReady  int
	Disrupted int
}

// Counts returns those of each app.
func (w *PodWatch) Counts() map[string]Counts {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	all := map[string]Counts{}
	for name, app := range w.apps {
		all[name] = Counts{Ready: len(app.ready), MinReady: app.minReady, Disrupted: len(app.disrupted)}
	}
	return all
}
