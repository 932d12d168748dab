package daemonset

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// newStatus returns the status that the DaemonSet should have. steps is nil if it has no rollout.
func newStatus(set *appsv1.DaemonSet, totals *counts, steps *rollout.Rollout) appsv1.DaemonSetStatus {
	type rolloutCondition = rollout.Condition[appsv1.DaemonSetConditionType]
	fromAPI := func(c appsv1.DaemonSetCondition) rolloutCondition { return rolloutCondition(c) }
	toAPI := func(c rolloutCondition) appsv1.DaemonSetCondition { return appsv1.DaemonSetCondition(c) }
	return appsv1.DaemonSetStatus{
		ObservedGeneration:     set.Generation,
		CollisionCount:         set.Status.CollisionCount,
		Conditions:             rollout.UpdateConditions(steps, set.Status.Conditions, fromAPI, toAPI),
		DesiredNumberScheduled: totals.desired,
		CurrentNumberScheduled: totals.current,
		NumberMisscheduled:     totals.misscheduled,
		NumberReady:            totals.ready,
		NumberAvailable:        totals.available,
		NumberUnavailable:      totals.desired - totals.available,
		UpdatedNumberScheduled: totals.updated,
	}
}

// updateStatus adds a status write if one is needed. It must be called after the other writes have been added.
func updateStatus(d *effect.Decision, set *appsv1.DaemonSet, status appsv1.DaemonSetStatus, in controller.Input) {
	if !workload.ShouldWriteStatus(d, in) || equality.Semantic.DeepEqual(&set.Status, &status) {
		return
	}
	d.Status = new(effect.ChangeStatus(set, &set.Status, &status, nil))
	// While several pods are unavailable, more status changes will follow, and they can share a write.
	d.Coalesce = len(d.Stages) == 0 && status.NumberUnavailable > 1
}

// waitingReason tells "muster why" why a reconcile had nothing to write. It returns the zero Reason unless no node
// is eligible or the update budget is used up.
func (nc *nodeStatusCache) waitingReason() effect.Reason {
	if nc.totals.eligibleForLatest == 0 {
		return effect.Reason{Code: effect.NoEligibleNode}
	}
	if !nc.hasPendingUpdates() {
		return effect.Reason{}
	}
	field := "maxUnavailable"
	if nc.set.surges {
		field = "maxSurge"
	}
	return effect.Reason{Code: effect.LimitReached, Detail: fmt.Sprintf("%s of %d", field, nc.updateBudget())}
}
