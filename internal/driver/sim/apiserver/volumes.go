package apiserver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

const claimProtectionFinalizer = "kubernetes.io/pvc-protection"

// createEphemeralClaims creates the claims that belong to a new pod. One that is refused leaves the pod waiting.
func (s *Server) createEphemeralClaims(pod *corev1.Pod) {
	for i := range pod.Spec.Volumes {
		if v := &pod.Spec.Volumes[i]; v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
			claim := &corev1.PersistentVolumeClaim{ObjectMeta: v.Ephemeral.VolumeClaimTemplate.ObjectMeta, Spec: v.Ephemeral.VolumeClaimTemplate.Spec}
			claim.Namespace, claim.Name = pod.Namespace, ephemeral.VolumeClaimName(pod, v)
			claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind(cluster.KindPod.String()))}
			_, _ = s.create(cluster.RefOf(claim), claim)
		}
	}
}

// enqueueAffectedStorage notes the claims and volumes that a change may let move on.
func (s *Server) enqueueAffectedStorage(object cluster.APIObject, gone bool) {
	switch o := object.(type) {
	case *corev1.Pod:
		for _, v := range o.Spec.Volumes {
			if v.PersistentVolumeClaim != nil && (gone || cluster.IsFinal(o.Status.Phase)) {
				s.housekeepingQueue = append(s.housekeepingQueue, cluster.Ref{Kind: cluster.KindClaim, Namespace: o.Namespace, Name: v.PersistentVolumeClaim.ClaimName})
			}
		}
	case *corev1.PersistentVolumeClaim:
		if gone {
			s.housekeepingQueue = append(s.housekeepingQueue, cluster.Ref{Kind: cluster.KindVolume, Name: o.Spec.VolumeName})
		}
	case *corev1.PersistentVolume:
		if ref := o.Spec.ClaimRef; ref != nil {
			s.housekeepingQueue = append(s.housekeepingQueue, cluster.Ref{Kind: cluster.KindClaim, Namespace: ref.Namespace, Name: ref.Name})
			return
		}
		for _, claim := range s.List(cluster.KindClaim) {
			s.housekeepingQueue = append(s.housekeepingQueue, cluster.RefOf(claim))
		}
	}
}

// reconcileStorage binds claims, protects those in use, and releases the volumes of those that have gone.
func (s *Server) reconcileStorage(object cluster.APIObject) {
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		if isFinalizing(o, claimProtectionFinalizer) && !s.claimInUse(o) {
			s.removeFinalizer(o, claimProtectionFinalizer)
		} else if !cluster.IsBound(o) && o.DeletionTimestamp == nil {
			s.bindClaim(o)
		}
	case *corev1.PersistentVolume:
		ref := o.Spec.ClaimRef
		if ref == nil || ref.UID == "" || o.Status.Phase == corev1.VolumeReleased {
			return
		}
		if claim := s.Get(cluster.Ref{Kind: cluster.KindClaim, Namespace: ref.Namespace, Name: ref.Name}); claim == nil || claim.GetUID() != ref.UID {
			edit(s, o, func(pv *corev1.PersistentVolume) { pv.Status.Phase = corev1.VolumeReleased })
		}
	}
}

func (s *Server) claimInUse(claim *corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(s.In(cluster.KindPod, claim.Namespace), func(object cluster.APIObject) bool {
		pod := object.(*corev1.Pod)
		return pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
		})
	})
}

func (s *Server) bindClaim(claim *corev1.PersistentVolumeClaim) {
	var candidates []*corev1.PersistentVolume
	for _, object := range s.objects[cluster.KindVolume][""] {
		pv := object.(*corev1.PersistentVolume)
		if free := pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.Name == claim.Name; free && volume.CheckAccessModes(claim, pv) && (claim.Spec.VolumeName == "" || claim.Spec.VolumeName == pv.Name) {
			candidates = append(candidates, pv)
		}
	}
	slices.SortFunc(candidates, cluster.ByName)
	class, _ := s.Get(cluster.Ref{Kind: cluster.KindStorageClass, Name: volume.GetPersistentVolumeClaimClass(claim)}).(*storagev1.StorageClass)
	pv, _ := volume.FindMatchingVolume(claim, candidates, nil, nil, cluster.WaitsForConsumer(class) && claim.Spec.VolumeName == "", true)
	if pv == nil {
		return
	}
	edit(s, pv, func(pv *corev1.PersistentVolume) {
		pv.Spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: cluster.KindClaim.String(), Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
		pv.Status.Phase = corev1.VolumeBound
	})
	edit(s, claim, func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnBindCompleted, "yes")
		claim.Spec.VolumeName = pv.Name
		claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: pv.Spec.AccessModes, Capacity: pv.Spec.Capacity}
	})
}
