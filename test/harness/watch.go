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

// QuietPeriod is how long a real cluster must go without a change before a test treats it as settled.
const QuietPeriod = 1500 * time.Millisecond

// PodWatch counts pods after every watch event, so it catches a brief violation of maxUnavailable or maxSurge
// that polling would miss. Pods are grouped by their "app" label. It is safe for concurrent use.
type PodWatch struct {
	mutex      sync.Mutex
	apps       map[string]*appPods
	lastChange time.Time
}

// appPods tracks the pods that have one value of the "app" label.
type appPods struct {
	// ready holds the active pods that are Ready.
	ready map[types.UID]bool
	// active holds the pods that are neither terminating nor finished.
	active map[types.UID]bool
	// disrupted holds every pod that was evicted or preempted. Reset does not clear it.
	disrupted map[types.UID]bool
	// minReady, maxActive and created cover the time since Reset.
	minReady, maxActive, created int
}

// WatchPods watches the pods of a namespace until the test ends.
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

// Reset restarts the minimum and the maximum from the current counts, and the count of created pods from
// zero.
func (w *PodWatch) Reset() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, app := range w.apps {
		app.minReady = len(app.ready)
		app.maxActive = len(app.active)
		app.created = 0
	}
}

// TakeMaxActive returns the most active pods that an app has had since Reset or the previous call. It
// restarts the maximum, so RequireBounds does not see the returned value.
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

// Bounds are the limits that an app's pods must keep throughout a rollout.
type Bounds struct {
	// MinReady is the fewest ready pods allowed.
	MinReady int
	// MaxActive is the most pods allowed, not counting terminating or finished ones.
	MaxActive int
	// Created is the exact number of pods that the rollout must create.
	Created int
}

// RequireBounds waits until the pods stop changing, and then checks that each app has kept its bounds since
// Reset.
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

// AwaitQuiet waits until no pod has changed for QuietPeriod and check returns nil. Time before the call does
// not count, because the effects of the caller's last action may not have reached the watch yet.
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

// Counts summarizes the pods of one app.
type Counts struct {
	// Ready is the current number of ready pods that are not terminating.
	Ready int
	// MinReady is the lowest value of Ready since Reset.
	MinReady int
	// Disrupted is the number of pods that were evicted or preempted since the watch began.
	Disrupted int
}

// Counts returns the counts of each app that has had a pod.
func (w *PodWatch) Counts() map[string]Counts {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	all := map[string]Counts{}
	for name, app := range w.apps {
		all[name] = Counts{Ready: len(app.ready), MinReady: app.minReady, Disrupted: len(app.disrupted)}
	}
	return all
}
