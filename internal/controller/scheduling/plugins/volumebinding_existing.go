package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// This file finds the existing volumes that an unbound claim could bind.

// volumeMeantFor returns the matching volume that is pre-bound to the claim or reserved for it, or nil.
func (p *VolumeBinding) volumeMeantFor(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	for _, planned := range p.byClaim.Get(claim.UID) {
		if planned.volume == nil {
			continue
		}
		if pv := p.view.Volumes.Get("", planned.volume.Name); pv != nil && matchesClaim(pv, claim) {
			return pv
		}
	}
	for _, pv := range p.view.VolumeIndex().Naming(claim) {
		if len(p.byVolume.Get(pv.Name)) == 0 && matchesClaim(pv, claim) {
			return pv
		}
	}
	return nil
}

// isOpenTo reports whether the claim could bind a volume that has no claimRef.
func (p *VolumeBinding) isOpenTo(claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume) bool {
	return len(p.byVolume.Get(pv.Name)) == 0 && matchesClaim(pv, claim) && volume.CheckAccessModes(claim, pv)
}

// matchesClaim checks everything but the node affinity and the access modes.
func matchesClaim(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	if volume.GetPersistentVolumeClass(pv) != volume.GetPersistentVolumeClaimClass(claim) {
		return false
	}
	match, _ := volume.FindMatchingVolume(claim, []*corev1.PersistentVolume{pv}, nil, nil, false, true)
	return match != nil
}

// smallestOn returns the smallest existing volume that the claim could use on a node, or nil.
func (u *unboundClaim) smallestOn(node *corev1.Node, earlier volumePlan) (smallest *corev1.PersistentVolume) {
	isTaken := func(pv *corev1.PersistentVolume) bool {
		return slices.ContainsFunc(earlier, func(c claimPlan) bool { return c.volume == pv })
	}
	for _, candidate := range u.candidates {
		if !isTaken(candidate.PersistentVolume) && candidate.isReachableFrom(node) {
			smallest = candidate.PersistentVolume
			break
		}
	}
	if !u.searchesNodes {
		return smallest
	}
	for _, pv := range u.plugin.view.VolumeIndex().UnclaimedOn(node) {
		if smallest != nil && cluster.BySize(pv, smallest) > 0 {
			break
		}
		if !isTaken(pv) && u.plugin.isOpenTo(u.claim, pv) && isReachableFromItsHost(pv, node) {
			return pv
		}
	}
	return smallest
}

// isReachableFromItsHost takes a volume that is tied to the node's hostname. Its affinity seldom asks for more.
func isReachableFromItsHost(pv *corev1.PersistentVolume, node *corev1.Node) bool {
	term := &pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0]
	return len(term.MatchExpressions)+len(term.MatchFields) == 1 || withAffinity(pv).isReachableFrom(node)
}
