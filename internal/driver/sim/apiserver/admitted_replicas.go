package apiserver

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// The pods of a ReplicaSet differ only in their names, so admission treats them alike until its own objects change. Only a
// quota must count each one.

// admittedReplica is a pod of a ReplicaSet as admission has left it.
type admittedReplica struct {
	// template is the address of the first container of the submitted pod, which shares it with the ReplicaSet's template.
	template *corev1.Container
	pod      *corev1.Pod
}

// admittedCopy returns a copy of a submitted object that has been defaulted and admitted, or the refusal.
func (s *Server) admittedCopy(ref cluster.Ref, submitted cluster.APIObject) (cluster.APIObject, error) {
	set, template := replicaOf(submitted)
	if earlier := s.admittedReplicas[set]; template != nil && earlier.template == template {
		pod := withOwnAnnotations(earlier.pod)
		pod.Name = ref.Name
		if err := admitResourceQuota(s, pod); err != nil {
			return nil, apierrors.NewForbidden(ref.Kind.GroupResource(), ref.Name, err)
		}
		return pod, nil
	}
	object := submitted.DeepCopyObject().(cluster.APIObject)
	SetDefaults(object)
	if err := s.admit(ref, object); err != nil {
		return nil, err
	}
	// A gated pod has a condition with the time of its creation.
	if pod, isPod := object.(*corev1.Pod); template != nil && isPod && len(pod.Status.Conditions) == 0 {
		if s.admittedReplicas == nil {
			s.admittedReplicas = map[types.UID]admittedReplica{}
		}
		s.admittedReplicas[set] = admittedReplica{template, withOwnAnnotations(pod)}
	}
	return object, nil
}

// replicaOf returns the UID of a pod's ReplicaSet, and admittedReplica.template. That is nil for any other object.
func replicaOf(object cluster.APIObject) (set types.UID, template *corev1.Container) {
	pod, isPod := object.(*corev1.Pod)
	if !isPod || !cluster.KindReplicaSet.MatchesOwner(cluster.ControllerOf(pod)) {
		return "", nil
	}
	if pod.GenerateName == "" || len(pod.Spec.Containers) == 0 {
		return "", nil
	}
	return cluster.ControllerUID(pod), &pod.Spec.Containers[0]
}

func withOwnAnnotations(pod *corev1.Pod) *corev1.Pod {
	copied := *pod
	copied.Annotations = maps.Clone(pod.Annotations)
	return &copied
}

// forgetAdmittedReplicas is called for every write. Only the kinds that are written all the time are known to be harmless.
func (s *Server) forgetAdmittedReplicas(kind cluster.Kind, object cluster.APIObject, removed bool) {
	switch kind {
	case cluster.KindReplicaSet:
		if removed {
			delete(s.admittedReplicas, object.GetUID())
		}
	case cluster.KindPod, cluster.KindNode, cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindDaemonSet,
		cluster.KindDisruptionBudget, cluster.KindClaim, cluster.KindVolume:
	default:
		s.admittedReplicas = nil
	}
}
