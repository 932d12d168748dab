package status

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Counts are a workload's pods, from its status.
type Counts struct {
	Wanted    int32 `json:"wanted"`
	Total     int32 `json:"total"`
	Updated   int32 `json:"updated"`
	Available int32 `json:"available"`
	// due is how many its strategy will update by itself.
	due int32
}

func countsOf(object cluster.APIObject) Counts {
	switch o := object.(type) {
	case *appsv1.StatefulSet:
		wanted := ptr.Deref(o.Spec.Replicas, 1)
		c := Counts{wanted, o.Status.Replicas, o.Status.UpdatedReplicas, o.Status.AvailableReplicas, wanted}
		if strategy := o.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			c.due = 0
		} else if strategy.RollingUpdate != nil {
			c.due -= ptr.Deref(strategy.RollingUpdate.Partition, 0)
		}
		return c
	case *appsv1.DaemonSet:
		s := &o.Status
		c := Counts{s.DesiredNumberScheduled, s.CurrentNumberScheduled, s.UpdatedNumberScheduled, s.NumberAvailable, s.DesiredNumberScheduled}
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			c.due = 0
		}
		return c
	default:
		d := o.(*appsv1.Deployment)
		wanted := ptr.Deref(d.Spec.Replicas, 1)
		return Counts{wanted, d.Status.Replicas, d.Status.UpdatedReplicas, d.Status.AvailableReplicas, wanted}
	}
}

func (c Counts) String() string {
	text := fmt.Sprintf("%d of %d updated, %d available", c.Updated, c.Wanted, c.Available)
	if c.Total > c.Updated {
		text += fmt.Sprintf(", %d old", c.Total-c.Updated)
	}
	return text
}

// judgeAsStock goes by the status alone, as "kubectl rollout status" does.
func (r *Report) judgeAsStock(object cluster.APIObject) {
	c := r.Counts
	d, isDeployment := object.(*appsv1.Deployment)
	r.Suspended = isDeployment && d.Spec.Paused
	if c.Updated >= c.due && c.Total == c.Wanted && c.Available >= c.Wanted {
		r.Outcome, r.Text = Complete, fmt.Sprintf("complete, %d of %[1]d available", c.Wanted)
		if c.Updated < c.Wanted {
			r.Text += fmt.Sprintf("; its strategy leaves %d as they were", c.Wanted-c.Updated)
		}
		return
	}
	if r.Outcome, r.Text = Running, c.String(); !isDeployment {
		return
	}
	for _, condition := range d.Status.Conditions {
		switch {
		case condition.Reason == "ProgressDeadlineExceeded":
			r.Outcome, r.Text = Failed, fmt.Sprintf("stuck, with no progress for %ds: %s", ptr.Deref(d.Spec.ProgressDeadlineSeconds, 0), r.Text)
		case condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue, condition.Reason == "ReplicaSetCreateError":
			r.Text += " (" + condition.Message + ")"
		}
	}
	if r.Suspended && r.Outcome == Running {
		r.Outcome, r.Text = Paused, "paused at "+r.Text
	}
}
