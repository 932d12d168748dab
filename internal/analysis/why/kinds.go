package why

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller/deployment"
	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// maxFailedPodAge is longer than a ReplicaSet ever waits before it replaces a failed pod.
const maxFailedPodAge = 10 * time.Minute

// revisionQualifier is the word for a revision's pods, which is none while there is only one revision.
func revisionQualifier(report *status.Report, isNewest bool) string {
	switch {
	case !isNewest:
		return "old "
	case slices.ContainsFunc(report.Revisions[min(1, len(report.Revisions)):], func(r status.Revision) bool { return r.Pods > 0 }):
		return "new "
	}
	return ""
}

func (e *Explainer) deploymentCauses(report *status.Report) (causes []*Finding) {
	d := report.Object.(*appsv1.Deployment)
	sets := slices.SortedFunc(slices.Values(e.View.ReplicaSets.ControlledBy(d)), func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(cmp.Compare(deployment.RevisionOf(b).Number, deployment.RevisionOf(a).Number), cluster.ByName(a, b))
	})
	var old []*cluster.Pod
	for _, rs := range sets[min(1, len(sets)):] {
		old = append(old, e.View.Pods.ControlledBy(rs)...)
	}
	old = slices.DeleteFunc(old, func(pod *cluster.Pod) bool { return !pod.Active() })
	for i, rs := range sets {
		var deadlock func(*Finding, *cluster.Pod)
		if i == 0 && len(old) > 0 {
			deadlock = func(f *Finding, pod *cluster.Pod) { e.noteDeadlock(f, d, pod, old) }
		}
		causes = append(causes, e.replicaSetCauses(rs, revisionQualifier(report, i == 0), deadlock)...)
	}
	if report.Outcome != status.Complete && len(causes) > 0 && d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType &&
		e.decide(d).Waiting.Code == effect.PodsTerminating {
		causes[0].Notes = append(causes[0].Notes, "and with Recreate, no new pod starts until every old one has ended")
	}
	return causes
}

// noteDeadlock adds to a finding that an old pod's leaving would end it, if the strategy forbids just that.
// The pod is nil if it could not be created.
func (e *Explainer) noteDeadlock(f *Finding, d *appsv1.Deployment, pod *cluster.Pod, old []*cluster.Pod) {
	limits := d.Spec.Strategy.RollingUpdate
	floor, _ := deployment.Adapter{}.Bounds(d)
	if limits == nil || floor < int(*d.Spec.Replicas) || pod != nil && !e.scheduler().FitsInPlaceOf(e.withServedProfile(pod), old) {
		return
	}
	how := ""
	if limit := ptr.Deref(limits.MaxUnavailable, intstr.IntOrString{}); limit.Type == intstr.String {
		how = fmt.Sprintf(" (%s of %d, rounded down)", limit.StrVal, *d.Spec.Replicas)
	}
	f.Notes = append(f.Notes, "and maxUnavailable is 0"+how+", so no old pod may leave first")
	f.fixes = slices.Insert(f.fixes, 0, "set maxUnavailable to 1")
}

func (e *Explainer) explainReplicaSet(rs *appsv1.ReplicaSet) Explanation {
	summary := fmt.Sprintf("%d of %d pods are available", rs.Status.AvailableReplicas, *rs.Spec.Replicas)
	causes := append(e.replicaSetCauses(rs, "", nil), e.explainDeletion(rs))
	return newExplanation(cluster.RefOf(rs), summary, e.withControllerCause(rs, causes)...)
}

func (e *Explainer) explainReplicationController(rc *corev1.ReplicationController) Explanation {
	summary := fmt.Sprintf("%d of %d pods are available", rc.Status.AvailableReplicas, *rc.Spec.Replicas)
	causes := e.explainPods(e.View.Pods.ControlledBy(rc), "", rc.Spec.MinReadySeconds)
	return newExplanation(cluster.RefOf(rc), summary, e.withControllerCause(rc, causes)...)
}

// replicaSetCauses explains a set's pods, missing ones included. Deadlock, if set, is shown the root causes that more room would end.
func (e *Explainer) replicaSetCauses(rs *appsv1.ReplicaSet, age string, deadlock func(*Finding, *cluster.Pod)) (causes []*Finding) {
	missing := int(*rs.Spec.Replicas - rs.Status.Replicas)
	for _, c := range rs.Status.Conditions {
		if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue && missing > 0 {
			f := explainRefusedCreate(fmt.Sprintf("%d of its %spods cannot be created", missing, age), c.Message, c.LastTransitionTime.Time)
			if root := f.Causes[0]; root.Code == QuotaExceeded && deadlock != nil {
				deadlock(root, nil)
			}
			causes = append(causes, f)
		}
	}
	// Pods that failed have been replaced, and matter only if their successors are missing or go the same way.
	pods := slices.DeleteFunc(slices.Clone(e.View.Pods.ControlledBy(rs)), func(pod *cluster.Pod) bool {
		return pod.Finished() && pod.Deletion == nil && (rs.Status.AvailableReplicas >= *rs.Spec.Replicas || e.Now.Sub(pod.Created.Time()) > maxFailedPodAge)
	})
	found := e.explainPods(pods, age, rs.Spec.MinReadySeconds)
	for _, f := range found {
		if f.Code == Unschedulable && len(f.Causes) > 0 && deadlock != nil && !e.Partial {
			deadlock(f.Causes[len(f.Causes)-1], e.View.Pods.Get(rs.Namespace, f.Pods[0]))
		}
	}
	if causes = append(causes, found...); len(causes) == 0 && int(*rs.Spec.Replicas) != int(rs.Status.Replicas) {
		return e.withControllerCause(rs, nil)
	}
	return causes
}

