package plugins

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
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

// volumeNeeds is all that can be worked out about a pod's claims without a node in mind.
type volumeNeeds struct {
	bound   []boundClaim
	unbound []unboundClaim // smallest first, so that none takes a volume that a larger one needs
}

// boundClaim is a claim with its volume, whose PersistentVolume is nil if it does not exist.
type boundClaim struct {
	claim *corev1.PersistentVolumeClaim
	volumeWithAffinity
}

type volumeWithAffinity struct {
	*corev1.PersistentVolume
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
	matches, _ := v.nodes.Match(node) // a term that does not parse matches nothing
	return matches
}

type unboundClaim struct {
	claim *corev1.PersistentVolumeClaim
	class *storagev1.StorageClass
	// selectedNode is set if a volume is already being made for it.
	selectedNode string
	// candidates are the volumes that would do, smallest first.
	candidates []volumeWithAffinity
	// capacities are where the driver says that it can make one. They count only if it reports such things.
	capacities     []storageCapacity
	checksCapacity bool
}

type storageCapacity struct {
	*storagev1.CSIStorageCapacity
	nodes labels.Selector
}

// volumePlan says how each unbound claim gets its volume on one node.
type volumePlan []claimPlan

// claimPlan binds the claim to volume or, if that is nil, has one made on the node.
type claimPlan struct {
	claim    *corev1.PersistentVolumeClaim
	node     string
	volume   *corev1.PersistentVolume
	capacity *storagev1.CSIStorageCapacity
}

// needsOf returns nil for a pod without claims, and for one that no node can serve.
func (p *VolumeBinding) needsOf(pod *corev1.Pod) (*volumeNeeds, *scheduler.Rejection) {
	claims, rejection := p.claims(pod)
	if len(claims) == 0 {
		return nil, rejection
	}
	var needs volumeNeeds
	for _, claim := range claims {
		switch class := p.view.StorageClasses.Get("", volume.GetPersistentVolumeClaimClass(claim)); {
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

func (p *VolumeBinding) optionsFor(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) unboundClaim {
	u := unboundClaim{claim: claim, class: class, selectedNode: claim.Annotations[volume.AnnSelectedNode]}
	promisedTo := map[string]types.UID{}
	for _, plan := range p.reservations {
		for _, c := range plan {
			if c.volume != nil {
				promisedTo[c.volume.Name] = c.claim.UID
			} else if c.claim.UID == claim.UID {
				u.selectedNode = c.node
			}
		}
	}
	for _, pv := range p.view.Volumes.In("") {
		owner, promised := promisedTo[pv.Name]
		if promised && owner != claim.UID || volume.GetPersistentVolumeClass(pv) != class.Name {
			continue
		}
		// Without a node, the library checks all but the node affinity and the access modes.
		match, _ := volume.FindMatchingVolume(claim, []*corev1.PersistentVolume{pv}, nil, nil, false, true)
		if match != nil && (promised || volume.IsVolumeBoundToClaim(pv, claim)) {
			u.candidates = []volumeWithAffinity{withAffinity(pv)}
			break
		}
		if match != nil && volume.CheckAccessModes(claim, pv) {
			u.candidates = append(u.candidates, withAffinity(pv))
		}
	}
	slices.SortFunc(u.candidates, func(a, b volumeWithAffinity) int {
		return cmp.Or(a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage()), cmp.Compare(a.Name, b.Name))
	})

	size, sized := claim.Spec.Resources.Requests[corev1.ResourceStorage]
	driver := p.view.CSIDrivers.Get("", class.Provisioner)
	if u.checksCapacity = sized && driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false); u.checksCapacity {
		for _, room := range p.view.StorageCapacities.All() {
			if largest := cmp.Or(room.MaximumVolumeSize, room.Capacity); room.StorageClassName == class.Name && largest != nil && largest.Value() >= size.Value() {
				u.capacities = append(u.capacities, storageCapacity{room, cluster.Selector(room.NodeTopology)})
			}
		}
	}
	return u
}

// planFor works out how the pod would get its volumes on the node, or why it would not.
func (n *volumeNeeds) planFor(node *corev1.Node) (volumePlan, *scheduler.Rejection) {
	var reasons []string
	if i := slices.IndexFunc(n.bound, func(v boundClaim) bool { return v.PersistentVolume == nil || !v.isReachableFrom(node) }); i >= 0 {
		reasons = []string{volumeAffinityMismatch}
		if n.bound[i].PersistentVolume == nil {
			reasons[0] = volumeMissing
		}
	}
	var plan volumePlan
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

func (u *unboundClaim) planFor(node *corev1.Node, earlier volumePlan) (plan claimPlan, problem string) {
	plan = claimPlan{claim: u.claim, node: node.Name}
	if u.selectedNode == "" {
		for _, candidate := range u.candidates {
			if !slices.ContainsFunc(earlier, func(c claimPlan) bool { return c.volume == candidate.PersistentVolume }) && candidate.isReachableFrom(node) {
				plan.volume = candidate.PersistentVolume
				return plan, ""
			}
		}
	}
	if u.selectedNode != "" && u.selectedNode != node.Name || !cluster.Provisions(u.class) || !cluster.AllowsTopology(u.class, node) {
		return plan, noVolumeToBind
	}
	if !u.checksCapacity {
		return plan, ""
	}
	for _, room := range u.capacities {
		if room.nodes.Matches(labels.Set(node.Labels)) {
			plan.capacity = room.CSIStorageCapacity
			return plan, ""
		}
	}
	return plan, notEnoughStorage
}
