package plugins

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// dependsOnStorage is embedded by plugins that read claims, volumes and the other storage objects.
type dependsOnStorage struct{ view *cluster.View }

func (dependsOnStorage) Scope() scheduler.Scope { return scheduler.NodeScope }

func (dependsOnStorage) ReadsOnly() scheduling.PodPart { return scheduling.RestOfSpec }

func (dependsOnStorage) RequeueOn() scheduling.Events {
	return scheduling.ObjectChanged | scheduling.PodLeft
}

func (dependsOnStorage) Reads() []cluster.Kind { return cluster.StorageKinds() }

// Stamp implements scheduler.Stamped. Versions only grow, so their sum changes whenever any storage object does.
func (p dependsOnStorage) Stamp(pod *scheduler.Shape) uint64 {
	if len(pod.Pod.Spec.Volumes) == 0 {
		return 0
	}
	view := p.view
	return view.Claims.Version() + view.Volumes.Version() + view.StorageClasses.Version() + view.CSINodes.Version() +
		view.CSIDrivers.Version() + view.StorageCapacities.Version() + view.VolumeAttachments.Version()
}

// claims returns each of the pod's PersistentVolumeClaims once. If the pod cannot use one of them, it returns
// only a rejection.
func (p dependsOnStorage) claims(pod *corev1.Pod) ([]*corev1.PersistentVolumeClaim, *scheduler.Rejection) {
	var claims []*corev1.PersistentVolumeClaim
	for i := range pod.Spec.Volumes {
		podVolume := &pod.Spec.Volumes[i]
		name := cluster.ClaimName(podVolume)
		if name == "" {
			continue
		}
		claim := p.view.Claims.Get(pod.Namespace, name)
		if problem := p.claimProblem(name, claim, podVolume.Ephemeral != nil); problem != "" {
			return nil, unresolvable(problem)
		}
		if !slices.Contains(claims, claim) {
			claims = append(claims, claim)
		}
	}
	return claims, nil
}

// claimProblem returns why a pod cannot use a claim, or "" if it can. The claim is nil if it does not exist.
func (p dependsOnStorage) claimProblem(name string, claim *corev1.PersistentVolumeClaim, ephemeral bool) string {
	switch {
	case claim == nil && ephemeral:
		return fmt.Sprintf("waiting for ephemeral volume controller to create the persistentvolumeclaim %q", name)
	case claim == nil:
		return fmt.Sprintf("persistentvolumeclaim %q not found", name)
	case claim.Status.Phase == corev1.ClaimLost:
		return fmt.Sprintf("persistentvolumeclaim %q bound to non-existent persistentvolume %q", name, claim.Spec.VolumeName)
	case claim.DeletionTimestamp != nil:
		return fmt.Sprintf("persistentvolumeclaim %q is being deleted", name)
	case ephemeral && !p.isOwnedByPendingPod(claim):
		return fmt.Sprintf("PVC %s/%s was not created for this pod (pod is not owner)", claim.Namespace, name)
	default:
		return ""
	}
}

// isOwnedByPendingPod reports whether a claim is controlled by a pod that exists and has no node. It stands in for
// the check that a generic ephemeral volume's claim belongs to the pod being scheduled, since a shape has no UID.
func (p dependsOnStorage) isOwnedByPendingPod(claim *corev1.PersistentVolumeClaim) bool {
	owner := cluster.ControllerOf(claim)
	if !cluster.KindPod.MatchesOwner(owner) {
		return false
	}
	pod := p.view.Pods.Get(claim.Namespace, owner.Name)
	return pod != nil && pod.UID == owner.UID && pod.NodeName == ""
}
