package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

var (
	diskConflict             = preemptible("node(s) had no available disk")
	readWriteOncePodConflict = preemptible("node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod")
)

// VolumeRestrictions keeps pods from sharing what cannot be shared: a ReadWriteOncePod
// claim anywhere, or a raw disk on one node.
type VolumeRestrictions struct{ dependsOnStorage }

// NewVolumeRestrictions returns the plugin.
func NewVolumeRestrictions(view *cluster.View) VolumeRestrictions {
	return VolumeRestrictions{dependsOnStorage{view}}
}

// Name implements scheduler.Plugin.
func (VolumeRestrictions) Name() string { return "VolumeRestrictions" }

// Scope implements scheduler.Scoped.
func (VolumeRestrictions) Scope() scheduler.Scope { return scheduler.DomainScope }

// PreFilter implements scheduler.FilterPlugin.
func (p VolumeRestrictions) PreFilter(pod *scheduler.Shape, nodes scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	f := volumeRestrictionsFilter{namespace: pod.Pod.Namespace}
	for _, v := range pod.Pod.Spec.Volumes {
		if v.GCEPersistentDisk != nil || v.AWSElasticBlockStore != nil || v.ISCSI != nil || v.RBD != nil {
			f.disks = append(f.disks, v.VolumeSource)
		}
	}
	claims, rejection := p.claims(pod.Pod)
	for _, claim := range claims {
		if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			f.claims = append(f.claims, claim.Name)
		}
	}
	if len(f.disks)+len(f.claims) == 0 {
		return nil, rejection
	}
	f.holdsClaim, f.holdsDisk = make([]bool, len(nodes.Nodes())), make([]bool, len(nodes.Nodes()))
	return new(f), rejection
}

type volumeRestrictionsFilter struct {
	namespace string
	claims    []string
	disks     []corev1.VolumeSource
	// These say, by node, whether a pod there has one of the claims or disks.
	holdsClaim, holdsDisk []bool
	claimHolders          int
}

func (f *volumeRestrictionsFilter) Track(node *scheduler.Node) {
	claim, disk := false, false
	for _, resident := range node.Pods {
		pod := resident.Shape.Pod
		for i := range pod.Spec.Volumes {
			v := &pod.Spec.Volumes[i]
			claim = claim || pod.Namespace == f.namespace && slices.Contains(f.claims, cluster.ClaimName(v))
			for j := range f.disks {
				disk = disk || disksConflict(&f.disks[j], &v.VolumeSource)
			}
		}
	}
	if f.holdsClaim[node.Index] {
		f.claimHolders--
	}
	if claim {
		f.claimHolders++
	}
	f.holdsClaim[node.Index], f.holdsDisk[node.Index] = claim, disk
}

func (f *volumeRestrictionsFilter) Class(node *scheduler.Node) uint64 {
	if f.holdsDisk[node.Index] {
		return 1
	}
	return 0
}

func (f *volumeRestrictionsFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	switch {
	case f.holdsDisk[node.Index]:
		return diskConflict
	case f.claimHolders > 0:
		return readWriteOncePodConflict
	}
	return nil
}

// disksConflict reports whether two volumes are one disk, which they do not both merely read.
func disksConflict(a, b *corev1.VolumeSource) bool {
	switch {
	case a.AWSElasticBlockStore != nil && b.AWSElasticBlockStore != nil:
		return a.AWSElasticBlockStore.VolumeID == b.AWSElasticBlockStore.VolumeID // not even readers can share these
	case a.GCEPersistentDisk != nil && b.GCEPersistentDisk != nil:
		return a.GCEPersistentDisk.PDName == b.GCEPersistentDisk.PDName && (!a.GCEPersistentDisk.ReadOnly || !b.GCEPersistentDisk.ReadOnly)
	case a.ISCSI != nil && b.ISCSI != nil:
		return a.ISCSI.IQN == b.ISCSI.IQN && (!a.ISCSI.ReadOnly || !b.ISCSI.ReadOnly)
	case a.RBD != nil && b.RBD != nil:
		sameCluster := slices.ContainsFunc(a.RBD.CephMonitors, func(monitor string) bool { return slices.Contains(b.RBD.CephMonitors, monitor) })
		return sameCluster && a.RBD.RBDPool == b.RBD.RBDPool && a.RBD.RBDImage == b.RBD.RBDImage && (!a.RBD.ReadOnly || !b.RBD.ReadOnly)
	}
	return false
}
