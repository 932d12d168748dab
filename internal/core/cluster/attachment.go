package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// This file has the rule of stock's attach/detach controller that a ReadWriteOnce volume is attached to one node at a
// time. The scheduler does not know that rule, so it may bind a pod to a node on which the pod then cannot start.

// ClaimNames returns the PersistentVolumeClaims that a pod names itself, and that other pods can therefore share.
func ClaimNames(pod *Pod) (names []string) {
	for i := range pod.Spec().Volumes {
		if source := pod.Spec().Volumes[i].PersistentVolumeClaim; source != nil {
			names = append(names, source.ClaimName)
		}
	}
	return names
}

// VolumeOf returns the PersistentVolume of a claim, or nil if the view lacks either.
func (v *View) VolumeOf(namespace, claimName string) *corev1.PersistentVolume {
	claim := v.Claims.Get(namespace, claimName)
	if claim == nil {
		return nil
	}
	return v.Volumes.Get("", claim.Spec.VolumeName)
}

// AttachesToOneNode reports whether only one node at a time can use a volume, which may be nil. The access modes of
// the volume count, not those of its claim.
func (v *View) AttachesToOneNode(pv *corev1.PersistentVolume) bool {
	return pv != nil && len(pv.Spec.AccessModes) > 0 && !AllowsManyNodes(pv.Spec.AccessModes) && v.NeedsAttach(pv)
}

// AllowsManyNodes reports whether any of a volume's access modes lets several nodes use it.
func AllowsManyNodes(modes []corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
}

// NeedsAttach reports whether a volume is attached to a node before it is mounted. Nothing enforces the access modes
// of any other volume, such as one on NFS.
func (v *View) NeedsAttach(pv *corev1.PersistentVolume) bool {
	source := &pv.Spec.PersistentVolumeSource
	if source.CSI != nil {
		return v.DriverAttaches(source.CSI.Driver)
	}
	isMigratedDisk := source.AWSElasticBlockStore != nil || source.GCEPersistentDisk != nil || source.AzureDisk != nil ||
		source.Cinder != nil || source.VsphereVolume != nil
	return isMigratedDisk || source.ISCSI != nil || source.FC != nil
}

// DriverAttaches reports whether a CSI driver attaches its volumes, as it does unless its CSIDriver says otherwise.
func (v *View) DriverAttaches(name string) bool {
	driver := v.CSIDrivers.Get("", name)
	return driver == nil || ptr.Deref(driver.Spec.AttachRequired, true)
}

// HasMounted reports whether a pod's status shows that its volumes have been mounted. A kubelet does that before it
// pulls an image or starts a container.
func HasMounted(pod *Pod) bool {
	switch pod.WaitingReason {
	case "", "ContainerCreating", "PodInitializing":
		return pod.Phase == corev1.PodRunning
	default:
		return true
	}
}

// VolumeHolder returns the pod on another node that keeps a pod from attaching a volume, or nil if there is none.
// users are the pods with the volume's claim, in any order, and the volume must attach to one node. hasMounted is
// HasMounted, unless the caller knows more than the statuses show.
//
// A terminating pod holds the volume until its containers have stopped, so on a lost node it does so until the pod is
// removed. If no pod has mounted the volume, it goes to the node of the pod that was bound first.
func VolumeHolder(pod *Pod, users []*Pod, hasMounted func(*Pod) bool) *Pod {
	var mounted, waiting []*Pod
	for _, user := range users {
		switch {
		case user.NodeName == "" || user.Finished():
		case hasMounted(user):
			mounted = append(mounted, user)
		case user.Deletion == nil:
			waiting = append(waiting, user)
		}
	}
	candidates := mounted
	if len(candidates) == 0 {
		candidates = waiting
	}
	if len(candidates) == 0 {
		return nil
	}
	holder := slices.MinFunc(candidates, func(a, b *Pod) int {
		return cmp.Or(cmp.Compare(max(a.Bound, a.Created), max(b.Bound, b.Created)), ByName(a, b))
	})
	// A volume that is mounted on two nodes is not restricted after all, as when its CSIDriver is missing from the view.
	isShared := slices.ContainsFunc(mounted, func(user *Pod) bool { return user.NodeName != holder.NodeName })
	if holder.NodeName == pod.NodeName || isShared {
		return nil
	}
	return holder
}

// ClaimUsers returns the pods that name a claim. It reads every pod of the namespace.
func (v *View) ClaimUsers(namespace, claimName string) (users []*Pod) {
	for _, pod := range v.Pods.In(namespace) {
		if slices.Contains(ClaimNames(pod), claimName) {
			users = append(users, pod)
		}
	}
	return users
}
