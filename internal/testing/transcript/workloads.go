package transcript

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Workload is an object that nothing controls, and the pods below it.
type Workload struct {
	Object   cluster.APIObject
	MinReady time.Duration
	Pods     []*corev1.Pod
}

// Workloads returns the workloads in a store.
func Workloads(store Store) []*Workload {
	var workloads []*Workload
	byUID := map[types.UID]*Workload{}
	for _, kind := range []cluster.Kind{
		cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindDaemonSet, cluster.KindReplicationController, cluster.KindReplicaSet, cluster.KindPod,
	} {
		for _, object := range store.List(kind) {
			pod, isPod := object.(*corev1.Pod)
			switch owner := cluster.ControllerOf(object); {
			case owner != nil && isPod && byUID[owner.UID] != nil:
				byUID[owner.UID].Pods = append(byUID[owner.UID].Pods, pod)
			case owner != nil && !isPod:
				byUID[object.GetUID()] = byUID[owner.UID]
			case !isPod:
				byUID[object.GetUID()] = &Workload{Object: object, MinReady: time.Duration(minReadySeconds(object)) * time.Second}
				workloads = append(workloads, byUID[object.GetUID()])
			}
		}
	}
	return workloads
}

func minReadySeconds(object cluster.APIObject) int32 {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return o.Spec.MinReadySeconds
	case *appsv1.StatefulSet:
		return o.Spec.MinReadySeconds
	case *appsv1.DaemonSet:
		return o.Spec.MinReadySeconds
	case *appsv1.ReplicaSet:
		return o.Spec.MinReadySeconds
	default:
		return object.(*corev1.ReplicationController).Spec.MinReadySeconds
	}
}

// Count is a number of pods. It is worked out here from the pods themselves, and so
// is a check on the controllers' own arithmetic.
type Count struct{ Active, Available, Terminating, Failed int }

// Count counts the workload's pods that have the image, or all for "".
func (w *Workload) Count(image string, now time.Time) Count {
	var count Count
	for _, pod := range w.Pods {
		switch {
		case image != "" && ImageOf(pod) != image, pod.Status.Phase == corev1.PodSucceeded:
		case pod.Status.Phase == corev1.PodFailed:
			count.Failed++
		case pod.DeletionTimestamp != nil:
			count.Terminating++
		default:
			count.Active++
			if since := cluster.ReadySince(pod); since != nil && !since.Add(w.MinReady).After(now) {
				count.Available++
			}
		}
	}
	return count
}
