package status

import (
	"time"

	"github.com/muster-k8s/muster/internal/controller/rollout"
)

// Summary is the JSON form of a Report. Scripts depend on its fields.
type Summary struct {
	Kind      string         `json:"kind"`
	Namespace string         `json:"namespace"`
	Name      string         `json:"name"`
	Outcome   string         `json:"outcome"`
	Reason    rollout.Reason `json:"reason"`
	Message   string         `json:"message"`
	// Failure is why the rollout is held or was aborted, or "" if nothing has failed.
	Failure rollout.FailureCause `json:"failure,omitempty"`
	// Revision is the number of the newest revision, and StableRevision that of the stable one. Each is zero if
	// there is no such revision.
	Revision       int64 `json:"revision"`
	StableRevision int64 `json:"stableRevision,omitempty"`
	// Steps are the steps in force.
	Steps rollout.Steps `json:"steps,omitempty"`
	// Step is the current step, counting from 1. After the last step, on the way to 100%, it is len(Steps)+1. It is
	// zero if there are no steps.
	Step int `json:"step,omitempty"`
	// PauseEnds is when the current timed pause can end. It is zero at any other step.
	PauseEnds time.Time   `json:"pauseEnds,omitzero"`
	Pods      PodsSummary `json:"pods"`
	// Left describes the nodes that a DaemonSet's rollout goes on without.
	Left rollout.LeftNodes `json:"left,omitzero"`
	// Revisions are the report's, the newest first. The slice is never nil, so that JSON has a list.
	Revisions []RevisionSummary `json:"revisions"`
}

// PodsSummary is the JSON form of a workload.Counts.
type PodsSummary struct {
	Wanted    int32 `json:"wanted"`
	Total     int32 `json:"total"`
	Updated   int32 `json:"updated"`
	Available int32 `json:"available"`
}

// RevisionSummary is the JSON form of a Revision.
type RevisionSummary struct {
	Revision  int64    `json:"revision"`
	Name      string   `json:"name"`
	Role      Role     `json:"role"`
	Images    []string `json:"images"`
	Pods      int      `json:"pods"`
	Available int      `json:"available"`
}

// Summary returns the JSON form of the report.
func (r *Report) Summary() Summary {
	summary := Summary{
		Kind:      r.Ref.Kind.String(),
		Namespace: r.Ref.Namespace,
		Name:      r.Ref.Name,
		Outcome:   r.Outcome.String(),
		Reason:    r.Status.Reason,
		Message:   r.Text,
		Failure:   r.Status.Failure.Cause,
		Steps:     r.Status.Step.Steps,
		PauseEnds: r.Status.Step.PauseEnds,
		Left:      r.Status.Left,
		Pods: PodsSummary{
			Wanted:    r.Counts.Wanted,
			Total:     r.Counts.Total,
			Updated:   r.Counts.Updated,
			Available: r.Counts.Available,
		},
		Revisions: []RevisionSummary{},
	}
	for _, revision := range r.Revisions {
		summary.Revisions = append(summary.Revisions, RevisionSummary{
			Revision:  revision.Number,
			Name:      revision.GetName(),
			Role:      revision.Role,
			Images:    revision.images(),
			Pods:      revision.Pods,
			Available: revision.Available,
		})
		summary.Revision = max(summary.Revision, revision.Number)
		if revision.Role == Stable {
			summary.StableRevision = revision.Number
		}
	}
	if len(summary.Steps) > 0 {
		summary.Step = r.Status.Step.Number
	}
	return summary
}
