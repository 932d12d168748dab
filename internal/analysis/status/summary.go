package status

import (
	"time"

	"github.com/muster-k8s/muster/internal/controller/rollout"
)

// Summary is a report as JSON. Scripts depend on its fields.
type Summary struct {
	Kind      string         `json:"kind"`
	Namespace string         `json:"namespace"`
	Name      string         `json:"name"`
	Outcome   string         `json:"outcome"`
	Reason    rollout.Reason `json:"reason"`
	Message   string         `json:"message"`
	// Failure is why the rollout is held or was aborted.
	Failure        rollout.Cause `json:"failure,omitempty"`
	Revision       int64         `json:"revision"`
	StableRevision int64         `json:"stableRevision,omitempty"`
	Steps          rollout.Steps `json:"steps,omitempty"`
	// Step counts from 1, and is one more than there are steps on the way to 100%.
	Step      int               `json:"step,omitempty"`
	PauseEnds time.Time         `json:"pauseEnds,omitzero"`
	Pods      PodsSummary       `json:"pods"`
	Revisions []RevisionSummary `json:"revisions"`
}

// PodsSummary is a workload.Counts as JSON.
type PodsSummary struct {
	Wanted    int32 `json:"wanted"`
	Total     int32 `json:"total"`
	Updated   int32 `json:"updated"`
	Available int32 `json:"available"`
}

// RevisionSummary is a Revision as JSON.
type RevisionSummary struct {
	Revision  int64    `json:"revision"`
	Name      string   `json:"name"`
	Role      Role     `json:"role"`
	Images    []string `json:"images"`
	Pods      int      `json:"pods"`
	Available int      `json:"available"`
}

// Summary returns the report for scripts.
func (r *Report) Summary() Summary {
	s := Summary{
		Kind: r.Ref.Kind.String(), Namespace: r.Ref.Namespace, Name: r.Ref.Name,
		Outcome: r.Outcome.String(), Reason: r.Status.Reason, Message: r.Text, Failure: r.Status.Failure.Cause,
		Steps: r.Status.Step.Steps, PauseEnds: r.Status.Step.PauseEnds, Revisions: []RevisionSummary{},
		Pods: PodsSummary{Wanted: r.Counts.Wanted, Total: r.Counts.Total, Updated: r.Counts.Updated, Available: r.Counts.Available},
	}
	for _, revision := range r.Revisions {
		s.Revisions = append(s.Revisions, RevisionSummary{
			Revision: revision.Number, Name: revision.GetName(), Role: revision.Role, Images: revision.images(),
			Pods: revision.Pods, Available: revision.Available,
		})
		if s.Revision = max(s.Revision, revision.Number); revision.Role == Stable {
			s.StableRevision = revision.Number
		}
	}
	if len(s.Steps) > 0 {
		s.Step = r.Status.Step.Number
	}
	return s
}
