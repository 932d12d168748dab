// Package progress tells how far a workload's rollout has come, from its status.
package progress

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/cluster"
)

// Outcome is where a rollout stands. Later values are worse.
type Outcome uint8

// The outcomes.
const (
	Complete Outcome = iota
	Paused
	Running
	Failed
)

// State is an outcome, and a line about it for people.
type State struct {
	Outcome Outcome
	Text    string
}

// Follows reports whether objects of the kind have rollouts.
func Follows(kind cluster.Kind) bool { return kind == cluster.KindDeployment }

// Of returns the state of a workload of a kind that Follows.
func Of(workload cluster.APIObject) State { return ofDeployment(workload.(*appsv1.Deployment)) }

var unobserved = State{Running, "waiting for its controller"}

func ofDeployment(d *appsv1.Deployment) State {
	if d.Status.ObservedGeneration < d.Generation {
		return unobserved
	}
	want, status := ptr.Deref(d.Spec.Replicas, 1), &d.Status
	if status.UpdatedReplicas == want && status.Replicas == want && status.AvailableReplicas >= want {
		return State{Complete, fmt.Sprintf("complete, %d of %d available", want, want)}
	}
	state := State{Running, fmt.Sprintf("%d of %d updated, %d available", status.UpdatedReplicas, want, status.AvailableReplicas)}
	if old := status.Replicas - status.UpdatedReplicas; old > 0 {
		state.Text += fmt.Sprintf(", %d old", old)
	}
	for _, c := range status.Conditions {
		switch {
		case c.Reason == "ProgressDeadlineExceeded":
			state = State{Failed, fmt.Sprintf("stuck, with no progress for %ds: %s", ptr.Deref(d.Spec.ProgressDeadlineSeconds, 0), state.Text)}
		case c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue, c.Reason == "ReplicaSetCreateError":
			state.Text += " (" + c.Message + ")"
		}
	}
	if d.Spec.Paused && state.Outcome == Running {
		state = State{Paused, "paused at " + state.Text}
	}
	return state
}
