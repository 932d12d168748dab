package deployment

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// conditions edits a Deployment's conditions. The one changed last stands last.
type conditions struct {
	list []appsv1.DeploymentCondition
	now  time.Time
}

func (c *conditions) find(kind appsv1.DeploymentConditionType) *appsv1.DeploymentCondition {
	for i := range c.list {
		if c.list[i].Type == kind {
			return &c.list[i]
		}
	}
	return nil
}

func (c *conditions) remove(kind appsv1.DeploymentConditionType) {
	c.list = slices.DeleteFunc(c.list, func(condition appsv1.DeploymentCondition) bool { return condition.Type == kind })
}

// set changes a condition, unless it has that status and reason already.
func (c *conditions) set(kind appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason, message string) {
	if old := c.find(kind); old == nil || old.Status != status || old.Reason != reason {
		c.renew(kind, status, reason, message)
	}
}

// renew changes a condition and its update time in any case.
func (c *conditions) renew(kind appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason, message string) {
	now := metav1.NewTime(c.now.Truncate(time.Second))
	condition := appsv1.DeploymentCondition{
		Type: kind, Status: status, Reason: reason, Message: message, LastUpdateTime: now, LastTransitionTime: now,
	}
	if old := c.find(kind); old != nil && old.Status == status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	c.remove(kind)
	c.list = append(c.list, condition)
}

func (c *conditions) progress(status corev1.ConditionStatus, reason, message string) {
	c.set(appsv1.DeploymentProgressing, status, reason, message)
}

func (c *conditions) progressReason() string {
	if condition := c.find(appsv1.DeploymentProgressing); condition != nil {
		return condition.Reason
	}
	return ""
}

// progressIsOver reports whether the Progressing condition tells of an end, good or bad.
func (c *conditions) progressIsOver() bool {
	return c.progressReason() == reasonComplete || c.progressReason() == reasonTimedOut
}
