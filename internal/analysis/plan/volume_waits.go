package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// podsWaitingForVolumes returns those of the unready pods that wait for a volume that another node has. However long
// they have waited, they say nothing about their revision, and they start once the volume is free.
func podsWaitingForVolumes(start *snapshot.Snapshot, unready []*corev1.Pod) map[types.UID]bool {
	var compactor cluster.Compactor
	var unmounted []*cluster.Pod
	for _, pod := range unready {
		if pod.Spec.NodeName == "" || !hasClaim(pod) {
			continue
		}
		if record := compactor.Pod(pod); !cluster.HasMounted(record) {
			unmounted = append(unmounted, record)
		}
	}
	if len(unmounted) == 0 {
		return nil
	}
	view := cluster.NewView()
	for _, kind := range []cluster.Kind{cluster.KindClaim, cluster.KindVolume, cluster.KindCSIDriver} {
		for _, object := range start.Of(kind) {
			view.Add(object)
		}
	}
	users := usersByVolume(start, view)
	waiting := map[types.UID]bool{}
	for _, pod := range unmounted {
		waiting[pod.UID] = slices.ContainsFunc(cluster.ClaimNames(pod), func(claim string) bool {
			pv := view.VolumeOf(pod.GetNamespace(), claim)
			return view.AttachesToOneNode(pv) && cluster.VolumeHolder(pod, users[pv], cluster.HasMounted) != nil
		})
	}
	return waiting
}

func hasClaim(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.PersistentVolumeClaim != nil })
}

// usersByVolume returns the snapshot's pods by the volumes of their claims, which the view must have.
func usersByVolume(start *snapshot.Snapshot, view *cluster.View) map[*corev1.PersistentVolume][]*cluster.Pod {
	var compactor cluster.Compactor
	users := map[*corev1.PersistentVolume][]*cluster.Pod{}
	for _, object := range start.Of(cluster.KindPod) {
		if !hasClaim(object.(*corev1.Pod)) {
			continue
		}
		pod := compactor.Pod(object.(*corev1.Pod))
		for _, claim := range cluster.ClaimNames(pod) {
			pv := view.VolumeOf(pod.GetNamespace(), claim)
			users[pv] = append(users[pv], pod)
		}
	}
	return users
}
