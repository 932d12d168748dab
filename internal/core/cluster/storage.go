package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
)

// StorageKinds lists the kinds that decide where a pod with volumes can run.
func StorageKinds() []Kind {
	return []Kind{KindClaim, KindVolume, KindStorageClass, KindCSINode, KindCSIDriver, KindStorageCapacity, KindVolumeAttachment}
}

// ClaimName returns the PersistentVolumeClaim that a volume of a pod shape uses, or "".
func ClaimName(v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return v.Name
	}
	return ""
}

// IsBound reports whether the PersistentVolume controller has finished binding a claim.
func IsBound(claim *corev1.PersistentVolumeClaim) bool {
	_, completed := claim.Annotations[volume.AnnBindCompleted]
	return completed && claim.Spec.VolumeName != ""
}

// WaitsForConsumer reports whether a StorageClass, which may be nil, has the volumeBindingMode WaitForFirstConsumer.
func WaitsForConsumer(class *storagev1.StorageClass) bool {
	return class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// Provisions reports whether a StorageClass provisions volumes dynamically.
func Provisions(class *storagev1.StorageClass) bool {
	return class.Provisioner != "" && class.Provisioner != volume.NotSupportedProvisioner
}

// AllowsTopology reports whether a node is within a StorageClass's allowedTopologies.
func AllowsTopology(class *storagev1.StorageClass, node *corev1.Node) bool {
	unmet := func(r corev1.TopologySelectorLabelRequirement) bool {
		value, found := node.Labels[r.Key]
		return !found || !slices.Contains(r.Values, value)
	}
	matches := func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, unmet)
	}
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, matches)
}
