package why

import (
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// podQualifier is the word before "pod" that says which revision a finding is about, with a trailing space.
type podQualifier string

const (
	noQualifier  podQualifier = ""
	oldQualifier podQualifier = "old "
)

// newQualifier returns the qualifier for the newest revision's pods. They are called new only while old pods exist.
func newQualifier(report *status.Report) podQualifier {
	if slices.ContainsFunc(olderRevisions(report), func(revision status.Revision) bool { return revision.Pods > 0 }) {
		return "new "
	}
	return noQualifier
}

// olderRevisions returns all of a report's revisions but the newest.
func olderRevisions(report *status.Report) []status.Revision {
	if len(report.Revisions) == 0 {
		return nil
	}
	return report.Revisions[1:]
}

// explainPodsByRevision explains the pods of a StatefulSet or a DaemonSet, starting with the newest revision's.
func (e *Explainer) explainPodsByRevision(pods []*cluster.Pod, report *status.Report, minReadySeconds int32) []*Finding {
	var newPods, oldPods []*cluster.Pod
	for _, pod := range pods {
		if runsNewestRevision(pod, report) {
			newPods = append(newPods, pod)
		} else {
			oldPods = append(oldPods, pod)
		}
	}
	findings := e.explainPods(newPods, newQualifier(report), minReadySeconds)
	return append(findings, e.explainPods(oldPods, oldQualifier, minReadySeconds)...)
}

// runsNewestRevision checks a pod's controller-revision-hash. It returns true if the workload has no revision yet.
func runsNewestRevision(pod *cluster.Pod, report *status.Report) bool {
	newest := report.Newest()
	return newest == nil || history.RevisionLabel(pod) == newest.PodLabel
}

// unscheduledPods counts a revision's pods that have no node, and so run nothing.
func (e *Explainer) unscheduledPods(report *status.Report, revision *status.Revision) int {
	owner := report.Object
	if revision.PodLabel == "" {
		owner = revision.APIObject
	}
	count := 0
	for _, pod := range e.View.Pods.ControlledBy(owner) {
		ofRevision := revision.PodLabel == "" || history.RevisionLabel(pod) == revision.PodLabel
		if ofRevision && pod.Active() && pod.NodeName == "" {
			count++
		}
	}
	return count
}
