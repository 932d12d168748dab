package workload

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Adapter reads the workloads of one kind, so that code outside their controller needs no switch on the kind.
// Each workload controller implements it in its adapter.go, and registry.AdapterFor finds it.
//
// The methods panic if they are given an object of another kind. Their results may point into the object or
// the view, and must not be changed.
type Adapter interface {
	Kind() cluster.Kind
	Spec(object cluster.Object) Spec
	Counts(object cluster.Object) Counts
	// Bounds returns the fewest available pods that maxUnavailable allows, and the most pods that maxSurge allows.
	Bounds(object cluster.Object) (minAvailable, maxPods int)
	Problems(object cluster.Object) Problems
	// Revisions returns the workload's revisions in no particular order. A kind without rollouts has none.
	Revisions(view *cluster.View, object cluster.Object, now time.Time) []Revision
	// RevisionKinds lists the kinds that Revisions reads from the view.
	RevisionKinds() []cluster.Kind
}

// Strategy is the type of a workload's update strategy.
type Strategy string

// The strategies.
const (
	RollingUpdate Strategy = "RollingUpdate"
	Recreate      Strategy = "Recreate"
	OnDelete      Strategy = "OnDelete"
)

// Spec is what the specs of all workloads have in common.
type Spec struct {
	Selector *metav1.LabelSelector
	// Template is nil only for a ReplicationController that has none.
	Template *corev1.PodTemplateSpec
	// Strategy is "" for a kind without rollouts, and for a manifest that has not been defaulted.
	Strategy        Strategy
	MinReadySeconds int32
	// Paused is a Deployment's spec.paused.
	Paused bool
	// HasDeadlineField is set for a kind with spec.progressDeadlineSeconds. ProgressDeadlineSeconds is that
	// field's value, or nil.
	HasDeadlineField        bool
	ProgressDeadlineSeconds *int32
}

// Counts are the pod counts in a workload's status. They leave out terminating pods.
type Counts struct {
	// Wanted is spec.replicas, or a DaemonSet's desiredNumberScheduled.
	Wanted int32
	// Total counts the pods of all revisions.
	Total int32
	// Updated counts the pods of the latest revision.
	Updated int32
	// Available counts the available pods of all revisions.
	Available int32
	// UpdateTarget is how many pods the strategy will update by itself. A partition or OnDelete lowers it.
	UpdateTarget int32
	// ObservedGeneration is the generation of the spec that the controller had seen when it counted.
	ObservedGeneration int64
}

func (c Counts) String() string {
	summary := fmt.Sprintf("%d of %d updated, %d available", c.Updated, c.Wanted, c.Available)
	if c.Total > c.Updated {
		summary += fmt.Sprintf(", %d old", c.Total-c.Updated)
	}
	return summary
}

// Problems are the failures that a workload reports in the conditions that stock also sets. They are read only
// from a Deployment.
type Problems struct {
	// DeadlineExceeded is set if the rollout has made no progress for spec.progressDeadlineSeconds.
	DeadlineExceeded bool
	// WriteErrors are the messages about ReplicaSets or pods that could not be created or deleted.
	WriteErrors []string
}

// Revision is a ReplicaSet or a ControllerRevision, with a count of its pods.
type Revision struct {
	cluster.APIObject
	// Number is the revision number that "kubectl rollout history" shows.
	Number int64
	// Template is nil if a ControllerRevision's data cannot be read.
	Template *corev1.PodTemplateSpec
	// Pods counts the revision's pods that are not terminating, and Available is how many of them are available.
	Pods, Available int
	// PodLabel is the controller-revision-hash label of a ControllerRevision's pods. It is "" for a ReplicaSet.
	PodLabel string
}
