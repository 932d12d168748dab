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

// noteChores keeps the index of dependents, and notes whom a change concerns.
func (s *Server) noteChores(old, object cluster.APIObject, gone bool) {
	ref := cluster.RefOf(object)
	if old != nil {
		for _, owner := range old.GetOwnerReferences() {
			if delete(s.dependents[owner.UID], ref); len(s.dependents[owner.UID]) == 0 {
				delete(s.dependents, owner.UID)
			}
			if found, _ := s.owner(old, owner); found != nil && found.GetDeletionTimestamp() != nil {
				s.chores = append(s.chores, cluster.RefOf(found))
			}
		}
	}
	if !gone {
		s.noteDependent(object)
		s.chores = append(s.chores, ref)
	}
	if object.GetDeletionTimestamp() != nil {
		s.chores = append(s.chores, s.dependentsOf(object.GetUID())...)
	}
	s.noteStorageChores(object, gone)
	if node, ok := object.(*corev1.Node); ok && (gone || outOfService(node)) {
		s.removedNodes[node.Name] = gone
		for _, pod := range s.List(cluster.KindPod) {
			if pod.(*corev1.Pod).Spec.NodeName == node.Name {
				s.chores = append(s.chores, cluster.RefOf(pod))
			}
		}
	}
}

func (s *Server) noteDependent(object cluster.APIObject) {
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

// owner finds the object that a reference means. Of a kind that is not stored here,
// nothing is known.
func (s *Server) owner(dependent cluster.APIObject, reference metav1.OwnerReference) (owner cluster.APIObject, known bool) {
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
	return nil, !s.strangers[reference.UID]
}

// keepHouse does at once what stock's housekeeping controllers would do soon.
func (s *Server) keepHouse() {
	if len(s.stranded) > 0 && s.now().After(s.strandedAt) {
		s.chores, s.stranded = append(s.chores, s.stranded...), nil
	}
	for ; len(s.chores) > 0; s.chores = s.chores[1:] {
		for _, chore := range []func(cluster.APIObject){s.collectGarbage, s.finishDeletion, s.collectPod, s.tendStorage, s.tendBudget} {
			if object := s.Get(s.chores[0]); object != nil {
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
		switch owner, known := s.owner(object, reference); {
		case owner == nil && known:
		case owner != nil && awaits(owner, metav1.FinalizerOrphanDependents):
			orphaned = true
		case owner != nil && awaits(owner, metav1.FinalizerDeleteDependents):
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
	if awaits(object, metav1.FinalizerOrphanDependents) && len(s.dependents[object.GetUID()]) == 0 {
		s.dropFinalizer(object, metav1.FinalizerOrphanDependents)
		return
	}
	blocks := func(ref cluster.Ref) bool {
		return slices.ContainsFunc(s.Get(ref).GetOwnerReferences(), func(r metav1.OwnerReference) bool {
			return r.UID == object.GetUID() && ptr.Deref(r.BlockOwnerDeletion, false)
		})
	}
	if awaits(object, metav1.FinalizerDeleteDependents) && !slices.ContainsFunc(s.dependentsOf(object.GetUID()), blocks) {
		s.dropFinalizer(object, metav1.FinalizerDeleteDependents)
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
	if !exists && s.removedNodes[pod.Spec.NodeName] && !slices.Contains(s.stranded, cluster.RefOf(pod)) || exists && pod.DeletionTimestamp != nil && outOfService(node) {
		s.delete(pod, new(int64), nil)
	}
}

func outOfService(node *corev1.Node) bool {
	return cluster.NodeReadiness(node) != corev1.ConditionTrue &&
		slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
}
