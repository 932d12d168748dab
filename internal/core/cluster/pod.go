package cluster

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/scheduler"
)

// Pod is the compact record that the view keeps in place of a pod.
type Pod struct {
	Name            string
	UID             types.UID
	ResourceVersion string
	Generation      int64
	// Shape has the namespace, labels, owners and what placement needs of the spec.
	Shape *scheduler.Shape

	NodeName string
	// PinnedTo is the one node that the pod's affinity names, as a daemon pod's does.
	// The shape is without that term, so that all pods of a DaemonSet share it.
	PinnedTo string
	// NominatedNode is where preemption is making room for the pod.
	NominatedNode string

	Created, Bound Timestamp
	// Deletion is nil until the pod is asked to stop.
	Deletion     *Deletion
	DeletionCost int32

	Phase           corev1.PodPhase
	Started         Timestamp
	IP              string
	Ready           bool
	ReadyChanged    Timestamp
	ContainersReady bool
	// ReadinessGatesPassed is whether every readiness gate of the pod is true.
	ReadinessGatesPassed bool
	// Restarts and SidecarRestarts are those of the container that has the most.
	Restarts        int32
	SidecarRestarts int32
	// CrashLoopRestarts are those of the container in CrashLoopBackOff that has the most, init containers included.
	CrashLoopRestarts int32
	// PullFailing is set while a container's image cannot be had.
	PullFailing bool
	// WaitingReason is that of the first container that is waiting to run.
	WaitingReason      string
	ObservedGeneration int64
	// Unscheduled is the PodScheduled condition, while that is false.
	Unscheduled *corev1.PodCondition
	// Failure is the reason and message of a pod that failed.
	Failure string
	// Disruption is the reason of the DisruptionTarget condition, while that is true.
	Disruption string

	// SimAnnotations is nil unless the pod has annotations for a simulated node.
	SimAnnotations *SimAnnotations
}

// Deletion is a request that a pod stop.
type Deletion struct {
	// Deadline is the deletionTimestamp: the time of the request plus Grace.
	Deadline metav1.Time
	Grace    time.Duration
}

// The annotations that steer a pod on a simulated node.
const (
	ReadyAfterAnnotation = "sim.muster.dev/ready-after"
	StopAfterAnnotation  = "sim.muster.dev/stop-after"
	OutcomeAnnotation    = "sim.muster.dev/outcome"
)

// SimAnnotations holds those annotations as they were written.
type SimAnnotations struct{ ReadyAfter, StopAfter, Outcome string }

// Timestamp is a time as the API stores it, in Unix seconds. Zero means never.
type Timestamp int64

func timestampOf(t *metav1.Time) Timestamp {
	if t.IsZero() {
		return 0
	}
	return Timestamp(t.Unix())
}

// Time returns the timestamp as a time, which is zero for never.
func (t Timestamp) Time() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.Unix(int64(t), 0).UTC()
}

// Ref names the pod.
func (p *Pod) Ref() Ref { return Ref{KindPod, p.GetNamespace(), p.Name} }

// Spec is the part of the pod's spec that its shape keeps.
func (p *Pod) Spec() *corev1.PodSpec { return &p.Shape.Pod.Spec }

// Finished reports whether the pod's containers have ended for good.
func (p *Pod) Finished() bool { return IsFinal(p.Phase) }

// IsFinal reports whether a pod never leaves the phase.
func IsFinal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// Active reports whether the pod counts as one of its owner's replicas.
func (p *Pod) Active() bool { return p.Deletion == nil && !p.Finished() }

// Pending reports whether the pod is active, and has yet to run.
func (p *Pod) Pending() bool { return p.Deletion == nil && p.Phase == corev1.PodPending }

// Terminating reports whether the pod was asked to stop and has not done so yet.
func (p *Pod) Terminating() bool { return p.Deletion != nil && !p.Finished() }

// AvailableAt is when a pod that stays ready will have been so for minReady.
// It is false for a pod that is not ready, or does not say since when.
func (p *Pod) AvailableAt(minReady time.Duration) (time.Time, bool) {
	if minReady == 0 {
		return time.Time{}, p.Ready
	}
	return p.ReadyChanged.Time().Add(minReady), p.Ready && p.ReadyChanged != 0
}

// Available reports whether the pod has been ready for minReady.
func (p *Pod) Available(minReady time.Duration, now time.Time) bool {
	at, ok := p.AvailableAt(minReady)
	return ok && !at.After(now)
}

// GetNamespace implements Object.
func (p *Pod) GetNamespace() string { return p.Shape.Pod.Namespace }

// GetName implements Object.
func (p *Pod) GetName() string { return p.Name }

// GetUID implements Object.
func (p *Pod) GetUID() types.UID { return p.UID }

// GetResourceVersion implements Object.
func (p *Pod) GetResourceVersion() string { return p.ResourceVersion }

// GetLabels implements Object.
func (p *Pod) GetLabels() map[string]string { return p.Shape.Pod.Labels }

// GetOwnerReferences implements Object.
func (p *Pod) GetOwnerReferences() []metav1.OwnerReference { return p.Shape.Pod.OwnerReferences }

// GetCreationTimestamp implements Object.
func (p *Pod) GetCreationTimestamp() metav1.Time { return metav1.NewTime(p.Created.Time()) }

// GetDeletionTimestamp implements Object.
func (p *Pod) GetDeletionTimestamp() *metav1.Time {
	if p.Deletion == nil {
		return nil
	}
	return &p.Deletion.Deadline
}

// GetObjectMeta lets client-go's reflector key records while it gathers a list.
func (p *Pod) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: p.GetNamespace(), Name: p.Name, ResourceVersion: p.ResourceVersion}
}
