package cluster

import (
	"cmp"
	"hash/crc32"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/overlay"
)

// VolumeIndex finds the few PersistentVolumes that a claim could bind, among the many that are bound or belong to other
// nodes. The zero VolumeIndex is empty. The slices that it returns are read-only, and are valid until the next change.
type VolumeIndex struct {
	byClaim overlay.Lists[Ref, *corev1.PersistentVolume]
	// unclaimed has the volumes without a claimRef, by the result of hostnameOf, and in the order of BySize.
	unclaimed overlay.Map[string, []*corev1.PersistentVolume]
	// Versions counts the changes to the results of UnclaimedOn.
	Versions HostVersions
}

// HostVersions counts changes to the volumes of each hostname. Several hostnames share a counter, so that it can be read
// without a map lookup, and copied quickly.
type HostVersions [1024]uint32

// HostSlot returns the index of a hostname in HostVersions.
func HostSlot(hostname string) int {
	return int(crc32.ChecksumIEEE([]byte(hostname)) % uint32(len(HostVersions{})))
}

// Advance counts a change to a volume.
func (v *HostVersions) Advance(pv *corev1.PersistentVolume) { v[HostSlot(hostnameOf(pv))]++ }

// hostnameOf returns the hostname label that a volume's node affinity requires, or "".
func hostnameOf(pv *corev1.PersistentVolume) string {
	affinity := pv.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil || len(affinity.Required.NodeSelectorTerms) != 1 {
		return ""
	}
	for _, r := range affinity.Required.NodeSelectorTerms[0].MatchExpressions {
		if r.Key == corev1.LabelHostname && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
			return r.Values[0]
		}
	}
	return ""
}

// BySize orders volumes smallest first, and then by name.
func BySize(a, b *corev1.PersistentVolume) int {
	return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
}

func claimOf(pv *corev1.PersistentVolume) Ref {
	return Ref{Kind: KindClaim, Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name}
}

// Fork returns an index with the same volumes, in constant time. This index must not change afterwards.
func (x *VolumeIndex) Fork() VolumeIndex {
	return VolumeIndex{x.byClaim.Fork(), x.unclaimed.Fork(), x.Versions}
}

// Replace takes a change to a volume. Either version may be nil.
func (x *VolumeIndex) Replace(old, current *corev1.PersistentVolume) {
	if old != nil {
		x.remove(old)
	}
	if current != nil {
		x.add(current)
	}
}

func (x *VolumeIndex) add(pv *corev1.PersistentVolume) {
	if pv.Spec.ClaimRef != nil {
		x.byClaim.Add(claimOf(pv), pv)
		return
	}
	x.Versions.Advance(pv)
	volumes := x.unclaimed.Edit(hostnameOf(pv), slices.Clone)
	i, _ := slices.BinarySearchFunc(volumes, pv, BySize)
	x.unclaimed.Set(hostnameOf(pv), slices.Insert(volumes, i, pv))
}

func (x *VolumeIndex) remove(pv *corev1.PersistentVolume) {
	if pv.Spec.ClaimRef != nil {
		x.byClaim.Remove(claimOf(pv), pv)
		return
	}
	x.Versions.Advance(pv)
	volumes := x.unclaimed.Edit(hostnameOf(pv), slices.Clone)
	if len(volumes) == 1 {
		x.unclaimed.Delete(hostnameOf(pv))
		return
	}
	i := slices.Index(volumes, pv)
	x.unclaimed.Set(hostnameOf(pv), slices.Delete(volumes, i, i+1))
}

// Naming returns the volumes whose claimRef has the namespace and the name of a claim.
func (x *VolumeIndex) Naming(claim *corev1.PersistentVolumeClaim) []*corev1.PersistentVolume {
	return x.byClaim.Get(RefOf(claim))
}

// UnclaimedOn returns the volumes without a claimRef whose node affinity requires the hostname label of a node, by size.
func (x *VolumeIndex) UnclaimedOn(node *corev1.Node) []*corev1.PersistentVolume {
	if hostname := node.Labels[corev1.LabelHostname]; hostname != "" {
		return x.unclaimed.Get(hostname)
	}
	return nil
}

// OtherUnclaimed returns the volumes without a claimRef that require no particular hostname, by size.
func (x *VolumeIndex) OtherUnclaimed() []*corev1.PersistentVolume { return x.unclaimed.Get("") }
