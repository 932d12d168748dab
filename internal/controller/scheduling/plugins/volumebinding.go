package plugins

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/overlay"
	"github.com/muster-k8s/muster/scheduler"
)

// VolumeBinding keeps a pod to the nodes that can reach its bound volumes, and on which its WaitForFirstConsumer
// claims can be bound or provisioned. It has those claims bound before the pod is.
type VolumeBinding struct {
	dependsOnStorage
	args VolumeBindingArgs

	// reservations has, by pod UID, the volumes and nodes chosen for the pod's claims. The view shows a choice
	// only after its write has come back as a watch event. Without this record, a second pod scheduled in
	// between could be given the same PersistentVolume, or another node for a claim that the two share.
	reservations map[types.UID]volumePlan
	// byVolume and byClaim have the claimPlans of reservations. A volume is named, and a claim has its UID.
	byVolume overlay.Lists[string, *claimPlan]
	byClaim  overlay.Lists[types.UID, *claimPlan]
	// version grows with every change to reservations.
	version uint64
	// reservedVersions counts the changes to byVolume.
	reservedVersions cluster.HostVersions
	resultsByClaims  map[string]*claimResults
}

// VolumeBindingArgs configure VolumeBinding.
type VolumeBindingArgs struct {
	// Timeout is bindTimeoutSeconds: how long a pod waits for its claims to be bound. Zero means ten minutes.
	Timeout time.Duration
	// Curve maps the utilization of storage to a score. If it is empty, the node with the most to spare wins.
	Curve []CurvePoint
}

// NewVolumeBinding returns the plugin, which reads storage objects from the view.
func NewVolumeBinding(view *cluster.View, args VolumeBindingArgs) *VolumeBinding {
	args.Timeout = cmp.Or(args.Timeout, 10*time.Minute)
	if len(args.Curve) == 0 {
		args.Curve = []CurvePoint{{Utilization: 0, Score: scheduler.MaxScore}, {Utilization: 100, Score: 0}}
	}
	return &VolumeBinding{
		dependsOnStorage: dependsOnStorage{view}, args: args,
		reservations: map[types.UID]volumePlan{}, resultsByClaims: map[string]*claimResults{},
	}
}

// Inherit implements scheduling.PluginHeir.
func (p *VolumeBinding) Inherit(original scheduler.Plugin) {
	from := original.(*VolumeBinding)
	maps.Copy(p.reservations, from.reservations)
	p.byVolume = from.byVolume.Fork()
	p.byClaim = from.byClaim.Fork()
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
func (p *VolumeBinding) PreFilter(pod *scheduler.Shape, nodes scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	needs, rejection := p.needsOf(pod.Pod)
	if needs == nil {
		return nil, rejection
	}
	needs.results = p.resultsFor(needs, len(nodes.Nodes()))
	return needs, nil
}

// usualClaims is how many unbound claims can be planned for without an allocation for each node.
const usualClaims = 4

// Filter implements scheduler.Filter.
func (n *volumeNeeds) Filter(node *scheduler.Node) *scheduler.Rejection {
	if n.results != nil {
		return n.results.of(n, node).rejection
	}
	var buffer [usualClaims]claimPlan
	_, rejection := n.planFor(node.Object, buffer[:0])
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
func (p *VolumeBinding) PreScore(pod *scheduler.Shape, nodes scheduler.Cluster) scheduler.Scorer {
	needs, _ := p.needsOf(pod.Pod)
	if needs == nil || len(needs.unbound) == 0 {
		return nil
	}
	needs.results = p.resultsFor(needs, len(nodes.Nodes()))
	return volumeScorer{needs, p.args.Curve}
}

type volumeScorer struct {
	needs *volumeNeeds
	curve []CurvePoint
}

// Score implements scheduler.Scorer.
func (s volumeScorer) Score(node *scheduler.Node) int64 {
	if s.needs.results != nil {
		return s.needs.results.of(s.needs, node).score
	}
	var buffer [usualClaims]claimPlan
	plan, _ := s.needs.planFor(node.Object, buffer[:0])
	return plan.score(s.curve)
}

// score is the mean, over storage classes, of the curve's score for how full the claims would make their
// storage. That storage is the existing volumes chosen for them. Only if no claim gets an existing volume is it
// the CSIStorageCapacity from which they would be provisioned.
func (plan volumePlan) score(curve []CurvePoint) int64 {
	usesExistingVolume := slices.ContainsFunc(plan, func(c claimPlan) bool { return c.volume != nil })
	type storageUsage struct {
		class               string
		requested, capacity int64
	}
	byClass := make([]storageUsage, 0, usualClaims)
	for _, planned := range plan {
		usage := storageUsage{class: volume.GetPersistentVolumeClaimClass(planned.claim)}
		i := slices.IndexFunc(byClass, func(other storageUsage) bool { return other.class == usage.class })
		if i >= 0 {
			usage = byClass[i]
		}
		switch {
		case planned.volume != nil:
			usage.capacity += planned.volume.Spec.Capacity.Storage().Value()
		case !usesExistingVolume && planned.capacity != nil && planned.capacity.Capacity != nil:
			// The claims of one class are provisioned from the same capacity, so it is not summed.
			usage.capacity = planned.capacity.Capacity.Value()
		default:
			continue
		}
		usage.requested += planned.claim.Spec.Resources.Requests.Storage().Value()
		if i < 0 {
			byClass = append(byClass, usage)
		} else {
			byClass[i] = usage
		}
	}
	var total int64
	for _, usage := range byClass {
		utilization := int64(100)
		if usage.requested < usage.capacity {
			utilization = usage.requested * 100 / usage.capacity
		}
		total += interpolate(curve, utilization)
	}
	return int64(math.Round(float64(total) / float64(max(len(byClass), 1))))
}
