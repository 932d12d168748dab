package apiserver

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// admitStorageObjectInUseProtection adds the finalizer that keeps a deleted claim while a pod uses it. The
// plugin's finalizer for PersistentVolumes is not modelled.
func admitStorageObjectInUseProtection(_ *Server, claim *corev1.PersistentVolumeClaim) error {
	claim.Finalizers = append(claim.Finalizers, claimProtectionFinalizer)
	return nil
}

// admitDefaultStorageClass gives the default StorageClass to a claim that has no storageClassName. If several
// classes are marked as the default, the newest wins.
func admitDefaultStorageClass(s *Server, claim *corev1.PersistentVolumeClaim) error {
	if volume.PersistentVolumeClaimHasClass(claim) {
		return nil
	}
	for _, class := range slices.SortedFunc(slices.Values(s.List(cluster.KindStorageClass)), cluster.ByAge) {
		if class.GetAnnotations()["storageclass.kubernetes.io/is-default-class"] == "true" {
			claim.Spec.StorageClassName = new(class.GetName())
		}
	}
	return nil
}
