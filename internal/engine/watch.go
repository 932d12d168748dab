package engine

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// watch tracks the watch of one kind: the resourceVersion that it has reached, and the keys that wait for it.
//
// A key waits because the response to a write can arrive before the watch event for it. A ReplicaSet that was
// reconciled in between would not see the pods that it has just created, and would create them again.
type watch struct {
	// queues are those of the controllers that watch the kind.
	queues []*workQueue
	listed bool
	// version is the highest resourceVersion that the view reflects.
	version uint64
	// versionWaiters wait for the watch to reach a resourceVersion. They are in ascending order.
	versionWaiters []versionWaiter
	// deletionWaiters wait for an object's deletion, for which the response gave no resourceVersion.
	deletionWaiters map[cluster.Ref][]*workItem
}

type versionWaiter struct {
	version uint64
	item    *workItem
}

func newWatch() *watch { return &watch{deletionWaiters: map[cluster.Ref][]*workItem{}} }

// parseVersion reads a resourceVersion. Those that kube-apiserver stores in etcd are increasing integers.
func parseVersion(resourceVersion string) uint64 {
	version, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return version
}

// Observe takes an object from an ADDED or MODIFIED watch event, and the time at which the event arrived.
func (e *Engine) Observe(kind cluster.Kind, object cluster.Object, at time.Time) {
	e.upsert(kind, object, at)
	e.ObserveBookmark(kind, object.GetResourceVersion(), at)
}

// ObserveDeleted takes the last state of an object from a DELETED watch event.
func (e *Engine) ObserveDeleted(kind cluster.Kind, object cluster.Object, at time.Time) {
	e.Unload(kind, object, at)
	e.ObserveBookmark(kind, object.GetResourceVersion(), at)
}

// Load adds an object to the view that did not come from the watch, and may be ahead of it.
func (e *Engine) Load(kind cluster.Kind, object cluster.Object, at time.Time) {
	e.upsert(kind, object, at)
}

// Unload removes an object from the view, if it is there. Controllers see that as a deletion.
func (e *Engine) Unload(kind cluster.Kind, object cluster.Object, at time.Time) {
	if old := e.view.Get(refOf(kind, object)); old != nil {
		e.apply(cluster.Change{Kind: kind, Old: old, At: at})
	}
}

// ObserveList takes all objects of a kind, at the start or after a watch broke. For an optional kind that the
// cluster does not serve, the list and its resourceVersion are empty.
func (e *Engine) ObserveList(kind cluster.Kind, objects []cluster.Object, resourceVersion string, at time.Time) {
	e.unloadUnlisted(kind, objects, at)
	for _, object := range cluster.SortedByAge(objects) {
		e.upsert(kind, object, at)
	}

	w := e.watches[kind]
	if !w.listed {
		w.listed = true
		e.unlisted--
	}
	// If a key created a pod and someone deleted it while the watch was broken, the list shows no change, and
	// nothing would enqueue the key. So every key with pending writes is reconciled again.
	for _, queue := range w.queues {
		for _, item := range queue.items {
			if item.state == writing {
				item.dirty = true
			}
		}
	}
	// A list can be older than the watch was, if etcd was restored from a backup.
	w.version = 0
	e.ObserveBookmark(kind, resourceVersion, at)
	if resourceVersion == "" {
		// The cluster no longer serves the kind, so no watch event will come for a write that a key is waiting for.
		waiters := w.versionWaiters
		w.versionWaiters = nil
		for _, waiter := range waiters {
			e.writeObserved(waiter.item, at)
		}
	}
}

// unloadUnlisted removes from the view the objects of a kind that are not in a list.
func (e *Engine) unloadUnlisted(kind cluster.Kind, objects []cluster.Object, at time.Time) {
	known := e.view.All(kind)
	if len(known) == 0 {
		return
	}
	listed := make(map[cluster.Ref]bool, len(objects))
	for _, object := range objects {
		listed[refOf(kind, object)] = true
	}
	for _, old := range known {
		if !listed[refOf(kind, old)] {
			e.apply(cluster.Change{Kind: kind, Old: old, At: at})
		}
	}
}

