package workload

import (
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// NewPod returns a pod of the owner that has a generateName and no name yet. The pod shares the template's maps
// and slices, so the caller must replace them instead of modifying them.
func NewPod(owner cluster.APIObject, template *corev1.PodTemplateSpec) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName:    owner.GetName() + "-",
			Namespace:       owner.GetNamespace(),
			Labels:          template.Labels,
			Annotations:     template.Annotations,
			Finalizers:      template.Finalizers,
			OwnerReferences: []metav1.OwnerReference{ControllerRef(owner)},
		},
		Spec: template.Spec,
	}
}

// PodNamer names pods from their generateName, as the API server would. A create that times out may still have
// succeeded, and is then sent again. With a name chosen in advance, the second request cannot create a second pod.
type PodNamer struct {
	pods *cluster.Store[*cluster.Pod]
	rand *rand.Rand
	used map[string]bool
}

// NewPodNamer returns a namer for one reconcile. It avoids the names of existing pods, and never repeats a name.
func NewPodNamer(pods *cluster.Store[*cluster.Pod], random *rand.Rand) *PodNamer {
	return &PodNamer{pods: pods, rand: random, used: map[string]bool{}}
}

// SetName sets the pod's name to its generateName followed by five random characters.
func (n *PodNamer) SetName(pod *corev1.Pod) {
	const (
		// alphabet has no vowels, so that a suffix spells no word.
		alphabet = "bcdfghjklmnpqrstvwxz2456789"
		// maxPrefix keeps the whole name within 63 characters.
		maxPrefix = 58
	)
	for {
		var suffix [5]byte
		for i := range suffix {
			suffix[i] = alphabet[n.rand.IntN(len(alphabet))]
		}
		pod.Name = Truncate(pod.GenerateName, maxPrefix) + string(suffix[:])
		if !n.used[pod.Name] && n.pods.Get(pod.Namespace, pod.Name) == nil {
			n.used[pod.Name] = true
			return
		}
	}
}

// Truncate shortens a name to at most limit bytes.
func Truncate(name string, limit int) string { return name[:min(len(name), limit)] }

// CreatePod returns the write that creates a pod, with the events that ReplicaSets and DaemonSets record.
func CreatePod(owner cluster.APIObject, pod *corev1.Pod) effect.Write {
	return effect.Create(pod).WithEvents(
		effect.Normal(owner, "SuccessfulCreate", "Created pod: "+pod.Name),
		effect.Warning(owner, "FailedCreate", "Error creating: "))
}

// CreateError returns why the API server refused to create a pod in the previous reconcile, or "".
func CreateError(in controller.Input) string {
	if refusal := in.Refusal(effect.VerbCreate); refusal != nil {
		return refusal.Err.Error()
	}
	return ""
}

// DeletePod returns the write that deletes a pod, with the events that ReplicaSets and DaemonSets record.
func DeletePod(owner cluster.APIObject, pod *cluster.Pod) effect.Write {
	return effect.Delete(pod).WithEvents(
		effect.Normal(owner, "SuccessfulDelete", "Deleted pod: "+pod.Name),
		effect.Warning(owner, "FailedDelete", "Error deleting: "))
}

// Availability applies a workload's minReadySeconds to pods. No watch event announces that a ready pod has become
// available, so it also tracks when the controller must be requeued.
type Availability struct {
	minReady time.Duration
	now      time.Time
	// Next is the earliest time at which one of the pods checked so far will become available. It is zero if
	// none of them is waiting out minReadySeconds.
	Next time.Time
}

// NewAvailability returns an Availability as of now.
func NewAvailability(minReadySeconds int32, now time.Time) *Availability {
	return &Availability{minReady: time.Duration(minReadySeconds) * time.Second, now: now}
}

// IsAvailable reports whether the pod is available. If the pod is only waiting out minReadySeconds, it updates Next.
func (a *Availability) IsAvailable(pod *cluster.Pod) bool {
	at, ready := pod.AvailableAt(a.minReady)
	if ready && at.After(a.now) {
		a.Next = effect.Earliest(a.Next, at)
		return false
	}
	return ready
}

// maxPendingPods limits a workload's pods that have not started. It is enough for any cluster autoscaler to act
// on, and few enough that a mistyped replica count cannot fill etcd.
const maxPendingPods = 5000

// AllowedCreates returns how many of the wanted pods may be created under the LimitPendingPods gate, given the number that
// are already pending. If the limit has been reached, it adds a Warning event.
func AllowedCreates(d *effect.Decision, owner cluster.APIObject, gates controller.Gates, wanted, pending int) int {
	if !gates.LimitPendingPods || wanted == 0 {
		return wanted
	}
	if pending >= maxPendingPods {
		message := fmt.Sprintf("No more pods are made while %d have not started", maxPendingPods)
		d.Events = append(d.Events, effect.Warning(owner, "TooManyPendingPods", message))
	}
	return max(min(wanted, maxPendingPods-pending), 0)
}
