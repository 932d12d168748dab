package plugins

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// VolumeZone keeps a pod in the zones and regions that its volumes' labels name.
type VolumeZone struct{ dependsOnStorage }

// NewVolumeZone returns the plugin.
func NewVolumeZone(view *cluster.View) VolumeZone { return VolumeZone{dependsOnStorage{view}} }

// Name implements scheduler.Plugin.
func (VolumeZone) Name() string { return "VolumeZone" }

const noVolumeZone = "had no available volume zone"

// zoneLabels pairs each label with the newer one that a node may have in its place.
var zoneLabels = [...][2]string{
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
}

// PreFilter implements scheduler.FilterPlugin.
func (p VolumeZone) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	type limit struct {
		labels [2]string
		values []string
	}
	claims, rejection := p.claims(pod.Pod)
	var limits []limit
	for _, claim := range claims {
		if claim.Spec.VolumeName == "" {
			continue
		}
		pv := p.view.Volumes.Get("", claim.Spec.VolumeName)
		if pv == nil {
			return nil, unresolvable(fmt.Sprintf("persistentvolume %q not found", claim.Spec.VolumeName))
		}
		for _, pair := range zoneLabels {
			// A regional disk lists its zones with "__" between them.
			if values := strings.Split(pv.Labels[pair[0]], "__"); !slices.Contains(values, "") {
				limits = append(limits, limit{pair, values})
			}
		}
	}
	if len(limits) == 0 {
		return nil, rejection
	}
	outsideZone := func(node *scheduler.Node) bool {
		has := node.Object.Labels
		// A node with none of the labels is in a cluster without zones.
		return slices.ContainsFunc(zoneLabels[:], func(pair [2]string) bool { _, found := has[pair[0]]; return found }) &&
			slices.ContainsFunc(limits, func(l limit) bool { return !slices.Contains(l.values, cmp.Or(has[l.labels[0]], has[l.labels[1]])) })
	}
	return &predicateFilter{rejects: outsideZone, rejection: unresolvable(nodesPrefix + noVolumeZone), cause: scheduling.VolumeUnavailable{Problem: noVolumeZone}}, nil
}