// ObserveBookmark records that the view has every change to a kind up to a resourceVersion.
func (e *Engine) ObserveBookmark(kind cluster.Kind, resourceVersion string, now time.Time) {
	w := e.watches[kind]
	w.version = max(w.version, parseVersion(resourceVersion))
	for len(w.versionWaiters) > 0 && w.versionWaiters[0].version <= w.version {
		item := w.versionWaiters[0].item
		w.versionWaiters = w.versionWaiters[1:]
		e.writeObserved(item, now)
	}
}

func refOf(kind cluster.Kind, object cluster.Object) cluster.Ref {
	return cluster.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// upsert adds an object to the view or updates it. Controllers see an object that was recreated under the same name
// as a deletion and an addition.
func (e *Engine) upsert(kind cluster.Kind, object cluster.Object, at time.Time) {
	old := e.view.Get(refOf(kind, object))
	if old != nil && old.GetUID() != object.GetUID() {
		e.apply(cluster.Change{Kind: kind, Old: old, At: at})
		old = nil
	}
	if old == nil || old.GetResourceVersion() != object.GetResourceVersion() {
		e.apply(cluster.Change{Kind: kind, Old: old, New: object, At: at})
	}
}

// apply changes the view, and tells the controllers that watch the kind.
func (e *Engine) apply(change cluster.Change) {
	e.downtime.recordContact(change.At)
	change.Downtime = e.downtime.total
	e.view.Apply(change)

	w := e.watches[change.Kind]
	ref := change.Ref()
	for _, queue := range w.queues {
		e.notify(queue, ref, change)
	}
	if len(w.deletionWaiters) > 0 && isDeleted(change.New) {
		for _, item := range w.deletionWaiters[ref] {
			e.writeObserved(item, change.At)
		}
		delete(w.deletionWaiters, ref)
	}
}

// notify tells one controller of a change, unless it has panicked. Its replacement will read the view instead.
func (e *Engine) notify(queue *workQueue, ref cluster.Ref, change cluster.Change) {
	if queue.state != running {
		return
	}
	defer e.recoverPanic(queue, ref, change.At)
	e.callObserve(queue, change)
}

// callObserve passes a change to a controller, and queues the keys that it names.
func (e *Engine) callObserve(queue *workQueue, change cluster.Change) {
	if queue.ownView != nil {
		queue.ownView.Apply(change)
	}
	e.enqueued = e.enqueued[:0]
	queue.controller.Observe(change, &e.enqueued)
	e.enqueueKeys(queue, e.enqueued)
}

// isDeleted reports whether an object is gone or terminating.
func isDeleted(object cluster.Object) bool {
	return object == nil || object.GetDeletionTimestamp() != nil
}

// awaitVersion holds an item back until the kind's watch has reached the resourceVersion.
func (e *Engine) awaitVersion(item *workItem, kind cluster.Kind, resourceVersion string) {
	w := e.watches[kind]
	version := parseVersion(resourceVersion)
	if w == nil || version <= w.version {
		return
	}
	// Searching for the next version puts the item after those that already wait for the same one.
	i, _ := slices.BinarySearchFunc(w.versionWaiters, version+1, func(waiter versionWaiter, target uint64) int {
		return cmp.Compare(waiter.version, target)
	})
	w.versionWaiters = slices.Insert(w.versionWaiters, i, versionWaiter{version, item})
	item.writes.unobserved++
}

// awaitDeletion holds a request's key back until the view shows that the request's object is gone or terminating.
func (e *Engine) awaitDeletion(r *Request) {
	w := e.watches[r.Ref.Kind]
	if w == nil {
		return
	}
	object := e.view.Get(r.Ref)
	if object == nil || object.GetUID() != r.UID {
		return
	}
	// An object that was already terminating when the decider saw it has not shown the effect of this request.
	if isDeleted(object) && object.GetResourceVersion() != r.ResourceVersion {
		return
	}
	w.deletionWaiters[r.Ref] = append(w.deletionWaiters[r.Ref], r.item)
	r.item.writes.unobserved++
}
