package status

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/deployment"
	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Revision is one revision of a workload, and its pods that are not terminating.
type Revision struct {
	rollout.Revision
	Role            Role
	Images          []string
	Pods, Available int
	// PodLabel is what the pods of a ControllerRevision have as their controller-revision-hash.
	PodLabel string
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

func imagesOf(template *corev1.PodTemplateSpec) (images []string) {
	if template != nil {
		for _, container := range template.Spec.Containers {
			images = append(images, container.Image)
		}
	}
	return images
}

// RevisionsOf returns all of a workload's revisions, the newest first, with no roles.
func RevisionsOf(view *cluster.View, object cluster.APIObject, now time.Time) []Revision {
	var revisions []Revision
	for _, rs := range view.ReplicaSets.ControlledBy(object) {
		revisions = append(revisions, Revision{
			Revision: deployment.RevisionOf(rs), Images: imagesOf(&rs.Spec.Template), Pods: int(rs.Status.Replicas), Available: int(rs.Status.AvailableReplicas),
		})
	}
	keeper := history.NewKeeper(cluster.KindOf(object), view, controller.Gates{})
	for _, stored := range view.ControllerRevisions.ControlledBy(object) {
		opened := keeper.Open(stored)
		revision := Revision{Revision: opened.ForRollout(), Images: imagesOf(opened.Template), PodLabel: opened.PodLabel}
		revision.Pods, revision.Available = keeper.Census(object, opened, workload.NewAvailability(workload.SpecOf(object).MinReadySeconds, now))
		revisions = append(revisions, revision)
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
