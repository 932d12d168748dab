package daemonset

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/core/effect"
)

// This file sends a node to the back of the line when a write for it is refused. The update budget and slow start both
// serve only the first few nodes, so one that an admission policy singles out would otherwise hold up all the others.

// recordRefusals takes the failures of the last reconcile.
func (nc *nodeStatusCache) recordRefusals(failures []*effect.Failure) {
	for _, failure := range failures {
		if entry := nc.written[failure.Write.Ref.Name]; entry != nil && isFinalRefusal(failure) {
			nc.refusals++
			entry.lastRefusal = nc.refusals
		}
	}
}

// isFinalRefusal reports false for a write that timed out or met a server error. Such a write may still be applied,
// so giving its part of the update budget to another node could exceed the budget.
func isFinalRefusal(failure *effect.Failure) bool {
	status, answered := errors.AsType[*apierrors.StatusError](failure.Err)
	return failure.Refused && answered && status.Status().Code < http.StatusInternalServerError
}

// byLastRefusal sorts the nodes without a refusal first, and then those whose refusal is the oldest.
func byLastRefusal(a, b *nodeEntry) int { return cmp.Compare(a.lastRefusal, b.lastRefusal) }

// firstInLine returns up to count of the groups' entries. It keeps their order, except that it takes the nodes with a
// refusal only if there are too few others.
func firstInLine(count int, groups ...[]*nodeEntry) []*nodeEntry {
	var first, refused []*nodeEntry
	for _, group := range groups {
		for _, entry := range group {
			switch {
			case len(first) >= count:
				return first
			case entry.lastRefusal == 0:
				first = append(first, entry)
			default:
				refused = append(refused, entry)
			}
		}
	}
	slices.SortFunc(refused, byLastRefusal)
	missing := max(count-len(first), 0)
	return append(first, refused[:min(missing, len(refused))]...)
}
