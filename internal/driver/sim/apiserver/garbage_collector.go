package apiserver

import (
	"iter"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// collectGarbage models the garbage collector's work on a dependent. It deletes the object if every owner is
// gone or is being deleted in the foreground. If another owner remains, or an owner is orphaning its
// dependents, it only removes the references to the owners that are going away.
func (s *Server) collectGarbage(object cluster.APIObject) {
	var kept []metav1.OwnerReference
	orphaned := false
	propagation := metav1.DeletePropagationBackground
	for _, reference := range object.GetOwnerReferences() {
		owner, known := s.findOwner(object, reference)
		switch {
		case owner == nil && known:
			// The owner is gone.
		case owner != nil && isFinalizing(owner, metav1.FinalizerOrphanDependents):
			orphaned = true
		case owner != nil && isFinalizing(owner, metav1.FinalizerDeleteDependents):
			// Foreground deletion cascades, so that the owner also waits for its dependents' dependents.
			if s.hasDependents(object.GetUID()) {
				propagation = metav1.DeletePropagationForeground
			}
		default:
			kept = append(kept, reference)
		}
	}
	if len(kept) == len(object.GetOwnerReferences()) {
		return
	}
	if len(kept) > 0 || orphaned {
		edit(s, object, func(o cluster.APIObject) { o.SetOwnerReferences(kept) })
	} else if object.GetDeletionTimestamp() == nil {
		s.delete(object, nil, &propagation)
	}
}

// finishDeletion models the garbage collector's work on a terminating owner. It removes the orphan finalizer
// once the owner has no dependents, and the foregroundDeletion finalizer once no dependent has
// blockOwnerDeletion set.
func (s *Server) finishDeletion(owner cluster.APIObject) {
	switch {
	case isFinalizing(owner, metav1.FinalizerOrphanDependents) && !s.hasDependents(owner.GetUID()):
		s.removeFinalizer(owner, metav1.FinalizerOrphanDependents)
	case isFinalizing(owner, metav1.FinalizerDeleteDependents) && !s.hasBlockingDependent(owner.GetUID()):
		s.removeFinalizer(owner, metav1.FinalizerDeleteDependents)
	}
}

func (s *Server) hasDependents(owner types.UID) bool { return s.dependents.Get(owner) != nil }

func (s *Server) hasBlockingDependent(owner types.UID) bool {
	for dependent := range s.eachDependent(owner) {
		for _, reference := range s.Get(dependent).GetOwnerReferences() {
			if reference.UID == owner && ptr.Deref(reference.BlockOwnerDeletion, false) {
				return true
			}
		}
	}
	return false
}

// findOwner returns the object that an owner reference points at, or nil. A nil owner is gone only if known is
// true. The server cannot know about an owner whose kind it does not store, or that was not loaded.
func (s *Server) findOwner(dependent cluster.APIObject, reference metav1.OwnerReference) (owner cluster.APIObject, known bool) {
	kind, registered := cluster.KindOfOwner(&reference)
	if !registered {
		return nil, false
	}
	ref := cluster.Ref{Kind: kind, Name: reference.Name}
	if kind.Namespaced() {
		ref.Namespace = dependent.GetNamespace()
	}
	if stored := s.Get(ref); stored != nil && stored.GetUID() == reference.UID {
		return stored, true
	}
	return nil, !s.unloadedOwners[reference.UID]
}

// enqueueTerminatingOwners enqueues the owners whose finalizers may be waiting for this dependent.
func (s *Server) enqueueTerminatingOwners(dependent cluster.APIObject) {
	for _, reference := range dependent.GetOwnerReferences() {
		if owner, _ := s.findOwner(dependent, reference); owner != nil && owner.GetDeletionTimestamp() != nil {
			s.enqueue(cluster.RefOf(owner))
		}
	}
}

// noteUnloadedOwners records those of a loaded object's owners that have not been loaded.
func (s *Server) noteUnloadedOwners(object cluster.APIObject) {
	for _, reference := range object.GetOwnerReferences() {
		if owner, _ := s.findOwner(object, reference); owner == nil {
			s.unloadedOwners[reference.UID] = true
		}
	}
}

// hasSameOwners reports whether two objects refer to the same owners, and have the same controller.
func hasSameOwners(a, b cluster.APIObject) bool {
	isSame := func(x, y metav1.OwnerReference) bool { return x.UID == y.UID && ptr.Equal(x.Controller, y.Controller) }
	return slices.EqualFunc(a.GetOwnerReferences(), b.GetOwnerReferences(), isSame)
}

// waitsForDependents reports whether an object, which may be nil, is being deleted in the foreground or is orphaning.
func waitsForDependents(object cluster.APIObject) bool {
	return object != nil &&
		(isFinalizing(object, metav1.FinalizerOrphanDependents) || isFinalizing(object, metav1.FinalizerDeleteDependents))
}

// indexDependent keeps dependents and waitingOwners up to date. Either version may be nil.
func (s *Server) indexDependent(old, current cluster.APIObject) {
	if waitsForDependents(old) {
		s.waitingOwners--
	}
	if waitsForDependents(current) {
		s.waitingOwners++
	}
	if old != nil && current != nil && hasSameOwners(old, current) {
		return
	}
	if old != nil {
		for _, owner := range old.GetOwnerReferences() {
			s.removeDependent(owner.UID, cluster.RefOf(old))
		}
	}
	if current == nil {
		return
	}
	for _, owner := range current.GetOwnerReferences() {
		dependents := s.dependents.Edit(owner.UID, forked)
		if dependents == nil {
			dependents = &refSet{}
			s.dependents.Set(owner.UID, dependents)
		}
		dependents.Set(cluster.RefOf(current), true)
	}
}

func (s *Server) removeDependent(owner types.UID, ref cluster.Ref) {
	dependents := s.dependents.Edit(owner, forked)
	if dependents == nil {
		return // The object names this owner twice.
	}
	dependents.Delete(ref)
	if dependents.IsEmpty() {
		s.dependents.Delete(owner)
	}
}

// eachDependent yields an owner's dependents, in an order that differs from call to call.
func (s *Server) eachDependent(owner types.UID) iter.Seq[cluster.Ref] {
	if dependents := s.dependents.Get(owner); dependents != nil {
		return dependents.Keys()
	}
	return func(func(cluster.Ref) bool) {}
}

// dependentsOf returns an owner's dependents in a fixed order, which keeps the simulation deterministic.
func (s *Server) dependentsOf(owner types.UID) []cluster.Ref {
	return slices.SortedFunc(s.eachDependent(owner), cluster.Ref.Compare)
}
