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
func Follows(kind cluster.Kind) bool {
	return kind == cluster.KindDeployment || kind == cluster.KindStatefulSet || kind == cluster.KindDaemonSet
}

// Of returns the state of a workload of a kind that Follows.
func Of(workload cluster.APIObject) State {
	switch w := workload.(type) {
	case *appsv1.StatefulSet:
		return ofStatefulSet(w)
	case *appsv1.DaemonSet:
		return ofDaemonSet(w)
	default:
		return ofDeployment(w.(*appsv1.Deployment))
	}
}

// counts are a workload's pods. Its strategy will update due of them by itself.
type counts struct{ want, due, total, updated, available int32 }

func (c counts) state() State {
	switch {
	case c.updated < c.due || c.total != c.want || c.available < c.want:
		text := fmt.Sprintf("%d of %d updated, %d available", c.updated, c.want, c.available)
		if c.total > c.updated {
			text += fmt.Sprintf(", %d old", c.total-c.updated)
		}
		return State{Running, text}
	case c.updated < c.want:
		return State{Complete, fmt.Sprintf("complete, %d of %[1]d available; its strategy leaves %d as they were", c.want, c.want-c.updated)}
	}
	return State{Complete, fmt.Sprintf("complete, %d of %[1]d available", c.want)}
}

func ofStatefulSet(s *appsv1.StatefulSet) State {
	if s.Status.ObservedGeneration < s.Generation {
		return unobserved
	}
	want := ptr.Deref(s.Spec.Replicas, 1)
	due := want
	if strategy := s.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		due = 0
	} else if strategy.RollingUpdate != nil {
		due -= ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}
	return counts{want, due, s.Status.Replicas, s.Status.UpdatedReplicas, s.Status.AvailableReplicas}.state()
}

func ofDaemonSet(d *appsv1.DaemonSet) State {
	if d.Status.ObservedGeneration < d.Generation {
		return unobserved
	}
	want := d.Status.DesiredNumberScheduled
	due := want
	if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		due = 0
	}
	return counts{want, due, d.Status.CurrentNumberScheduled, d.Status.UpdatedNumberScheduled, d.Status.NumberAvailable}.state()
}

var unobserved = State{Running, "waiting for its controller"}

func ofDeployment(d *appsv1.Deployment) State {
	if d.Status.ObservedGeneration < d.Generation {
		return unobserved
	}
	want, status := ptr.Deref(d.Spec.Replicas, 1), &d.Status
	state := counts{want, want, status.Replicas, status.UpdatedReplicas, status.AvailableReplicas}.state()
	if state.Outcome == Complete {
		return state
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
