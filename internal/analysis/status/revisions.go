package status

import (
	"cmp"
	"slices"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Revision is one revision of a workload, and the part that it plays in the rollout.
type Revision struct {
	workload.Revision
	Role Role
}

func (r *Revision) forRollout() rollout.Revision {
	return rollout.Revision{APIObject: r.APIObject, Number: r.Number}
}

// images lists those of the revision's containers. It is nil if the template cannot be read.
func (r *Revision) images() []string {
	if r.Template == nil {
		return nil
	}
	var images []string
	for _, container := range r.Template.Spec.Containers {
		images = append(images, container.Image)
	}
	return images
}

// Role is the part that a revision plays in a rollout.
type Role string

// The roles. The last two are for revisions that no steps bear on.
const (
	Stable Role = "stable"
	Canary Role = "canary"
	Latest Role = "latest"
	Old    Role = "old"
)

// newestFirst returns the revisions in that order, with no roles.
func newestFirst(unsorted []workload.Revision) []Revision {
	var revisions []Revision
	for _, revision := range unsorted {
		revisions = append(revisions, Revision{Revision: revision})
	}
	slices.SortFunc(revisions, func(a, b Revision) int { return cmp.Or(cmp.Compare(b.Number, a.Number), cluster.ByAge(b, a)) })
	return revisions
}

// assignRoles also drops the revisions that are of no interest.
func (r *Report) assignRoles() {
	for i := range r.Revisions {
		switch revision := &r.Revisions[i]; {
		case r.progress != nil && r.progress.Stable == revision.GetName():
			revision.Role = Stable
		case i > 0:
			revision.Role = Old
		case r.progress != nil && r.progress.Stable != "":
			revision.Role = Canary
		default:
			revision.Role = Latest
		}
	}
	r.Revisions = slices.DeleteFunc(r.Revisions, func(revision Revision) bool { return revision.Role == Old && revision.Pods == 0 })
}
