package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

var (
	diskConflict             = preemptible("node(s) had no available disk")
	readWriteOncePodConflict = preemptible(
		"node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod")
)

// VolumeRestrictions keeps pods from sharing storage that cannot be shared. Only one pod in the cluster may use
// a ReadWriteOncePod claim, and two pods on one node may not use the same inline disk unless both only read it.
type VolumeRestrictions struct{ dependsOnStorage }

// NewVolumeRestrictions returns the plugin, which reads storage objects from the view.
func NewVolumeRestrictions(view *cluster.View) VolumeRestrictions {
	return VolumeRestrictions{dependsOnStorage{view}}
}

// Name implements scheduler.Plugin.
func (VolumeRestrictions) Name() string { return "VolumeRestrictions" }

// Scope implements scheduler.Scoped. A pod on any node can hold a ReadWriteOncePod claim.
func (VolumeRestrictions) Scope() scheduler.Scope { return scheduler.DomainScope }

// PreFilter implements scheduler.FilterPlugin.
func (p VolumeRestrictions) PreFilter(pod *scheduler.Shape, nodes scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	claims, rejection := p.claims(pod.Pod)
	f := volumeRestrictionsFilter{namespace: pod.Pod.Namespace}
	for _, v := range pod.Pod.Spec.Volumes {
		if v.GCEPersistentDisk != nil || v.AWSElasticBlockStore != nil || v.ISCSI != nil || v.RBD != nil {
			f.disks = append(f.disks, v.VolumeSource)
		}
	}
	for _, claim := range claims {
		if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			f.claims = append(f.claims, claim.Name)
		}
	}
	if len(f.disks)+len(f.claims) == 0 {
		return nil, rejection
	}
	f.holdsClaim = make([]bool, len(nodes.Nodes()))
	f.holdsDisk = make([]bool, len(nodes.Nodes()))
	// Returning a copy keeps f on the stack for the pods that need no filter.
	return new(f), rejection
}

type volumeRestrictionsFilter struct {
	namespace string
	// claims are the names of the pod's ReadWriteOncePod claims.
	claims []string
	disks  []corev1.VolumeSource
	// These say, by node index, whether a pod on the node uses one of the claims, or conflicts with one of the disks.
	holdsClaim, holdsDisk []bool
	// claimHolders is the number of nodes for which holdsClaim is set.
	claimHolders int
}

func (f *volumeRestrictionsFilter) Track(node *scheduler.Node) {
	var holdsClaim, holdsDisk bool
	for _, resident := range node.Pods {
		pod := resident.Shape.Pod
		for i := range pod.Spec.Volumes {
			podVolume := &pod.Spec.Volumes[i]
			if !holdsClaim && pod.Namespace == f.namespace {
				holdsClaim = slices.Contains(f.claims, cluster.ClaimName(podVolume))
			}
			for j := range f.disks {
				holdsDisk = holdsDisk || disksConflict(&f.disks[j], &podVolume.VolumeSource)
			}
		}
	}
	if f.holdsClaim[node.Index] {
		f.claimHolders--
	}
	if holdsClaim {
		f.claimHolders++
	}
	f.holdsClaim[node.Index] = holdsClaim
	f.holdsDisk[node.Index] = holdsDisk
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

// disksConflict reports whether two volumes are the same disk, and cannot both be used on one node.
func disksConflict(a, b *corev1.VolumeSource) bool {
	switch {
	case a.AWSElasticBlockStore != nil && b.AWSElasticBlockStore != nil:
		// An EBS volume cannot be shared even if both pods only read it.
		return a.AWSElasticBlockStore.VolumeID == b.AWSElasticBlockStore.VolumeID
	case a.GCEPersistentDisk != nil && b.GCEPersistentDisk != nil:
		bothReadOnly := a.GCEPersistentDisk.ReadOnly && b.GCEPersistentDisk.ReadOnly
		return a.GCEPersistentDisk.PDName == b.GCEPersistentDisk.PDName && !bothReadOnly
	case a.ISCSI != nil && b.ISCSI != nil:
		bothReadOnly := a.ISCSI.ReadOnly && b.ISCSI.ReadOnly
		return a.ISCSI.IQN == b.ISCSI.IQN && !bothReadOnly
	case a.RBD != nil && b.RBD != nil:
		bothReadOnly := a.RBD.ReadOnly && b.RBD.ReadOnly
		sameCluster := slices.ContainsFunc(a.RBD.CephMonitors, func(monitor string) bool {
			return slices.Contains(b.RBD.CephMonitors, monitor)
		})
		return sameCluster && a.RBD.RBDPool == b.RBD.RBDPool && a.RBD.RBDImage == b.RBD.RBDImage && !bothReadOnly
	}
	return false
}