// explainPodsByRevision explains the pods of a StatefulSet or a DaemonSet, the newest revision's first.
func (e *Explainer) explainPodsByRevision(pods []*cluster.Pod, report *status.Report, minReadySeconds int32) []*Finding {
	var fresh, old []*cluster.Pod
	for _, pod := range pods {
		if isNewest(pod, report) {
			fresh = append(fresh, pod)
		} else {
			old = append(old, pod)
		}
	}
	return append(e.explainPods(fresh, revisionQualifier(report, true), minReadySeconds), e.explainPods(old, revisionQualifier(report, false), minReadySeconds)...)
}

func isNewest(pod *cluster.Pod, report *status.Report) bool {
	return report.Newest() == nil || history.RevisionOf(pod) == report.Newest().PodLabel
}

func (e *Explainer) statefulSetCauses(report *status.Report) []*Finding {
	set := report.Object.(*appsv1.StatefulSet)
	pods := e.View.Pods.ControlledBy(set)
	if report.Outcome == status.Complete {
		return e.explainPodsByRevision(pods, report, set.Spec.MinReadySeconds)
	}
	waiting := e.decide(set).Waiting
	switch waiting.Code {
	case effect.NameTaken:
		message := fmt.Sprintf("it needs the name %s, which a pod that is not its own has", waiting.On.Name)
		return []*Finding{stuck(NameTaken, message, "delete or relabel that pod")}
	case effect.ClaimStale:
		claim := e.View.Claims.Get(set.Namespace, waiting.On.Name)
		message := fmt.Sprintf("its next pod waits until the old claim %s is gone", claim.Name)
		return []*Finding{progressing(Volume, message).because(e.explainDeletion(claim))}
	case effect.PodsUnavailable, effect.PodsTerminating:
		blocker := e.View.Pods.Get(set.Namespace, waiting.On.Name)
		if blocker != nil && set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement {
			return e.explainBlockedOrdinal(report, blocker)
		}
	default:
	}
	return e.explainPodsByRevision(pods, report, set.Spec.MinReadySeconds)
}

// explainBlockedOrdinal explains a StatefulSet with the podManagementPolicy OrderedReady that waits for one pod.
// The findings about its other pods follow.
func (e *Explainer) explainBlockedOrdinal(report *status.Report, blocker *cluster.Pod) []*Finding {
	set := report.Object.(*appsv1.StatefulSet)
	pods := e.View.Pods.ControlledBy(set)
	blocked := progressing(BlockedOrdinal, "it goes through its pods in order, and waits for "+blocker.Name)
	blocked.because(e.explainPodsByRevision([]*cluster.Pod{blocker}, report, set.Spec.MinReadySeconds)...)
	if worstState(blocked) == Stuck && blocker.Active() && !isNewest(blocker, report) && history.RevisionOf(blocker) != set.Status.CurrentRevision {
		blocked.Notes = []string{"that pod is of a revision that is no longer wanted, but is not replaced until it is ready"}
		walk(blocked.Causes, func(f *Finding) { f.fixes = nil })
		blocked.fixes = []string{"run " + e.command("kubectl delete", blocker.Ref())}
	}
	others := slices.DeleteFunc(slices.Clone(pods), func(pod *cluster.Pod) bool { return pod == blocker })
	return append([]*Finding{blocked}, e.explainPodsByRevision(others, report, set.Spec.MinReadySeconds)...)
}

func (e *Explainer) daemonSetCauses(report *status.Report) []*Finding {
	set := report.Object.(*appsv1.DaemonSet)
	causes := e.explainPodsByRevision(e.View.Pods.ControlledBy(set), report, set.Spec.MinReadySeconds)
	if report.Outcome == status.Complete && report.Counts.Wanted > 0 || e.Partial {
		return causes
	}
	waiting := e.decide(set).Waiting
	switch waiting.Code {
	case effect.LimitReached:
		noteLimitReached(causes, waiting.Detail)
	case effect.NoNodeSuits:
		none := (&Finding{Code: NodeSelector, Text: "no node suits its template"}).because(e.explainNoEligibleNode(set)...)
		if report.Outcome == status.Complete {
			// A daemon for nodes that the cluster lacks is in order.
			walk(none.Causes, func(f *Finding) { f.state, f.fixes = Fine, nil })
		}
		causes = append(causes, none)
	default:
	}
	return causes
}

// noteLimitReached adds to the first stuck finding, if there is one, that its pods block the rest of a DaemonSet's
// rolling update. The limit is a phrase such as "maxUnavailable of 1".
func noteLimitReached(causes []*Finding, limit string) {
	for _, cause := range causes {
		if worstState(cause) == Stuck {
			cause.Notes = append(cause.Notes, "which uses up its "+limit+", so no other node is updated")
			cause.lastFixes = append(cause.lastFixes, "raise its "+limit)
			return
		}
	}
}
