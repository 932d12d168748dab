package deployment

import (
	"math"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/effect"
)

// pruneHistory returns the deletes that enforce revisionHistoryLimit, lowest revision number first. It keeps a
// ReplicaSet beyond the limit if that may still have pods, or if it is the canary or the stable revision.
func (r *reconciler) pruneHistory() []effect.Write {
	revisions := slices.DeleteFunc(slices.Clone(r.old), func(rev *revision) bool { return rev.DeletionTimestamp != nil })
	slices.SortStableFunc(revisions, byNumber)
	limit := int(ptr.Deref(r.Spec.RevisionHistoryLimit, math.MaxInt32))
	excess := max(len(revisions)-limit, 0)

	var deletes []effect.Write
	for _, rev := range revisions[:excess] {
		isStable := r.steps != nil && rev.Name == r.steps.Stable
		if rev != r.canary && !isStable && rev.isScaledToZero() {
			deletes = append(deletes, effect.Delete(rev.ReplicaSet))
		}
	}
	return deletes
}
