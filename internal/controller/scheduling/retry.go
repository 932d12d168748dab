package scheduling

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/scheduler"
)

// RescheduleError is a Preparer's request that the pod be scheduled on another node, as when a CSI driver has no room
// for its volume there. It is the message of the pod's event.
type RescheduleError string

func (e RescheduleError) Error() string { return string(e) }

// retry is what the scheduler remembers of a pod's failed binding cycles. Its choices are deterministic, so without
// this it would choose the same node every time. A new scheduler that has lost it only tries some nodes again.
type retry struct {
	// backoffs counts the cycles that failed before the bind was sent, and notBefore is when the last backoff ends.
	// After a failed write, the engine applies its own backoff instead.
	backoffs  int
	notBefore time.Time
	// failures counts all failed cycles, and lastFailure has that count as of each node's last failure.
	failures    uint32
	lastFailure map[string]uint32
	// These count the RescheduleErrors.
	reschedulesByNode, reschedulesByZone map[string]int
}

func newRetry() *retry {
	return &retry{lastFailure: map[string]uint32{}, reschedulesByNode: map[string]int{}, reschedulesByZone: map[string]int{}}
}

func (r *retry) recordFailure(node string) {
	r.failures++
	r.lastFailure[node] = r.failures
}

func (r *retry) recordReschedule(node *scheduler.Node) {
	r.reschedulesByNode[node.Object.Name]++
	r.reschedulesByZone[zoneOf(node)]++
}

func zoneOf(node *scheduler.Node) string { return node.Object.Labels[corev1.LabelTopologyZone] }

// failedOn reports whether a binding cycle has failed on the node. The retry may be nil.
func (r *retry) failedOn(node *scheduler.Node) bool {
	return r != nil && r.lastFailure[node.Object.Name] != 0
}

// compareReschedules puts first the node that has been refused less often. Storage often runs out in a whole zone,
// so the zones' counts come next.
func (r *retry) compareReschedules(a, b *scheduler.Node) int {
	return cmp.Or(
		cmp.Compare(r.reschedulesByNode[a.Object.Name], r.reschedulesByNode[b.Object.Name]),
		cmp.Compare(r.reschedulesByZone[zoneOf(a)], r.reschedulesByZone[zoneOf(b)]),
	)
}

// bestForRetry returns the best of the feasible nodes that have been refused least, or nil. Among equal scores, a node
// on which the pod has not failed wins, or else the one on which it failed longest ago. The ranking is shared with the
// other pods of the shape, so this looks at every node.
func (a attempt) bestForRetry(retry *retry) *scheduler.Node {
	s := &a.scratch
	for i := range a.nodes.nodes {
		node := &a.nodes.nodes[i]
		order := 0
		if len(s.candidates) > 0 {
			order = retry.compareReschedules(node, s.candidates[0].Node)
		}
		if order > 0 || !a.fits(node) {
			continue
		}
		if order < 0 {
			s.clearCandidates()
		}
		rank := rankOf(a.nodeScore(node), a.nodes.tieBreakers[i])
		if retry.failedOn(node) {
			// The other nodes' tie-breakers are hashes, which are almost never this small.
			rank = rankOf(rank.score(), retry.failures-retry.lastFailure[node.Object.Name])
		}
		s.addCandidate(node, 1, rank)
	}
	return s.best(a.relativeScorers)
}
