package apiserver

import (
	"maps"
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
			if len(s.dependents[object.GetUID()]) > 0 {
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
	case isFinalizing(owner, metav1.FinalizerOrphanDependents) && len(s.dependents[owner.GetUID()]) == 0:
		s.removeFinalizer(owner, metav1.FinalizerOrphanDependents)
	case isFinalizing(owner, metav1.FinalizerDeleteDependents) && !s.hasBlockingDependent(owner.GetUID()):
		s.removeFinalizer(owner, metav1.FinalizerDeleteDependents)
	}
}

func (s *Server) hasBlockingDependent(owner types.UID) bool {
	for dependent := range s.dependents[owner] {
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

func (s *Server) indexDependent(object cluster.APIObject) {
	for _, owner := range object.GetOwnerReferences() {
		if s.dependents[owner.UID] == nil {
			s.dependents[owner.UID] = map[cluster.Ref]bool{}
		}
		s.dependents[owner.UID][cluster.RefOf(object)] = true
	}
}

func (s *Server) unindexDependent(object cluster.APIObject) {
	for _, owner := range object.GetOwnerReferences() {
		delete(s.dependents[owner.UID], cluster.RefOf(object))
		if len(s.dependents[owner.UID]) == 0 {
			delete(s.dependents, owner.UID)
		}
	}
}

// dependentsOf returns an owner's dependents in a fixed order, which keeps the simulation deterministic.
func (s *Server) dependentsOf(owner types.UID) []cluster.Ref {
	return slices.SortedFunc(maps.Keys(s.dependents[owner]), cluster.Ref.Compare)
}
