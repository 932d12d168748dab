package plugins

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// dependsOnStorage is embedded by plugins that read claims and volumes.
type dependsOnStorage struct{ view *cluster.View }

func (dependsOnStorage) Scope() scheduler.Scope { return scheduler.NodeScope }
func (dependsOnStorage) WakesOn() scheduling.Events {
	return scheduling.ObjectChanged | scheduling.PodLeft
}

func (dependsOnStorage) Reads() []cluster.Kind {
	return []cluster.Kind{
		cluster.KindClaim, cluster.KindVolume, cluster.KindStorageClass, cluster.KindCSINode,
		cluster.KindCSIDriver, cluster.KindStorageCapacity, cluster.KindVolumeAttachment,
	}
}

// Stamp implements scheduler.Stamped.
func (p dependsOnStorage) Stamp(pod *scheduler.Shape) uint64 {
	if len(pod.Pod.Spec.Volumes) == 0 {
		return 0
	}
	v := p.view
	return v.Claims.Version() + v.Volumes.Version() + v.StorageClasses.Version() + v.CSINodes.Version() +
		v.CSIDrivers.Version() + v.StorageCapacities.Version() + v.VolumeAttachments.Version()
}

// claims returns the pod's claims, or why it cannot use one of them.
func (p dependsOnStorage) claims(pod *corev1.Pod) ([]*corev1.PersistentVolumeClaim, *scheduler.Rejection) {
	var claims []*corev1.PersistentVolumeClaim
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		name := cluster.ClaimName(v)
		if name == "" {
			continue
		}
		var problem string
		switch claim := p.view.Claims.Get(pod.Namespace, name); {
		case claim == nil && v.Ephemeral != nil:
			problem = fmt.Sprintf("waiting for ephemeral volume controller to create the persistentvolumeclaim %q", name)
		case claim == nil:
			problem = fmt.Sprintf("persistentvolumeclaim %q not found", name)
		case claim.Status.Phase == corev1.ClaimLost:
			problem = fmt.Sprintf("persistentvolumeclaim %q bound to non-existent persistentvolume %q", name, claim.Spec.VolumeName)
		case claim.DeletionTimestamp != nil:
			problem = fmt.Sprintf("persistentvolumeclaim %q is being deleted", name)
		case v.Ephemeral != nil && !p.isOwnedByPendingPod(claim):
			problem = fmt.Sprintf("PVC %s/%s was not created for this pod (pod is not owner)", pod.Namespace, name)
		case !slices.Contains(claims, claim):
			claims = append(claims, claim)
		}
		if problem != "" {
			return nil, unresolvable(problem)
		}
	}
	return claims, nil
}

// isOwnedByPendingPod reports whether an ephemeral volume's claim belongs to a pod that exists and uses it.
func (p dependsOnStorage) isOwnedByPendingPod(claim *corev1.PersistentVolumeClaim) bool {
	owner := cluster.ControllerOf(claim)
	if !cluster.KindPod.MatchesOwner(owner) {
		return false
	}
	pod := p.view.Pods.Get(claim.Namespace, owner.Name)
	return pod != nil && pod.UID == owner.UID && pod.NodeName == ""
}

// VolumeBinding keeps a pod to the nodes where its volumes are, or can be found or made,
// and has them bound before the pod is.
type VolumeBinding struct {
	dependsOnStorage
	args VolumeBindingArgs

	// reservations has, by pod, what was chosen for it and may not show in the view yet.
	reservations map[types.UID]volumePlan
	version      uint64
}

// VolumeBindingArgs configure VolumeBinding. The zero value waits ten minutes, and prefers
// the node with the most storage to spare.
type VolumeBindingArgs struct {
	Timeout time.Duration
	Curve   []CurvePoint
}

// NewVolumeBinding returns the plugin.
func NewVolumeBinding(view *cluster.View, args VolumeBindingArgs) *VolumeBinding {
	args.Timeout = cmp.Or(args.Timeout, 10*time.Minute)
	if len(args.Curve) == 0 {
		args.Curve = []CurvePoint{{0, scheduler.MaxScore}, {100, 0}}
	}
	return &VolumeBinding{dependsOnStorage: dependsOnStorage{view}, args: args, reservations: map[types.UID]volumePlan{}}
}

// Name implements scheduler.Plugin.
func (*VolumeBinding) Name() string { return "VolumeBinding" }

// Stamp implements scheduler.Stamped.
func (p *VolumeBinding) Stamp(pod *scheduler.Shape) uint64 {
	if len(pod.Pod.Spec.Volumes) == 0 {
		return 0
	}
	return p.dependsOnStorage.Stamp(pod) + p.version
}

// PreFilter implements scheduler.FilterPlugin.
func (p *VolumeBinding) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	needs, rejection := p.needsOf(pod.Pod)
	if needs == nil {
		return nil, rejection
	}
	return needs, nil
}

// Filter implements scheduler.Filter.
func (n *volumeNeeds) Filter(node *scheduler.Node) *scheduler.Rejection {
	_, rejection := n.planFor(node.Object)
	return rejection
}

// Cause implements scheduling.CauseReporter.
func (n *volumeNeeds) Cause(node *scheduler.Node) scheduling.Cause {
	for _, bound := range n.bound {
		if !bound.isReachableFrom(node.Object) {
			return scheduling.VolumeNodeAffinityConflict{Claim: bound.claim.Name, Required: bound.Spec.NodeAffinity.Required}
		}
	}
	return scheduling.VolumeUnavailable{Problem: strings.TrimPrefix(n.Filter(node).Reasons[0], nodesPrefix)}
}

// PreScore implements scheduler.ScorePlugin.
func (p *VolumeBinding) PreScore(pod *scheduler.Shape, _ scheduler.Cluster) scheduler.Scorer {
	needs, _ := p.needsOf(pod.Pod)
	if needs == nil || len(needs.unbound) == 0 {
		return nil
	}
	return volumeScorer{needs, p.args.Curve}
}

type volumeScorer struct {
	needs *volumeNeeds
	curve []CurvePoint
}

// Score is the mean, over storage classes, of how well the claims would fill the volumes
// found for them or, if none was, the room in which they would be made.
func (s volumeScorer) Score(node *scheduler.Node) int64 {
	plan, _ := s.needs.planFor(node.Object)
	anyFound := slices.ContainsFunc(plan, func(c claimPlan) bool { return c.volume != nil })
	type usage struct{ requested, capacity int64 }
	byClass := map[string]usage{}
	for _, c := range plan {
		class := volume.GetPersistentVolumeClaimClass(c.claim)
		u := byClass[class]
		switch {
		case c.volume != nil:
			u.capacity += c.volume.Spec.Capacity.Storage().Value()
		case !anyFound && c.capacity != nil && c.capacity.Capacity != nil:
			u.capacity = c.capacity.Capacity.Value()
		default:
			continue
		}
		u.requested += c.claim.Spec.Resources.Requests.Storage().Value()
		byClass[class] = u
	}
	var total int64
	for _, u := range byClass {
		utilization := int64(100)
		if u.requested < u.capacity {
			utilization = u.requested * 100 / u.capacity
		}
		total += interpolate(s.curve, utilization)
	}
	return int64(math.Round(float64(total) / float64(max(len(byClass), 1))))
}
