package cluster

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/overlay"
)

// VolumeIndex finds the few PersistentVolumes that a claim could bind, among the many that are bound or belong to other
// nodes. The zero VolumeIndex is empty. The slices that it returns are read-only, and are valid until the next change.
type VolumeIndex struct {
	volumes overlay.Lists[volumeKey, *corev1.PersistentVolume]
}

// volumeKey has the claim that a volume's claimRef names, or else the hostname of the only node that can reach it. It is
// zero if there is neither.
type volumeKey struct {
	claim    Ref
	hostname string
}

func volumeKeyOf(pv *corev1.PersistentVolume) volumeKey {
	if ref := pv.Spec.ClaimRef; ref != nil {
		return volumeKey{claim: Ref{Kind: KindClaim, Namespace: ref.Namespace, Name: ref.Name}}
	}
	affinity := pv.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil || len(affinity.Required.NodeSelectorTerms) != 1 {
		return volumeKey{}
	}
	for _, r := range affinity.Required.NodeSelectorTerms[0].MatchExpressions {
		if r.Key == corev1.LabelHostname && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			return volumeKey{hostname: r.Values[0]}
		}
	}
	return volumeKey{}
}

// Fork returns an index with the same volumes, in constant time. This index must not change afterwards.
func (x *VolumeIndex) Fork() VolumeIndex { return VolumeIndex{x.volumes.Fork()} }

// Replace takes a change to a volume. Either version may be nil.
func (x *VolumeIndex) Replace(old, current *corev1.PersistentVolume) {
	if old != nil {
		x.volumes.Remove(volumeKeyOf(old), old)
	}
	if current != nil {
		x.volumes.Add(volumeKeyOf(current), current)
	}
}

// Naming returns the volumes whose claimRef has the namespace and the name of a claim.
func (x *VolumeIndex) Naming(claim *corev1.PersistentVolumeClaim) []*corev1.PersistentVolume {
	return x.volumes.Get(volumeKey{claim: Ref{Kind: KindClaim, Namespace: claim.Namespace, Name: claim.Name}})
}

// UnclaimedOn returns the volumes without a claimRef whose node affinity requires the hostname label of a node.
func (x *VolumeIndex) UnclaimedOn(node *corev1.Node) []*corev1.PersistentVolume {
	if hostname := node.Labels[corev1.LabelHostname]; hostname != "" {
		return x.volumes.Get(volumeKey{hostname: hostname})
	}
	return nil
}

// OtherUnclaimed returns the volumes without a claimRef that require no particular hostname.
func (x *VolumeIndex) OtherUnclaimed() []*corev1.PersistentVolume { return x.volumes.Get(volumeKey{}) }
