package rollout

import (
	"cmp"
	"slices"
)

// canAbort reports whether there is a stable revision, other than the latest, for pods to return to.
func (r *Rollout) canAbort() bool { return r.Stable != "" && r.Stable != r.latestName() }

// previousProgress returns the progress of the newest old revision that has any, or nil. It also returns nil if
// that progress is out of date: its stable revision has no pods, while a later revision without progress has
// some. That happens after a release under stock, or without the annotations.
//
// Only initProgress calls it, after it has counted the pods of the latest revision.
func (r *Rollout) previousProgress() *Progress {
	newestFirst := func(a, b Revision) int { return cmp.Compare(b.Number, a.Number) }
	untrackedPods := r.MaxCount > 0
	for _, revision := range slices.SortedStableFunc(slices.Values(r.input.OldRevisions), newestFirst) {
		progress, _ := ProgressOf(revision)
		switch {
		case progress == nil:
			untrackedPods = untrackedPods || r.hasPods(revision.GetName())
		case untrackedPods && !r.hasPods(progress.Stable):
			return nil
		default:
			return progress
		}
	}
	return nil
}

func (r *Rollout) hasPods(name string) bool {
	pods, _ := r.input.CountPods(name)
	return pods > 0
}

// inferStable chooses a stable revision when the stored progress names none that exists. It prefers a
// StatefulSet's currentRevision, and then the old revision with the most available pods. It returns "" if none
// of those has an available pod.
func (r *Rollout) inferStable() string {
	_, currentAvailable := r.input.CountPods(r.input.CurrentRevision)
	if currentAvailable > 0 && r.revisionExists(r.input.CurrentRevision) {
		return r.input.CurrentRevision
	}
	best, bestAvailable := r.mostAvailableOldRevision()
	if bestAvailable == 0 {
		return ""
	}
	// If the latest revision is the older object and has as many available pods, the user has reverted the
	// template in the middle of a rollout. That is a return to the stable revision, not a release.
	_, latestAvailable := r.input.CountPods(r.latestName())
	latestIsOlder := r.input.Latest.GetCreationTimestamp().Time.Before(best.GetCreationTimestamp().Time)
	if latestIsOlder && latestAvailable >= bestAvailable {
		return r.latestName()
	}
	return best.GetName()
}

// mostAvailableOldRevision breaks ties in favour of the lower revision number. It returns zero values if no old
// revision has an available pod.
func (r *Rollout) mostAvailableOldRevision() (best Revision, bestAvailable int) {
	for _, revision := range r.input.OldRevisions {
		_, available := r.input.CountPods(revision.GetName())
		winsTie := available > 0 && available == bestAvailable && revision.Number < best.Number
		if available > bestAvailable || winsTie {
			best = revision
			bestAvailable = available
		}
	}
	return best, bestAvailable
}

// replaceDeletedStable finds another stable revision after someone has deleted the stored one. If there is none,
// pods have nothing to return to, so the rollout skips its steps and is no longer aborted.
func (r *Rollout) replaceDeletedStable() {
	r.Stable = cmp.Or(r.inferStable(), r.nameIfExists(r.Previous))
	if r.Stable == "" {
		r.SkipSteps = true
		r.Aborted = false
	}
}
