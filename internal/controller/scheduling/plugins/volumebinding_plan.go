package plugins

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// nodesPrefix starts the reasons of rejections, which are shown after a count of nodes.
const nodesPrefix = "node(s) "

const (
	volumeAffinityMismatch = "node(s) didn't match PersistentVolume's node affinity"
	volumeMissing          = "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
	noVolumeToBind         = "node(s) didn't find available persistent volumes to bind"
	notEnoughStorage       = "node(s) did not have enough free storage"
)

// volumeNeeds is everything about a pod's claims that does not depend on the node. It is VolumeBinding's filter.
type volumeNeeds struct {
	bound []boundClaim
	// unbound is sorted by size, smallest first. Each claim in turn takes the smallest volume that fits it,
	// which leaves the larger volumes to the larger claims.
	unbound []unboundClaim
	// results is nil unless they are shared with other pods.
	results *claimResults
}

// boundClaim is a claim with its volume. The PersistentVolume is nil if it does not exist.
type boundClaim struct {
	claim *corev1.PersistentVolumeClaim
	volumeWithAffinity
}

// volumeWithAffinity is a PersistentVolume with its node affinity parsed.
type volumeWithAffinity struct {
	*corev1.PersistentVolume
	// nodes is nil if every node can reach the volume.
	nodes *nodeaffinity.LazyErrorNodeSelector
}

func withAffinity(pv *corev1.PersistentVolume) volumeWithAffinity {
	v := volumeWithAffinity{PersistentVolume: pv}
	if pv != nil && pv.Spec.NodeAffinity != nil && pv.Spec.NodeAffinity.Required != nil {
		v.nodes = nodeaffinity.NewLazyErrorNodeSelector(pv.Spec.NodeAffinity.Required)
	}
	return v
}

func (v volumeWithAffinity) isReachableFrom(node *corev1.Node) bool {
	if v.nodes == nil {
		return true
	}
	matches, _ := v.nodes.Match(node) // A term that does not parse matches nothing.
	return matches
}

// unboundClaim is a WaitForFirstConsumer claim, with the ways in which it could get a volume.
type unboundClaim struct {
	claim *corev1.PersistentVolumeClaim
	class *storagev1.StorageClass
	// selectedNode is the node for which a volume is already being provisioned, or "".
	selectedNode string
	// candidates are the existing volumes that match the claim, smallest first. If searchesNodes is set, they leave out
	// the volumes that are tied to a hostname, which are looked up for each node.
	candidates    []volumeWithAffinity
	searchesNodes bool
	plugin        *VolumeBinding
	// capacities are the CSIStorageCapacity objects of the class that are large enough for the claim.
	capacities []storageCapacity
	// checksCapacity is set if the CSIDriver has spec.storageCapacity, so that provisioning needs one of
	// capacities.
	checksCapacity bool
}

// storageCapacity is a CSIStorageCapacity with its nodeTopology parsed.
type storageCapacity struct {
	*storagev1.CSIStorageCapacity
	nodes labels.Selector
}

// volumePlan says how each unbound claim gets its volume on one node.
type volumePlan []claimPlan

// claimPlan says how one claim gets its volume on a node.
type claimPlan struct {
	claim *corev1.PersistentVolumeClaim
	node  string
	// volume is the existing volume to bind, or nil if one is to be provisioned.
	volume *corev1.PersistentVolume
	// capacity is what the volume would be provisioned from. It is nil if that is not tracked.
	capacity *storagev1.CSIStorageCapacity
}

// needsOf returns nil for a pod without claims. It returns nil and a rejection if the claims rule out every
// node.
func (p *VolumeBinding) needsOf(pod *corev1.Pod) (*volumeNeeds, *scheduler.Rejection) {
	claims, rejection := p.claims(pod)
	if len(claims) == 0 {
		return nil, rejection
	}
	var needs volumeNeeds
	for _, claim := range claims {
		class := p.view.StorageClasses.Get("", volume.GetPersistentVolumeClaimClass(claim))
		switch {
		case cluster.IsBound(claim):
			pv := migrated(p.view.Volumes.Get("", claim.Spec.VolumeName), p.view)
			needs.bound = append(needs.bound, boundClaim{claim, withAffinity(pv)})
		case claim.Spec.VolumeName == "" && cluster.WaitsForConsumer(class):
			needs.unbound = append(needs.unbound, p.optionsFor(claim, class))
		default:
			return nil, unresolvable("pod has unbound immediate PersistentVolumeClaims")
		}
	}
	slices.SortStableFunc(needs.unbound, func(a, b unboundClaim) int {
		return a.claim.Spec.Resources.Requests.Storage().Cmp(*b.claim.Spec.Resources.Requests.Storage())
	})
	return &needs, nil
}

