package why

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller/deployment"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// deploymentCauses explains the pods of each of a Deployment's ReplicaSets, starting with the newest.
func (e *Explainer) deploymentCauses(report *status.Report) []*Finding {
	deploy := report.Object.(*appsv1.Deployment)
	sets := slices.SortedFunc(slices.Values(e.View.ReplicaSets.ControlledBy(deploy)), newestRevisionFirst)
	if len(sets) == 0 {
		return nil
	}
	newSet := sets[0]
	oldSets := sets[1:]

	var onNoRoom noRoomFunc
	if oldPods := e.activePodsOf(oldSets); len(oldPods) > 0 {
		onNoRoom = func(cause *Finding, pod *cluster.Pod) { e.noteDeadlock(cause, deploy, pod, oldPods) }
	}
	causes := e.replicaSetCauses(newSet, newQualifier(report), onNoRoom)
	for _, rs := range oldSets {
		causes = append(causes, e.replicaSetCauses(rs, oldQualifier, nil)...)
	}

	recreating := report.Outcome != status.Complete && deploy.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
	if recreating && len(causes) > 0 && e.decide(deploy).Waiting.Code == effect.PodsTerminating {
		causes[0].Notes = append(causes[0].Notes, "and with Recreate, no new pod starts until every old one has ended")
	}
	return causes
}

func newestRevisionFirst(a, b *appsv1.ReplicaSet) int {
	return cmp.Or(cmp.Compare(deployment.RevisionOf(b).Number, deployment.RevisionOf(a).Number), cluster.ByName(a, b))
}

func (e *Explainer) activePodsOf(sets []*appsv1.ReplicaSet) []*cluster.Pod {
	var active []*cluster.Pod
	for _, rs := range sets {
		for _, pod := range e.View.Pods.ControlledBy(rs) {
			if pod.Active() {
				active = append(active, pod)
			}
		}
	}
	return active
}

// noteDeadlock extends the cause that blocks a new pod if the rolling update is deadlocked: the new pod needs an
// old pod's place, and a maxUnavailable of 0 keeps every old pod until a new one is available. The pod is nil if
// a quota kept it from being created.
func (e *Explainer) noteDeadlock(cause *Finding, deploy *appsv1.Deployment, pod *cluster.Pod, oldPods []*cluster.Pod) {
	rollingUpdate := deploy.Spec.Strategy.RollingUpdate
	minAvailable, _ := deployment.Adapter{}.Bounds(deploy)
	if rollingUpdate == nil || minAvailable < int(*deploy.Spec.Replicas) {
		return
	}
	if pod != nil && !e.scheduler().FitsInPlaceOf(e.withServedProfile(pod), oldPods) {
		return
	}
	cause.Notes = append(cause.Notes, noOldPodMayLeave(deploy))
	cause.fixes = slices.Insert(cause.fixes, 0, "set maxUnavailable to 1")
}

// noOldPodMayLeave returns the note about a rolling update whose maxUnavailable comes to 0.
func noOldPodMayLeave(deploy *appsv1.Deployment) string {
	rounding := ""
	if limit := ptr.Deref(deploy.Spec.Strategy.RollingUpdate.MaxUnavailable, intstr.IntOrString{}); limit.Type == intstr.String {
		rounding = fmt.Sprintf(" (%s of %d, rounded down)", limit.StrVal, *deploy.Spec.Replicas)
	}
	return "and maxUnavailable is 0" + rounding + ", so no old pod may leave first"
}
