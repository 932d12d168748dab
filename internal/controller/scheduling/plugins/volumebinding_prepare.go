package plugins

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/scheduler"
)

// Prepare implements scheduling.Preparer. It points each chosen volume at its claim, and
// tells the provisioner the node for the others. Stock's binder does the rest.
func (p *VolumeBinding) Prepare(pod *cluster.Pod, node *scheduler.Node) scheduling.Preparation {
	needs, _ := p.needsOf(pod.Shape.Pod)
	if needs == nil || len(needs.unbound) == 0 {
		return scheduling.Preparation{}
	}
	plan, _ := needs.planFor(node.Object)
	p.reservations[pod.UID] = plan
	p.version++

	preparation := scheduling.Preparation{Timeout: p.args.Timeout}
	for _, c := range plan {
		preparation.Awaits = append(preparation.Awaits, cluster.RefOf(c.claim))
		if c.volume == nil && c.claim.Annotations[volume.AnnSelectedNode] != c.node {
			preparation.Writes = append(preparation.Writes, effect.Annotate(c.claim, effect.Fields{volume.AnnSelectedNode: c.node}).IfUnchanged())
		} else if c.volume != nil && (c.volume.Spec.ClaimRef == nil || c.volume.Spec.ClaimRef.UID != c.claim.UID) {
			preparation.Writes = append(preparation.Writes, setClaimRef(c.volume, c.claim))
		}
	}
	return preparation
}

func setClaimRef(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) effect.Write {
	fields := effect.Fields{"spec": effect.Fields{"claimRef": corev1.ObjectReference{
		APIVersion: "v1", Kind: cluster.KindClaim.String(), Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID, ResourceVersion: claim.ResourceVersion,
	}}}
	if pv.Spec.ClaimRef == nil {
		// This lets the binder undo it, which it would not do to a user's choice.
		fields["metadata"] = effect.Fields{"annotations": map[string]string{volume.AnnBoundByController: "yes"}}
	}
	return effect.Patch(pv, fields).IfUnchanged()
}

// Prepared implements scheduling.Preparer.
func (p *VolumeBinding) Prepared(pod *cluster.Pod, node *scheduler.Node) (bool, error) {
	ready := true
	for _, c := range p.reservations[pod.UID] {
		claim := p.view.Claims.Get(c.claim.Namespace, c.claim.Name)
		switch {
		case claim == nil || claim.UID != c.claim.UID:
			return false, fmt.Errorf("persistentvolumeclaim %q was deleted", c.claim.Name)
		case cluster.IsBound(claim):
			pv := p.view.Volumes.Get("", claim.Spec.VolumeName)
			if pv != nil && !withAffinity(migrated(pv, p.view)).isReachableFrom(node.Object) {
				return false, fmt.Errorf("pv %q node affinity doesn't match node %q", pv.Name, node.Object.Name)
			}
			ready = ready && pv != nil
		case c.volume == nil && claim.Annotations[volume.AnnSelectedNode] != c.node:
			return false, fmt.Errorf("provisioning failed for PVC %q", claim.Name)
		case c.volume != nil && !p.isStillPreBound(c):
			return false, fmt.Errorf("pv %q is no longer meant for PVC %q", c.volume.Name, claim.Name)
		default:
			ready = false
		}
	}
	return ready, nil
}

func (p *VolumeBinding) isStillPreBound(c claimPlan) bool {
	pv := p.view.Volumes.Get("", c.volume.Name)
	return pv != nil && volume.IsVolumeBoundToClaim(pv, c.claim)
}

// Release implements scheduling.Preparer.
func (p *VolumeBinding) Release(pod *cluster.Pod) {
	if _, found := p.reservations[pod.UID]; found {
		delete(p.reservations, pod.UID)
		p.version++
	}
}
