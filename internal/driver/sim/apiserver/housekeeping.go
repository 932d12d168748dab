package apiserver

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// enqueueAffected keeps the index of dependents, and notes whom a change concerns.
func (s *Server) enqueueAffected(old, object cluster.APIObject, gone bool) {
	ref := cluster.RefOf(object)
	if old != nil {
		for _, owner := range old.GetOwnerReferences() {
			if delete(s.dependents[owner.UID], ref); len(s.dependents[owner.UID]) == 0 {
				delete(s.dependents, owner.UID)
			}
			if found, _ := s.findOwner(old, owner); found != nil && found.GetDeletionTimestamp() != nil {
				s.housekeepingQueue = append(s.housekeepingQueue, cluster.RefOf(found))
			}
		}
	}
	if !gone {
		s.indexDependent(object)
		s.housekeepingQueue = append(s.housekeepingQueue, ref)
	}
	if object.GetDeletionTimestamp() != nil {
		s.housekeepingQueue = append(s.housekeepingQueue, s.dependentsOf(object.GetUID())...)
	}
	s.enqueueAffectedStorage(object, gone)
	if node, ok := object.(*corev1.Node); ok && (gone || isOutOfService(node)) {
		s.removedNodes[node.Name] = gone
		for _, pod := range s.List(cluster.KindPod) {
			if pod.(*corev1.Pod).Spec.NodeName == node.Name {
				s.housekeepingQueue = append(s.housekeepingQueue, cluster.RefOf(pod))
			}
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

func (s *Server) dependentsOf(owner types.UID) []cluster.Ref {
	return slices.SortedFunc(maps.Keys(s.dependents[owner]), cluster.Ref.Compare)
}

// findOwner finds the object that a reference means. Of a kind that is not stored here,
// nothing is known.
func (s *Server) findOwner(dependent cluster.APIObject, reference metav1.OwnerReference) (owner cluster.APIObject, known bool) {
	kind, registered := cluster.KindOfOwner(&reference)
	if !registered {
		return nil, false
	}
	ref := cluster.Ref{Kind: kind, Name: reference.Name}
	if kind.Namespaced() {
		ref.Namespace = dependent.GetNamespace()
	}
	if owner := s.Get(ref); owner != nil && owner.GetUID() == reference.UID {
		return owner, true
	}
	return nil, !s.unloadedOwners[reference.UID]
}

// runHousekeeping does at once what stock's housekeeping controllers would do soon.
func (s *Server) runHousekeeping() {
	if len(s.deferredPods) > 0 && s.now().After(s.deferredAt) {
		s.housekeepingQueue, s.deferredPods = append(s.housekeepingQueue, s.deferredPods...), nil
	}
	for ; len(s.housekeepingQueue) > 0; s.housekeepingQueue = s.housekeepingQueue[1:] {
		for _, chore := range []func(cluster.APIObject){s.collectGarbage, s.finishDeletion, s.collectPod, s.reconcileStorage, s.reconcileBudget} {
			if object := s.Get(s.housekeepingQueue[0]); object != nil {
				chore(object)
			}
		}
	}
}

// collectGarbage deletes an object whose owners have all gone, and otherwise takes
// off it the references to those that have gone or are orphaning it.
func (s *Server) collectGarbage(object cluster.APIObject) {
	var kept []metav1.OwnerReference
	orphaned, propagation := false, metav1.DeletePropagationBackground
	for _, reference := range object.GetOwnerReferences() {
		switch owner, known := s.findOwner(object, reference); {
		case owner == nil && known:
		case owner != nil && isFinalizing(owner, metav1.FinalizerOrphanDependents):
			orphaned = true
		case owner != nil && isFinalizing(owner, metav1.FinalizerDeleteDependents):
			if len(s.dependents[object.GetUID()]) > 0 {
				propagation = metav1.DeletePropagationForeground
			}
		default:
			kept = append(kept, reference)
		}
	}
	switch {
	case len(kept) == len(object.GetOwnerReferences()):
	case len(kept) > 0 || orphaned:
		edit(s, object, func(o cluster.APIObject) { o.SetOwnerReferences(kept) })
	case object.GetDeletionTimestamp() == nil:
		s.delete(object, nil, &propagation)
	}
}

// finishDeletion lets an owner go once its dependents are deleted or orphaned.
func (s *Server) finishDeletion(object cluster.APIObject) {
	if isFinalizing(object, metav1.FinalizerOrphanDependents) && len(s.dependents[object.GetUID()]) == 0 {
		s.removeFinalizer(object, metav1.FinalizerOrphanDependents)
		return
	}
	blocks := func(ref cluster.Ref) bool {
		return slices.ContainsFunc(s.Get(ref).GetOwnerReferences(), func(r metav1.OwnerReference) bool {
			return r.UID == object.GetUID() && ptr.Deref(r.BlockOwnerDeletion, false)
		})
	}
	if isFinalizing(object, metav1.FinalizerDeleteDependents) && !slices.ContainsFunc(s.dependentsOf(object.GetUID()), blocks) {
		s.removeFinalizer(object, metav1.FinalizerDeleteDependents)
	}
}

// collectPod removes a pod that no kubelet ever will: one on a node that is gone, or
// one that is terminating on a node that is out of service.
func (s *Server) collectPod(object cluster.APIObject) {
	pod, ok := object.(*corev1.Pod)
	if !ok || pod.Spec.NodeName == "" {
		return
	}
	node, exists := s.Get(cluster.NodeRef(pod.Spec.NodeName)).(*corev1.Node)
	if !exists && s.removedNodes[pod.Spec.NodeName] && !slices.Contains(s.deferredPods, cluster.RefOf(pod)) || exists && pod.DeletionTimestamp != nil && isOutOfService(node) {
		s.delete(pod, new(int64), nil)
	}
}

func isOutOfService(node *corev1.Node) bool {
	return cluster.NodeReadiness(node) != corev1.ConditionTrue &&
		slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
}
