package apiserver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// store replaces old, which is nil for a create, with a new version, and sends the watch event. It removes the
// object instead if the object is terminating and has no finalizers or grace period left.
func (s *Server) store(old, object cluster.APIObject) {
	ref := cluster.RefOf(object)
	s.version++
	object.SetResourceVersion(s.ResourceVersion())
	removed := isReadyForRemoval(object)
	current := object
	if removed {
		current = nil
		delete(s.objects[ref.Kind][ref.Namespace], ref.Name)
	} else {
		s.index(ref, object)
	}
	s.updateQuotaUsage(ref, old, current)
	s.updateBudgetCounts(ref, old, current)
	s.enqueueAffected(old, object, removed)
	s.watch(Event{Kind: ref.Kind, Object: object, Deleted: removed})
}

func isReadyForRemoval(object cluster.APIObject) bool {
	if object.GetDeletionTimestamp() == nil {
		return false
	}
	return len(object.GetFinalizers()) == 0 && ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0) == 0
}

// index makes an object visible to Get and List, with none of the other effects of store.
func (s *Server) index(ref cluster.Ref, object cluster.APIObject) {
	if s.objects[ref.Kind][ref.Namespace] == nil {
		s.objects[ref.Kind][ref.Namespace] = map[string]cluster.APIObject{}
	}
	s.objects[ref.Kind][ref.Namespace][ref.Name] = object
}

// edit applies a change to a clone of a stored object, and stores and returns the clone.
func edit[T cluster.APIObject](s *Server, object T, change func(T)) T {
	changed := clone(object)
	change(changed)
	s.store(object, changed)
	return changed
}

// clone returns a copy of an object for the caller to modify. Pods are too numerous to copy deeply, so a pod's
// clone has its own finalizers and conditions only. Its other maps and slices must be replaced, not edited.
func clone[T cluster.APIObject](object T) T {
	pod, isPod := cluster.APIObject(object).(*corev1.Pod)
	if !isPod {
		return object.DeepCopyObject().(T)
	}
	copied := *pod
	copied.Finalizers = slices.Clone(pod.Finalizers)
	copied.Status.Conditions = slices.Clone(pod.Status.Conditions)
	return cluster.APIObject(&copied).(T)
}
