package apiserver

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// delete sets an object's deletionTimestamp. The object is removed at once unless it has finalizers, or is a
// pod that a kubelet must stop first. A nil graceSeconds means the pod's terminationGracePeriodSeconds, and a
// nil policy means Background. The result is what Do returns.
func (s *Server) delete(object cluster.APIObject, graceSeconds *int64, policy *metav1.DeletionPropagation) cluster.APIObject {
	var grace int64
	pod, isPod := object.(*corev1.Pod)
	if isPod && pod.Spec.NodeName != "" && !cluster.IsFinal(pod.Status.Phase) {
		grace = ptr.Deref(graceSeconds, *pod.Spec.TerminationGracePeriodSeconds)
	}
	// Deleting a terminating object again can only shorten its grace period.
	if object.GetDeletionTimestamp() != nil && grace >= ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0) {
		return object
	}
	deleted := edit(s, object, func(o cluster.APIObject) {
		if o.GetDeletionTimestamp() == nil {
			o.SetGeneration(o.GetGeneration() + 1)
		}
		o.SetDeletionTimestamp(new(metav1.NewTime(s.timestamp().Add(time.Duration(grace) * time.Second))))
		o.SetDeletionGracePeriodSeconds(&grace)
		switch ptr.Deref(policy, metav1.DeletePropagationBackground) {
		case metav1.DeletePropagationOrphan:
			o.SetFinalizers(append(o.GetFinalizers(), metav1.FinalizerOrphanDependents))
		case metav1.DeletePropagationForeground:
			o.SetFinalizers(append(o.GetFinalizers(), metav1.FinalizerDeleteDependents))
		default:
		}
	})
	if !isPod && len(deleted.GetFinalizers()) == 0 {
		return nil
	}
	return deleted
}

func (s *Server) removeFinalizer(object cluster.APIObject, finalizer string) {
	edit(s, object, func(o cluster.APIObject) {
		o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), func(f string) bool { return f == finalizer }))
	})
}

// isFinalizing reports whether an object is terminating and still has the finalizer.
func isFinalizing(object cluster.APIObject, finalizer string) bool {
	return object.GetDeletionTimestamp() != nil && slices.Contains(object.GetFinalizers(), finalizer)
}
