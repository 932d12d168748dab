package deployment

import (
	"math"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/effect"
)

// pruneHistory deletes the empty ones among the revisions that are past the history limit.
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
