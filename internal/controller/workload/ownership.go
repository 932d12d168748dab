package workload

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/scheduler"
)

// ControllerRef returns the owner reference that makes owner the controller of an object.
func ControllerRef(owner cluster.APIObject) metav1.OwnerReference {
	kind := cluster.KindOf(owner)
	return *metav1.NewControllerRef(owner, kind.GroupVersion().WithKind(kind.String()))
}

// Selector converts a workload's spec.selector. An empty or invalid selector, which the API server does not
// admit, selects nothing.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	if converted := cluster.Selector(selector); !converted.Empty() {
		return converted
	}
	return labels.Nothing()
}

// Matcher returns a function that reports whether an object's labels match the selector.
func Matcher[T cluster.Object](selector labels.Selector) func(T) bool {
	return func(object T) bool { return selector.Matches(labels.Set(object.GetLabels())) }
}

// PodMatcher returns a function that reports whether a pod's labels match the selector. The function caches its
// results for the last few pod shapes, because a workload's pods have few shapes and a shape includes the labels.
func PodMatcher(selector labels.Selector) func(*cluster.Pod) bool {
	var shapes [8]*scheduler.Shape
	var matches [len(shapes)]bool
	next := 0
	return func(pod *cluster.Pod) bool {
		i := slices.Index(shapes[:], pod.Shape)
		if i < 0 {
			i = next
			next = (next + 1) % len(shapes)
			shapes[i] = pod.Shape
			matches[i] = selector.Matches(labels.Set(pod.GetLabels()))
		}
		return matches[i]
	}
}

// Claim returns the objects that the owner controls and that match. It adds writes that release the controlled
// objects that no longer match, and adopt the orphans that do. If it adds any, the result is about to be out of
// date, and the caller should not act on it. An owner that is being deleted neither releases nor adopts.
func Claim[T cluster.Object](d *effect.Decision, owner cluster.APIObject, store *cluster.Store[T], matches func(T) bool) []T {
	controlled := store.ControlledBy(owner)
	owned := make([]T, 0, len(controlled))
	var mismatched []T
	for _, object := range controlled {
		if matches(object) {
			owned = append(owned, object)
		} else {
			mismatched = append(mismatched, object)
		}
	}
	if owner.GetDeletionTimestamp() == nil {
		Release(d, owner, mismatched)
		Adopt(d, owner, store, matches)
	}
	return owned
}

// Release adds the writes that remove the owner's reference from the objects. It sorts the slice in place.
// The caller must already leave the objects out of its counts, because later stages run even if a release fails.
func Release[T cluster.Object](d *effect.Decision, owner cluster.APIObject, objects []T) {
	changes := effect.Changes{RemoveOwner: owner.GetUID()}
	d.ThenIndependent(patchEach(objects, func(T) effect.Changes { return changes })...)
}

// Adopt adds the writes that make the owner the controller of the matching orphans in its namespace.
func Adopt[T cluster.Object](d *effect.Decision, owner cluster.APIObject, store *cluster.Store[T], matches func(T) bool) {
	AdoptAndRelabel(d, owner, store, matches, func(T) effect.MapChanges { return nil })
}

// AdoptAndRelabel is Adopt that changes each orphan's labels in the same write.
func AdoptAndRelabel[T cluster.Object](
	d *effect.Decision, owner cluster.APIObject, store *cluster.Store[T], matches func(T) bool, relabel func(T) effect.MapChanges,
) {
	var orphans []T
	for _, object := range store.Orphans(owner.GetNamespace()) {
		if object.GetDeletionTimestamp() == nil && matches(object) {
			orphans = append(orphans, object)
		}
	}
	if len(orphans) > 0 {
		// A user may have deleted the owner with --cascade=orphan, and the view can show the orphans before it shows
		// that deletion. Adopting them would give them an owner that is gone, and the garbage collector would delete
		// them. The adoption therefore waits for the API server to confirm that the owner exists.
		d.Then(effect.Confirm(owner))
		reference := new(ControllerRef(owner))
		d.Then(patchEach(orphans, func(orphan T) effect.Changes {
			return effect.Changes{AddOwner: reference, Labels: relabel(orphan)}
		})...)
	}
}

func patchEach[T cluster.Object](objects []T, changes func(T) effect.Changes) []effect.Write {
	slices.SortFunc(objects, cluster.ByName)
	var writes []effect.Write
	for _, object := range objects {
		writes = append(writes, effect.Patch(object, changes(object)))
	}
	return writes
}

// EnqueueOwners enqueues the owners of the given kind that control a changed object, or did before the change. If the
// object has become adoptable, it also enqueues every owner whose selector matches it.
func EnqueueOwners[Owner cluster.Object](
	change cluster.Change,
	queue *effect.Queue,
	kind cluster.Kind,
	owners *cluster.Store[Owner],
	selectorOf func(Owner) labels.Selector,
) {
	for _, object := range [...]cluster.Object{change.Old, change.New} {
		if object == nil {
			continue
		}
		if owner := cluster.ControllerOf(object); kind.MatchesOwner(owner) {
			queue.Add(cluster.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: owner.Name})
		}
	}
	if !newlyAdoptable(change) {
		return
	}
	for _, owner := range owners.In(change.New.GetNamespace()) {
		if selectorOf(owner).Matches(labels.Set(change.New.GetLabels())) {
			queue.Add(cluster.RefOf(owner))
		}
	}
}

// newlyAdoptable reports whether the object is an orphan that is new, has just lost its controller, or has new
// labels. No other change to an orphan can give it an owner.
func newlyAdoptable(change cluster.Change) bool {
	if change.New == nil || cluster.ControllerOf(change.New) != nil {
		return false
	}
	if change.Old == nil || cluster.ControllerOf(change.Old) != nil {
		return true
	}
	return !labels.Equals(change.Old.GetLabels(), change.New.GetLabels())
}
