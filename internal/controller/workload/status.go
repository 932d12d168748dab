package workload

import (
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// One counts a condition: it is 1 if that holds, and otherwise 0.
func One(condition bool) int32 {
	if condition {
		return 1
	}
	return 0
}

// ShouldReport reports whether a decision should write its workload's status. One that
// changes pods leaves that to the next, whose counts will be fresh, unless the one
// before did so too.
func ShouldReport(d *effect.Decision, in controller.Input) bool {
	return len(d.Stages) == 0 || in.WroteLastTime
}

// SameCount reports whether a status need not be written for the sake of terminatingReplicas. API servers
// before 1.35 drop that field, so one that is missing is only ever sent along with some other change.
func SameCount(stored, wanted *int32) bool { return stored == nil || ptr.Equal(stored, wanted) }
