package plan

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/simjob"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// explainUnhealthy explains a workload at the end of the plan. If it was still progressing when the plan was cut
// off, the explanation blames the horizon instead.
func (s *simulation) explainUnhealthy(explainer *why.Explainer, stats *workloadStats, h health) why.Explanation {
	explanation := s.explain(explainer, stats, h)
	if stats.missingConfig != "" {
		cause := "its new pods cannot start without " + stats.missingConfig + ", which Helm deletes"
		return why.StuckExplanation(stats.ref, explanation.Summary, why.ContainerError, cause,
			"keep it in the chart", "stop reading it")
	}
	if explainer.Final || explanation.State >= why.Waiting {
		return explanation
	}
	return why.StuckExplanation(explanation.Ref, explanation.Summary, why.Horizon,
		"it is still on its way when the plan ends", "look further ahead with --horizon")
}

// explainAlreadyBroken is explainUnhealthy for a workload that the change makes no worse. If none of its pods has moved,
// all the tries share one explanation, because a queue of Jobs may have thousands and each examines every node.
func (s *simulation) explainAlreadyBroken(explainer *why.Explainer, stats *workloadStats, now standing) why.Explanation {
	explanation, known := s.change.brokenExplanations[stats.ref]
	if known && !now.moved {
		return explanation
	}
	explanation = s.explainUnhealthy(explainer, stats, now.health)
	if !now.moved {
		s.change.brokenExplanations[stats.ref] = explanation
	}
	return explanation
}

// isBrokenAtStart reports whether an unhealthy workload is stuck or paused, and not merely on its way.
func (s *simulation) isBrokenAtStart(explainer *why.Explainer, stats *workloadStats) bool {
	hasNoPlace := func(pod *cluster.Pod) bool { return rollout.IsUnschedulable(pod) && pod.NominatedNode == "" }
	if s.sim.Idle() || slices.ContainsFunc(s.podsOfOwner(stats), hasNoPlace) {
		return true
	}
	return s.explain(explainer, stats, stats.before.health).State >= why.Waiting
}

// explain explains a workload as "muster why" would.
func (s *simulation) explain(explainer *why.Explainer, stats *workloadStats, h health) why.Explanation {
	owner := why.Owner{Ref: stats.ref, Wanted: h.wanted, Active: stats.pods, Available: stats.available, Refusal: stats.refusal}
	job, isJob := s.get(stats.ref).(*batchv1.Job)
	switch {
	case isJob && h.jobFailed:
		return explainFailedJob(stats, job)
	case isJob:
		owner.Refusal = s.lastRefusal(job)
	case !stats.knownOnlyByPods():
		return explainer.Explain(explainer.View.Get(stats.ref))
	}
	owner.Pods = s.podsAtFault(stats, h)
	return explainer.ExplainOwner(owner)
}

// podsOfOwner returns a new slice of the pods of a Job, or of a workload that is known only by its pods. It returns nil
// for any other workload.
func (s *simulation) podsOfOwner(stats *workloadStats) (pods []*cluster.Pod) {
	store := &s.sim.View().Pods
	if job, isJob := s.get(stats.ref).(*batchv1.Job); isJob {
		return slices.Clone(store.ControlledBy(job))
	}
	for _, owner := range stats.owners {
		pods = append(pods, store.ControlledBy(&metav1.ObjectMeta{Namespace: stats.ref.Namespace, UID: owner.UID})...)
	}
	return pods
}

// podsAtFault chooses the pods that explain a Job, or a workload that is known only by its pods.
func (s *simulation) podsAtFault(stats *workloadStats, h health) []*cluster.Pod {
	return slices.DeleteFunc(s.podsOfOwner(stats), func(pod *cluster.Pod) bool {
		state := s.tracker.stateOf(pod.UID)
		switch {
		case pod.Phase == corev1.PodSucceeded, state == nil, state.lost && stats.isDaemonSet():
			return true
		case !pod.Active():
			// A pod that has been replaced no longer matters.
			return stats.pods >= h.wanted
		}
		// A Job's pod is available without being ready. It is at fault only if the Job waits for nothing else.
		return state.available && stats.available < h.wanted
	})
}

// lastRefusal returns the message of the last FailedCreate event about a Job, or "".
func (s *simulation) lastRefusal(job *batchv1.Job) string {
	events, _ := s.eventLog.Events(job)
	for _, event := range slices.Backward(events) {
		if event.Reason == "FailedCreate" {
			return event.Message
		}
	}
	return ""
}

func explainFailedJob(stats *workloadStats, job *batchv1.Job) why.Explanation {
	fixes := []string{"find out why its pods fail"}
	if stats.evicted.count+stats.preempted.count > 0 {
		fixes = []string{"let it finish first", "give it a podFailurePolicy that ignores DisruptionTarget"}
	}
	cause := simjob.Failure(job).Message
	return why.StuckExplanation(stats.ref, "it fails, and creates no more pods", why.JobFailed, cause, fixes...)
}

// explainBadAnnotations returns an explanation if an edited workload has rollout annotations that are invalid, that
// no controller would honour, or that make its release wait. Otherwise it returns nil.
func (s *simulation) explainBadAnnotations(
	explainer *why.Explainer, stats *workloadStats, object cluster.APIObject,
) *why.Explanation {
	if !stats.edited || !workload.HasRollouts(stats.ref.Kind) {
		return nil
	}
	if !s.isRewritten(stats) && !s.change.hasManifestFor(stats.ref) {
		return nil // A flag has only scaled it.
	}
	policy := rollout.PolicyOf(object, registry.SpecOf(object))
	managedBy := s.baseline.managedBy
	waiting := explainer.ExplainWaitingRelease(object)
	switch {
	case policy.Annotated && !managedBy.Manages(object):
		return new(why.StuckExplanation(stats.ref, "every pod would be replaced without a pause", why.StepsIgnored,
			managedBy.WhyUnmanaged(object), "remove the annotations", managedBy.HowToManage()))
	case waiting != nil:
		return waiting
	case policy.ConfigError != "":
		return new(why.StuckExplanation(stats.ref, "its releases would be held", why.BadSteps,
			policy.ConfigError, "correct the annotation"))
	}
	return nil
}

// isAnnotated reports whether an object is a workload with rollout annotations.
func isAnnotated(object cluster.APIObject) bool {
	return workload.HasRollouts(cluster.KindOf(object)) && rollout.PolicyOf(object, registry.SpecOf(object)).Annotated
}