// optionsFor finds the ways in which an unbound claim could get a volume, given what is reserved for other pods.
func (p *VolumeBinding) optionsFor(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) unboundClaim {
	unbound := unboundClaim{plugin: p, claim: claim, class: class, selectedNode: claim.Annotations[volume.AnnSelectedNode]}
	for _, planned := range p.byClaim.Get(claim.UID) {
		if planned.volume == nil {
			unbound.selectedNode = planned.node
		}
	}
	if own := p.volumeMeantFor(claim); own != nil {
		unbound.candidates = []volumeWithAffinity{withAffinity(own)}
	} else {
		unbound.searchesNodes = true
		for _, pv := range p.view.VolumeIndex().OtherUnclaimed() {
			if p.isOpenTo(claim, pv) {
				unbound.candidates = append(unbound.candidates, withAffinity(pv))
			}
		}
	}

	size, hasSize := claim.Spec.Resources.Requests[corev1.ResourceStorage]
	driver := p.view.CSIDrivers.Get("", class.Provisioner)
	unbound.checksCapacity = hasSize && driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false)
	if unbound.checksCapacity {
		unbound.capacities = p.capacitiesFor(class, size.Value())
	}
	return unbound
}

// capacitiesFor returns the CSIStorageCapacity objects of a class that allow a volume of the size, in bytes.
func (p *VolumeBinding) capacitiesFor(class *storagev1.StorageClass, size int64) []storageCapacity {
	var capacities []storageCapacity
	for _, capacity := range p.view.StorageCapacities.All() {
		largest := cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity)
		if capacity.StorageClassName == class.Name && largest != nil && largest.Value() >= size {
			capacities = append(capacities, storageCapacity{capacity, cluster.Selector(capacity.NodeTopology)})
		}
	}
	return capacities
}

// planFor returns how the pod would get its volumes on the node, or why it would not. A rejection has at most one
// reason for the bound claims and one for the unbound claims.
// The plan is appended to buffer, which may be nil.
func (n *volumeNeeds) planFor(node *corev1.Node, buffer volumePlan) (volumePlan, *scheduler.Rejection) {
	var reasons []string
	if problem := n.boundClaimProblem(node); problem != "" {
		reasons = []string{problem}
	}
	plan := buffer
	for i := range n.unbound {
		next, problem := n.unbound[i].planFor(node, plan)
		if problem != "" {
			reasons = append(reasons, problem)
			break
		}
		plan = append(plan, next)
	}
	if reasons != nil {
		return nil, &scheduler.Rejection{Reasons: reasons}
	}
	return plan, nil
}

// boundClaimProblem returns the reason for the first bound claim that cannot be used on the node, or "".
func (n *volumeNeeds) boundClaimProblem(node *corev1.Node) string {
	for _, bound := range n.bound {
		if bound.PersistentVolume == nil {
			return volumeMissing
		}
		if !bound.isReachableFrom(node) {
			return volumeAffinityMismatch
		}
	}
	return ""
}

// planFor prefers an existing volume that the pod's earlier claims have not taken, and else plans to provision one.
// If neither is possible, problem is the reason.
func (u *unboundClaim) planFor(node *corev1.Node, earlier volumePlan) (plan claimPlan, problem string) {
	plan = claimPlan{claim: u.claim, node: node.Name}
	if u.selectedNode == "" {
		plan.volume = u.smallestOn(node, earlier)
	}
	if plan.volume != nil {
		return plan, ""
	}
	provisioningElsewhere := u.selectedNode != "" && u.selectedNode != node.Name
	if provisioningElsewhere || !cluster.Provisions(u.class) || !cluster.AllowsTopology(u.class, node) {
		return plan, noVolumeToBind
	}
	if !u.checksCapacity {
		return plan, ""
	}
	for _, capacity := range u.capacities {
		if capacity.nodes.Matches(labels.Set(node.Labels)) {
			plan.capacity = capacity.CSIStorageCapacity
			return plan, ""
		}
	}
	return plan, notEnoughStorage
}
