package deployment

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// maxRevisionHistoryBytes limits the length of the revision-history annotation.
const maxRevisionHistoryBytes = 2000

// ensureLatest drafts a new ReplicaSet of size 0 for the Deployment's template, unless there is one already.
// The pod-template-hash label keeps the selectors of the Deployment's ReplicaSets from overlapping.
func (r *reconciler) ensureLatest() {
	if r.latest != nil {
		return
	}
	const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	hash := workload.TemplateHash(&r.Spec.Template, r.Status.CollisionCount)
	template := r.Spec.Template
	template.Labels = workload.WithLabel(template.Labels, hashLabel, hash)
	selector := *r.Spec.Selector
	selector.MatchLabels = workload.WithLabel(selector.MatchLabels, hashLabel, hash)
	r.latest = newRevision(&appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name:            workload.Truncate(r.Name, validation.DNS1123SubdomainMaxLength-len(hash)-1) + "-" + hash,
			Namespace:       r.Namespace,
			Labels:          template.Labels,
			OwnerReferences: []metav1.OwnerReference{workload.ControllerRef(r.Deployment)},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32), Selector: &selector, Template: template},
	})
	r.refreshLatest()
	r.resize(r.latest, 0)
}

// latestIsDraft reports whether this reconcile wants to create the latest revision's ReplicaSet.
func (r *reconciler) latestIsDraft() bool { return r.latest != nil && r.latest.isDraft() }

// refreshLatest gives the latest revision, if there is one, the Deployment's minReadySeconds and annotations, and
// the highest revision number.
func (r *reconciler) refreshLatest() {
	if r.latest == nil {
		return
	}
	r.latest.minReadySeconds = r.Spec.MinReadySeconds
	for key, value := range r.Annotations {
		if isInheritedAnnotation(key) {
			r.latest.annotate(key, value)
		}
	}
	r.numberLatest()
}

// isInheritedAnnotation reports whether a Deployment's annotation is copied to its latest revision.
func isInheritedAnnotation(key string) bool {
	switch key {
	case revisionAnnotation, revisionHistoryAnnotation, desiredReplicasAnnotation, maxReplicasAnnotation,
		corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo:
		return false
	}
	return !rollout.IsStatusKey(key)
}

// numberLatest makes the latest revision's number the highest. A rollback reuses an old ReplicaSet, whose
// previous number then moves to the revision-history annotation.
func (r *reconciler) numberLatest() {
	next := 1
	for _, old := range r.old {
		next = max(next, old.number()+1)
	}
	latest := r.latest
	if latest.number() >= next {
		return
	}
	if previous := latest.annotation(revisionAnnotation); previous != "" {
		numbers := appendRevisionHistory(latest.annotation(revisionHistoryAnnotation), previous)
		latest.annotate(revisionHistoryAnnotation, numbers)
	}
	latest.annotate(revisionAnnotation, strconv.Itoa(next))
}

// appendRevisionHistory adds a number to a comma-separated list, and drops the oldest numbers if
// the list gets too long.
func appendRevisionHistory(numbers, number string) string {
	numbers = strings.TrimPrefix(numbers+","+number, ",")
	for len(numbers) > maxRevisionHistoryBytes {
		_, numbers, _ = strings.Cut(numbers, ",")
	}
	return numbers
}

// hasNameCollision reports whether another ReplicaSet already has the name of the one that is to be created.
func (r *reconciler) hasNameCollision() bool {
	return r.latestIsDraft() && r.view.ReplicaSets.Get(r.Namespace, r.latest.Name) != nil
}

// incrementCollisionCount returns the write that raises status.collisionCount. The count is an input of the
// template hash, so the next reconcile drafts the ReplicaSet under another name.
func (r *reconciler) incrementCollisionCount() *effect.Write {
	status := r.Status
	status.CollisionCount = new(ptr.Deref(status.CollisionCount, 0) + 1)
	return r.statusWrite(&status, nil)
}
