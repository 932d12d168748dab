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

// Prepare implements scheduling.Preparer. It reserves the pod's plan, sets claimRef on each existing volume that
// was chosen, and annotates each other claim with the selected node for its provisioner. Stock's
// PersistentVolume controller completes the binding. Each write requires an unchanged object, because that
// controller or another scheduler may have given the volume or the claim away since the view last saw it.
func (p *VolumeBinding) Prepare(pod *cluster.Pod, node *scheduler.Node) scheduling.Preparation {
	needs, _ := p.needsOf(pod.Shape.Pod)
	if needs == nil || len(needs.unbound) == 0 {
		return scheduling.Preparation{}
	}
	plan, _ := needs.planFor(node.Object, nil)
	p.reservations[pod.UID] = plan
	p.version++
	for i := range plan {
		p.byClaim.Add(plan[i].claim.UID, &plan[i])
		if plan[i].volume != nil {
			p.reservedVersions.Advance(plan[i].volume)
			p.byVolume.Add(plan[i].volume.Name, &plan[i])
		}
	}

	preparation := scheduling.Preparation{Timeout: p.args.Timeout}
	for _, c := range plan {
		preparation.Awaits = append(preparation.Awaits, cluster.RefOf(c.claim))
		if c.volume == nil && c.claim.Annotations[volume.AnnSelectedNode] != c.node {
			selectNode := effect.Annotate(c.claim, effect.MapChanges{volume.AnnSelectedNode: new(c.node)})
			preparation.Writes = append(preparation.Writes, selectNode.IfUnchanged())
		} else if c.volume != nil && (c.volume.Spec.ClaimRef == nil || c.volume.Spec.ClaimRef.UID != c.claim.UID) {
			preparation.Writes = append(preparation.Writes, setClaimRef(c.volume, c.claim))
		}
	}
	return preparation
}

func setClaimRef(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) effect.Write {
	claimRef := &corev1.ObjectReference{
		APIVersion: "v1", Kind: cluster.KindClaim.String(),
		Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID, ResourceVersion: claim.ResourceVersion,
	}
	changes := effect.Changes{Fields: []effect.Assignment{effect.VolumeClaimRef.To(claimRef)}}
	if pv.Spec.ClaimRef == nil {
		// The annotation allows the PersistentVolume controller to undo the binding. It never undoes a user's.
		changes.Annotations = effect.MapChanges{volume.AnnBoundByController: new("yes")}
	}
	return effect.Patch(pv, changes).IfUnchanged()
}

// Prepared implements scheduling.Preparer. The pod is ready when every planned claim is bound, and its volume is
// in the view and can be reached from the node.
func (p *VolumeBinding) Prepared(pod *cluster.Pod, node *scheduler.Node) (bool, error) {
	ready := true
	for _, planned := range p.reservations[pod.UID] {
		claim := p.view.Claims.Get(planned.claim.Namespace, planned.claim.Name)
		switch {
		case claim == nil || claim.UID != planned.claim.UID:
			return false, fmt.Errorf("persistentvolumeclaim %q was deleted", planned.claim.Name)
		case cluster.IsBound(claim):
			pv := p.view.Volumes.Get("", claim.Spec.VolumeName)
			if pv != nil && !withAffinity(migrated(pv, p.view)).isReachableFrom(node.Object) {
				return false, fmt.Errorf("pv %q node affinity doesn't match node %q", pv.Name, node.Object.Name)
			}
			ready = ready && pv != nil
		case planned.volume == nil && claim.Annotations[volume.AnnSelectedNode] != planned.node:
			// A provisioner that cannot make the volume there removes the annotation, to have the pod scheduled again.
			return false, scheduling.RescheduleError(fmt.Sprintf("provisioning failed for PVC %q", claim.Name))
		case planned.volume != nil && !p.isStillPreBound(planned):
			return false, fmt.Errorf("pv %q is no longer meant for PVC %q", planned.volume.Name, claim.Name)
		default:
			ready = false
		}
	}
	return ready, nil
}

// isStillPreBound reports whether the chosen volume still exists, with a claimRef to the claim.
func (p *VolumeBinding) isStillPreBound(planned claimPlan) bool {
	pv := p.view.Volumes.Get("", planned.volume.Name)
	return pv != nil && volume.IsVolumeBoundToClaim(pv, planned.claim)
}

// Release implements scheduling.Preparer.
func (p *VolumeBinding) Release(pod *cluster.Pod) {
	plan, found := p.reservations[pod.UID]
	if !found {
		return
	}
	delete(p.reservations, pod.UID)
	p.version++
	for i := range plan {
		p.byClaim.Remove(plan[i].claim.UID, &plan[i])
		if plan[i].volume != nil {
			p.reservedVersions.Advance(plan[i].volume)
			p.byVolume.Remove(plan[i].volume.Name, &plan[i])
		}
	}
}
