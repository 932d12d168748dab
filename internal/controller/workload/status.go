package workload

import (
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// CountIf returns 1 if the condition is true, and otherwise 0.
func CountIf(condition bool) int32 {
	if condition {
		return 1
	}
	return 0
}

// ShouldWriteStatus reports whether a reconcile should write its workload's status. A reconcile that changes pods leaves
// that to the next one, whose counts include the changes. If the previous reconcile changed pods too, the status is
// written anyway, so that it does not go stale during a long series of writes.
func ShouldWriteStatus(d *effect.Decision, in controller.Input) bool {
	return len(d.Stages) == 0 || in.WroteLastTime
}

// SameTerminatingReplicas reports whether status.terminatingReplicas needs no write. API servers before 1.35 drop that field, and
// writing it whenever it is missing would never end. A missing value is therefore sent only with another change.
func SameTerminatingReplicas(stored, wanted *int32) bool {
	return stored == nil || ptr.Equal(stored, wanted)
}
