package apiserver

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

const claimProtectionFinalizer = "kubernetes.io/pvc-protection"

func claimRef(namespace, name string) cluster.Ref {
	return cluster.Ref{Kind: cluster.KindClaim, Namespace: namespace, Name: name}
}

// createEphemeralClaims models the ephemeral volume controller, which creates a claim for each generic
// ephemeral volume of a new pod. A refused claim is not retried, so its pod stays Pending.
func (s *Server) createEphemeralClaims(pod *corev1.Pod) {
	for i := range pod.Spec.Volumes {
		podVolume := &pod.Spec.Volumes[i]
		if podVolume.Ephemeral == nil || podVolume.Ephemeral.VolumeClaimTemplate == nil {
			continue
		}
		template := podVolume.Ephemeral.VolumeClaimTemplate
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		claim.Namespace = pod.Namespace
		claim.Name = ephemeral.VolumeClaimName(pod, podVolume)
		owner := metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind(cluster.KindPod.String()))
		claim.OwnerReferences = []metav1.OwnerReference{*owner}
		_, _ = s.create(cluster.RefOf(claim), claim)
	}
}

// enqueueAffectedStorage enqueues the claims and volumes that a change may allow to be bound, released or
// removed.
func (s *Server) enqueueAffectedStorage(object cluster.APIObject, removed bool) {
	switch object := object.(type) {
	case *corev1.Pod:
		if !removed && !cluster.IsFinal(object.Status.Phase) {
			return
		}
		for _, podVolume := range object.Spec.Volumes {
			if source := podVolume.PersistentVolumeClaim; source != nil {
				s.enqueue(claimRef(object.Namespace, source.ClaimName))
			}
		}
	case *corev1.PersistentVolumeClaim:
		if removed {
			s.enqueue(cluster.Ref{Kind: cluster.KindVolume, Name: object.Spec.VolumeName})
		}
	case *corev1.PersistentVolume:
		if ref := object.Spec.ClaimRef; ref != nil {
			s.enqueue(claimRef(ref.Namespace, ref.Name))
			return
		}
		s.enqueue(slices.SortedFunc(s.unboundClaims.Keys(), cluster.Ref.Compare)...)
	}
}

// indexStorage keeps volumes and unboundClaims up to date. Either version may be nil.
func (s *Server) indexStorage(old, current cluster.APIObject) {
	switch latest := cmp.Or(current, old).(type) {
	case *corev1.PersistentVolume:
		before, _ := old.(*corev1.PersistentVolume)
		after, _ := current.(*corev1.PersistentVolume)
		s.volumes.Replace(before, after)
	case *corev1.PersistentVolumeClaim:
		if current == nil || cluster.IsBound(latest) {
			s.unboundClaims.Delete(cluster.RefOf(latest))
		} else {
			s.unboundClaims.Set(cluster.RefOf(latest), true)
		}
	}
}

// reconcileStorage models the PersistentVolume controller, which binds claims and releases volumes, and the PVC
// protection controller, which lets a deleted claim go once no pod uses it.
func (s *Server) reconcileStorage(object cluster.APIObject) {
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		if isFinalizing(object, claimProtectionFinalizer) && !s.claimInUse(object) {
			s.removeFinalizer(object, claimProtectionFinalizer)
		} else if !cluster.IsBound(object) && object.DeletionTimestamp == nil {
			s.bindClaim(object)
		}
	case *corev1.PersistentVolume:
		s.releaseIfClaimIsGone(object)
	}
}

func (s *Server) releaseIfClaimIsGone(pv *corev1.PersistentVolume) {
	ref := pv.Spec.ClaimRef
	// A claimRef without a UID only reserves the volume for a claim, which need not exist yet.
	if ref == nil || ref.UID == "" || pv.Status.Phase == corev1.VolumeReleased {
		return
	}
	if claim := s.Get(claimRef(ref.Namespace, ref.Name)); claim == nil || claim.GetUID() != ref.UID {
		edit(s, pv, func(pv *corev1.PersistentVolume) { pv.Status.Phase = corev1.VolumeReleased })
	}
}

// claimInUse reports whether a pod that is bound to a node has the claim among its volumes.
func (s *Server) claimInUse(claim *corev1.PersistentVolumeClaim) bool {
	usesClaim := func(podVolume corev1.Volume) bool {
		return podVolume.PersistentVolumeClaim != nil && podVolume.PersistentVolumeClaim.ClaimName == claim.Name
	}
	for _, object := range s.in(cluster.KindPod, claim.Namespace) {
		pod := object.(*corev1.Pod)
		if pod.Spec.NodeName != "" && slices.ContainsFunc(pod.Spec.Volumes, usesClaim) {
			return true
		}
	}
	return false
}

// bindClaim binds a claim to an existing volume, if one matches. It provisions nothing.
func (s *Server) bindClaim(claim *corev1.PersistentVolumeClaim) {
	pv := s.findVolume(claim)
	if pv == nil {
		return
	}
	edit(s, pv, func(pv *corev1.PersistentVolume) {
		pv.Spec.ClaimRef = &corev1.ObjectReference{
			APIVersion: "v1", Kind: cluster.KindClaim.String(), Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
		}
		pv.Status.Phase = corev1.VolumeBound
	})
	edit(s, claim, func(claim *corev1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volume.AnnBindCompleted, "yes")
		claim.Spec.VolumeName = pv.Name
		claim.Status = corev1.PersistentVolumeClaimStatus{
			Phase: corev1.ClaimBound, AccessModes: pv.Spec.AccessModes, Capacity: pv.Spec.Capacity,
		}
	})
}

// findVolume returns the best volume for a claim, or nil. With volumeBindingMode WaitForFirstConsumer, a volume
// matches only if it names the claim or the claim names it, because the choice is otherwise the scheduler's.
func (s *Server) findVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	classRef := cluster.Ref{Kind: cluster.KindStorageClass, Name: volume.GetPersistentVolumeClaimClass(claim)}
	class, _ := s.Get(classRef).(*storagev1.StorageClass)
	delayBinding := cluster.WaitsForConsumer(class) && claim.Spec.VolumeName == ""
	isUnfit := func(pv *corev1.PersistentVolume) bool { return !volume.CheckAccessModes(claim, pv) }
	candidates := slices.DeleteFunc(s.volumesOpenTo(claim, delayBinding), isUnfit)
	slices.SortFunc(candidates, cluster.ByName)
	pv, _ := volume.FindMatchingVolume(claim, candidates, nil, nil, delayBinding, true)
	return pv
}

// volumesOpenTo returns a new slice that has every volume which the claim might get.
func (s *Server) volumesOpenTo(claim *corev1.PersistentVolumeClaim, delayBinding bool) (volumes []*corev1.PersistentVolume) {
	switch {
	case claim.Spec.VolumeName != "":
		if pv, exists := s.Get(cluster.Ref{Kind: cluster.KindVolume, Name: claim.Spec.VolumeName}).(*corev1.PersistentVolume); exists {
			volumes = append(volumes, pv)
		}
	case delayBinding:
		volumes = slices.Clone(s.volumes.Naming(claim))
	default:
		for _, pv := range s.in(cluster.KindVolume, "") {
			volumes = append(volumes, pv.(*corev1.PersistentVolume))
		}
	}
	return volumes
}
