package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// nodeRemover models a cloud's controller, which deletes a Node once its machine has gone. Only that lets a StatefulSet
// replace a pod of a lost node.
type nodeRemover struct {
	simulation *simulation
	// removeAt is zero if there is nothing left to delete.
	removeAt time.Time
}

func newNodeRemover(s *simulation) *nodeRemover {
	r := &nodeRemover{simulation: s}
	if delay := s.baseline.cloud.NodeRemovedAfter; delay != nil && len(s.change.lost) > 0 {
		r.removeAt = s.origin.Add(*delay)
	}
	return r
}

// observe does nothing, because the nodes are lost from the start.
func (*nodeRemover) observe(apiserver.Event) {}

func (r *nodeRemover) act() {
	s := r.simulation
	if !s.isDue(r.removeAt) {
		return
	}
	r.removeAt = time.Time{}
	names := slices.Sorted(maps.Keys(s.change.lost))
	for _, name := range names {
		s.deleteNode(name)
	}
	s.addToTimeline("%s %s deleted", text.List(names), text.Plural(len(names), "is", "are"))
}

func (r *nodeRemover) nextWake() time.Time { return r.removeAt }

func (*nodeRemover) addToReport(*Report, *why.Explainer) {}
