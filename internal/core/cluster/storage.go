package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
)

// ClaimName returns the claim that a volume of a shape uses, or "".
func ClaimName(v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return v.Name
	}
	return ""
}

// IsBound reports whether a claim has its volume, and the binder has finished with both.
func IsBound(claim *corev1.PersistentVolumeClaim) bool {
	_, completed := claim.Annotations[volume.AnnBindCompleted]
	return completed && claim.Spec.VolumeName != ""
}

// WaitsForConsumer reports whether the claims of a class, which may be nil, are bound only once a pod has a node.
func WaitsForConsumer(class *storagev1.StorageClass) bool {
	return class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// Provisions reports whether a class makes volumes on demand.
func Provisions(class *storagev1.StorageClass) bool {
	return class.Provisioner != "" && class.Provisioner != volume.NotSupportedProvisioner
}

// AllowsTopology reports whether a class may make a volume for the node.
func AllowsTopology(class *storagev1.StorageClass, node *corev1.Node) bool {
	unmet := func(r corev1.TopologySelectorLabelRequirement) bool {
		value, found := node.Labels[r.Key]
		return !found || !slices.Contains(r.Values, value)
	}
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, unmet)
	})
}
