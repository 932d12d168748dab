package deployment

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// conditionEditor edits a copy of a Deployment's conditions. A condition that changes moves to the
// end of the list.
type conditionEditor struct {
	list []appsv1.DeploymentCondition
	// now is the time that changed conditions get.
	now time.Time
}

func (r *reconciler) editConditions(now time.Time) conditionEditor {
	return conditionEditor{list: slices.Clone(r.Status.Conditions), now: now}
}

// find returns the condition of the given type, or nil. The pointer is valid only until the next edit.
func (c *conditionEditor) find(kind appsv1.DeploymentConditionType) *appsv1.DeploymentCondition {
	for i := range c.list {
		if c.list[i].Type == kind {
			return &c.list[i]
		}
	}
	return nil
}

func (c *conditionEditor) remove(kind appsv1.DeploymentConditionType) {
	c.list = slices.DeleteFunc(c.list, func(condition appsv1.DeploymentCondition) bool { return condition.Type == kind })
}

// set changes a condition, unless it already has the given status and reason. A new message alone
// changes nothing.
func (c *conditionEditor) set(kind appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason, message string) {
	old := c.find(kind)
	if old == nil || old.Status != status || old.Reason != reason {
		c.overwrite(kind, status, reason, message)
	}
}

// overwrite always replaces a condition, and so resets its lastUpdateTime. It keeps lastTransitionTime if the
// status is unchanged.
func (c *conditionEditor) overwrite(kind appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason, message string) {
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

func (c *conditionEditor) setProgressing(status corev1.ConditionStatus, reason, message string) {
	c.set(appsv1.DeploymentProgressing, status, reason, message)
}

// progressingReason returns the reason of the Progressing condition, or "" if there is no such condition.
func (c *conditionEditor) progressingReason() string {
	if condition := c.find(appsv1.DeploymentProgressing); condition != nil {
		return condition.Reason
	}
	return ""
}

// isCompleteOrTimedOut reports whether the Progressing condition says that the rollout has ended, in either way.
func (c *conditionEditor) isCompleteOrTimedOut() bool {
	reason := c.progressingReason()
	return reason == reasonComplete || reason == reasonTimedOut
}
