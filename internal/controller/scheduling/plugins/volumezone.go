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

// VolumeZone keeps a pod in the zones and regions that the labels of its bound PersistentVolumes name.
type VolumeZone struct{ dependsOnStorage }

// NewVolumeZone returns the plugin, which reads storage objects from the view.
func NewVolumeZone(view *cluster.View) VolumeZone { return VolumeZone{dependsOnStorage{view}} }

// Name implements scheduler.Plugin.
func (VolumeZone) Name() string { return "VolumeZone" }

const noVolumeZone = "had no available volume zone"

var volumeZoneConflict = unresolvable(nodesPrefix + noVolumeZone)

// zoneLabel is a label that a volume may have, with the label that a node may have in its place. They differ for
// the deprecated failure-domain.beta.kubernetes.io labels.
type zoneLabel struct{ key, replacement string }

var zoneLabels = [...]zoneLabel{
	{corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion},
}

// zoneRequirement says that a node must have one of the values for the label.
type zoneRequirement struct {
	label  zoneLabel
	values []string
}

// PreFilter implements scheduler.FilterPlugin.
func (p VolumeZone) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	claims, rejection := p.claims(pod.Pod)
	if rejection != nil {
		return nil, rejection
	}
	var requirements []zoneRequirement
	for _, claim := range claims {
		if claim.Spec.VolumeName == "" {
			continue
		}
		pv := p.view.Volumes.Get("", claim.Spec.VolumeName)
		if pv == nil {
			return nil, unresolvable(fmt.Sprintf("persistentvolume %q not found", claim.Spec.VolumeName))
		}
		for _, label := range zoneLabels {
			// A regional disk lists its zones with "__" between them. A label that is absent or has an empty
			// entry is ignored.
			values := strings.Split(pv.Labels[label.key], "__")
			if !slices.Contains(values, "") {
				requirements = append(requirements, zoneRequirement{label, values})
			}
		}
	}
	if len(requirements) == 0 {
		return nil, nil
	}
	return &volumeZoneFilter{requirements}, nil
}

type volumeZoneFilter struct{ requirements []zoneRequirement }

func (f *volumeZoneFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	nodeLabels := node.Object.Labels
	if !hasZoneLabel(nodeLabels) {
		return nil // The node is taken to be in a cluster without zones.
	}
	for _, required := range f.requirements {
		value := cmp.Or(nodeLabels[required.label.key], nodeLabels[required.label.replacement])
		if !slices.Contains(required.values, value) {
			return volumeZoneConflict
		}
	}
	return nil
}

// Cause implements scheduling.CauseReporter.
func (*volumeZoneFilter) Cause(*scheduler.Node) scheduling.Cause {
	return scheduling.VolumeUnavailable{Problem: noVolumeZone}
}

func hasZoneLabel(nodeLabels map[string]string) bool {
	for _, label := range zoneLabels {
		if _, found := nodeLabels[label.key]; found {
			return true
		}
	}
	return false
}
