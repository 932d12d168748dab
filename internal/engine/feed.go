package engine

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// feed is the watch of one kind: how far it has come, and who waits for it.
type feed struct {
	lanes   []*lane
	listed  bool
	reached uint64
	// byVersion, in rising order, wait for the watch to reach a resourceVersion.
	byVersion []versionWait
	// byObject wait for news of an object, when the answer named no resourceVersion.
	byObject map[cluster.Ref][]*job
}

type versionWait struct {
	version uint64
	job     *job
}

func newFeed() *feed { return &feed{byObject: map[cluster.Ref][]*job{}} }

// parseVersion reads a resourceVersion. For built-in kinds they are rising numbers.
func parseVersion(resourceVersion string) uint64 {
	version, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return version
}

// Observe takes an object that a watch saw added or changed at the given time.
func (e *Engine) Observe(kind cluster.Kind, object cluster.Object, at time.Time) {
	e.put(kind, object, at)
	e.ObserveBookmark(kind, object.GetResourceVersion(), at)
}

// ObserveDeleted takes the last state of an object that a watch saw go.
func (e *Engine) ObserveDeleted(kind cluster.Kind, object cluster.Object, at time.Time) {
	if old := e.view.Get(refOf(kind, object)); old != nil {
		e.apply(cluster.Change{Kind: kind, Old: old, At: at})
	}
	e.ObserveBookmark(kind, object.GetResourceVersion(), at)
}

// ObserveList takes all objects of a kind, at first or after a watch broke.
func (e *Engine) ObserveList(kind cluster.Kind, objects []cluster.Object, resourceVersion string, at time.Time) {
	listed := make(map[cluster.Ref]bool, len(objects))
	for _, object := range objects {
		listed[refOf(kind, object)] = true
	}
	for _, old := range e.view.All(kind) {
		if !listed[refOf(kind, old)] {
			e.apply(cluster.Change{Kind: kind, Old: old, At: at})
		}
	}
	for _, object := range slices.SortedFunc(slices.Values(objects), cluster.ByAge) {
		e.put(kind, object, at)
	}
	f := e.feeds[kind]
	if !f.listed {
		f.listed = true
		e.unlisted--
	}
	// A write that was undone while the watch was broken shows as no change, so its key would never hear of it.
	for _, l := range f.lanes {
		for _, j := range l.jobs {
			j.dirty = j.dirty || j.state == inFlight
		}
	}
	// A list may be older than the watch was, if the store was restored from a backup.
	f.reached = 0
	e.ObserveBookmark(kind, resourceVersion, at)
}

// ObserveBookmark takes word, such as a bookmark, that a watch has reached a resourceVersion.
func (e *Engine) ObserveBookmark(kind cluster.Kind, resourceVersion string, now time.Time) {
	f := e.feeds[kind]
	f.reached = max(f.reached, parseVersion(resourceVersion))
	for len(f.byVersion) > 0 && f.byVersion[0].version <= f.reached {
		j := f.byVersion[0].job
		f.byVersion = f.byVersion[1:]
		e.seen(j, now)
	}
}

func refOf(kind cluster.Kind, object cluster.Object) cluster.Ref {
	return cluster.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (e *Engine) put(kind cluster.Kind, object cluster.Object, at time.Time) {
	old := e.view.Get(refOf(kind, object))
	if old != nil && old.GetUID() != object.GetUID() {
		e.apply(cluster.Change{Kind: kind, Old: old, At: at})
		old = nil
	}
	if old == nil || old.GetResourceVersion() != object.GetResourceVersion() {
		e.apply(cluster.Change{Kind: kind, Old: old, New: object, At: at})
	}
}

func (e *Engine) apply(change cluster.Change) {
	e.contact.heard(change.At)
	change.Downtime = e.contact.downtime
	e.view.Apply(change)
	f := e.feeds[change.Kind]
	for _, l := range f.lanes {
		e.marks = e.marks[:0]
		l.controller.Observe(change, &e.marks)
		e.mark(l, e.marks)
	}
	if len(f.byObject) > 0 && going(change.New) {
		for _, j := range f.byObject[change.Ref()] {
			e.seen(j, change.At)
		}
		delete(f.byObject, change.Ref())
	}
}

func going(object cluster.Object) bool {
	return object == nil || object.GetDeletionTimestamp() != nil
}

// awaitVersion holds the job until the kind's watch has reached the version.
func (e *Engine) awaitVersion(j *job, kind cluster.Kind, resourceVersion string) {
	f, version := e.feeds[kind], parseVersion(resourceVersion)
	if f == nil || version <= f.reached {
		return
	}
	i, _ := slices.BinarySearchFunc(f.byVersion, version+1, func(w versionWait, version uint64) int { return cmp.Compare(w.version, version) })
	f.byVersion = slices.Insert(f.byVersion, i, versionWait{version, j})
	j.flight.unseen++
}

// awaitGone holds the job until the view knows that the object of a write is going.
func (e *Engine) awaitGone(j *job, r *Request) {
	f := e.feeds[r.Ref.Kind]
	if f == nil {
		return
	}
	object := e.view.Get(r.Ref)
	if object == nil || object.GetUID() != r.UID || going(object) && object.GetResourceVersion() != r.ResourceVersion {
		return
	}
	f.byObject[r.Ref] = append(f.byObject[r.Ref], j)
	j.flight.unseen++
}
