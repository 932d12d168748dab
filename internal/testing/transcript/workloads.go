package transcript

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Workload is a Deployment, StatefulSet, DaemonSet, ReplicaSet or ReplicationController that has no controller itself.
type Workload struct {
	// Object is the stored object, which must not be changed.
	Object cluster.APIObject
	// MinReady is the object's spec.minReadySeconds.
	MinReady time.Duration
	// Pods are those that it controls, directly or through ReplicaSets, including terminating and finished ones.
	Pods []*corev1.Pod
}

// workloadKinds lists ReplicaSets last, so that each is visited after its owner.
var workloadKinds = []cluster.Kind{
	cluster.KindDeployment,
	cluster.KindStatefulSet,
	cluster.KindDaemonSet,
	cluster.KindReplicationController,
	cluster.KindReplicaSet,
}

// Workloads returns the workloads in a store, ordered by kind.
func Workloads(store Store) []*Workload {
	var workloads []*Workload
	// byUID finds a workload by its own UID, or by that of one of its ReplicaSets.
	byUID := map[types.UID]*Workload{}
	for _, kind := range workloadKinds {
		for _, object := range store.List(kind) {
			if owner := cluster.ControllerOf(object); owner != nil {
				byUID[object.GetUID()] = byUID[owner.UID]
				continue
			}
			workload := &Workload{Object: object, MinReady: time.Duration(minReadySeconds(object)) * time.Second}
			byUID[object.GetUID()] = workload
			workloads = append(workloads, workload)
		}
	}
	for _, pod := range store.List(cluster.KindPod) {
		owner := cluster.ControllerOf(pod)
		if owner == nil {
			continue
		}
		if workload := byUID[owner.UID]; workload != nil {
			workload.Pods = append(workload.Pods, pod.(*corev1.Pod))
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

// Count counts pods by state. It is computed from the pods themselves, so tests can use it to check the controllers'
// own arithmetic. Succeeded pods are not counted.
type Count struct {
	// Active counts the pods that have not finished and are not terminating.
	Active int
	// Available counts the active pods that have been ready for minReadySeconds.
	Available int
	// Terminating counts the pods that have a deletionTimestamp and have not finished.
	Terminating int
	// Failed counts the pods in the phase Failed.
	Failed int
}

// Count counts the workload's pods that have the image, or all of its pods if the image is "".
func (w *Workload) Count(image string, now time.Time) Count {
	var count Count
	for _, pod := range w.Pods {
		if image == "" || ImageOf(pod) == image {
			count.add(pod, w.MinReady, now)
		}
	}
	return count
}

// IsAvailable reports whether a pod would count as available in the workload. It need not be one of Pods.
func (w *Workload) IsAvailable(pod *corev1.Pod, now time.Time) bool {
	var count Count
	count.add(pod, w.MinReady, now)
	return count.Available > 0
}

func (c *Count) add(pod *corev1.Pod, minReady time.Duration, now time.Time) {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
	case pod.Status.Phase == corev1.PodFailed:
		c.Failed++
	case pod.DeletionTimestamp != nil:
		c.Terminating++
	default:
		c.Active++
		if since := cluster.ReadySince(pod); since != nil && !since.Add(minReady).After(now) {
			c.Available++
		}
	}
}
