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

// StillFor is how long nothing may happen for a real cluster to count as at rest.
const StillFor = 1500 * time.Millisecond

// PodWatch counts the ready pods of each app after every change.
type PodWatch struct {
	mutex   sync.Mutex
	ready   map[string]map[types.UID]bool
	removed map[string]map[types.UID]bool
	lowest  map[string]int
	// active are the pods that are not terminating, peak is their highest number, and created counts new ones.
	active        map[string]map[types.UID]bool
	peak, created map[string]int
	changed       time.Time
}

// WatchPods follows the pods of a namespace until the test ends.
func (c *Cluster) WatchPods(namespace string) *PodWatch {
	t := c.T
	stream, err := c.Client.CoreV1().Pods(namespace).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		t.Fatal(err)
	}
	w := &PodWatch{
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

func (w *PodWatch) observe(pod *cluster.Pod, gone bool) {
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

// Reset starts the counts afresh.
func (w *PodWatch) Reset() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for app, pods := range w.ready {
		w.lowest[app], w.peak[app], w.created[app] = len(pods), len(w.active[app]), 0
	}
}

// TakePeak returns the most pods that an app has had since Reset or the last call.
func (w *PodWatch) TakePeak(app string) int {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	peak := w.peak[app]
	w.peak[app] = len(w.active[app])
	return peak
}

// Bounds are the fewest ready pods and the most pods of a release, and how many it makes.
type Bounds struct{ Floor, Ceiling, Created int }

// RequireBounds checks each app, once the pods are at rest, for all the time since Reset.
func (w *PodWatch) RequireBounds(t *testing.T, wanted map[string]Bounds) {
	t.Helper()
	w.AwaitRest(t, func() error { return nil })
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for app, want := range wanted {
		if got := (Bounds{w.lowest[app], w.peak[app], w.created[app]}); got.Floor < want.Floor || got.Ceiling > want.Ceiling || got.Created != want.Created {
			t.Errorf("%s: got %+v, want %+v", app, got, want)
		}
	}
}

// AwaitRest waits until the check holds and no pod has changed for a while, counting from now.
func (w *PodWatch) AwaitRest(t *testing.T, check func() error) {
	t.Helper()
	start := time.Now()
	Eventually(t, func() error {
		w.mutex.Lock()
		still := min(time.Since(w.changed), time.Since(start))
		w.mutex.Unlock()
		if still < StillFor {
			return errors.New("pods keep changing")
		}
		return check()
	})
}

// Counts are an app's ready pods, the fewest that it has had since Reset, and its evicted or preempted ones.
type Counts struct{ Ready, Lowest, Removed int }

// Counts returns those of each app.
func (w *PodWatch) Counts() map[string]Counts {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	all := map[string]Counts{}
	for app, pods := range w.ready {
		all[app] = Counts{len(pods), w.lowest[app], len(w.removed[app])}
	}
	return all
}
