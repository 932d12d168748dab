package rollout

import (
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Facts are what a controller sees of its workload, judged by the goal as last recorded.
type Facts struct {
	// Total is the usual number of pods, and Reach how many the latest revision could have.
	Total int
	// Reach is how many pods could run the latest revision. A StatefulSet's partition lowers it. For a
	// DaemonSet, it is the number of nodes that are eligible for the latest template.
	Reach int
	// Wanted is how many pods the goal comes to in all. Only a DaemonSet's can differ from Total.
	Wanted int

	// These count pods that are not terminating. Available are among the Latest.
	Latest int
	// Available counts the available pods of the latest revision.
	Available int
	// Stable counts the pods of the stable revision. A StatefulSet counts every pod below its partition here,
	// and in no other count.
	Stable int
	// Superseded counts the pods of all other revisions, such as the canaries of a superseded rollout.
	Superseded int
	Health     Health

	// A StatefulSet's canary may have to wait for pods that are being scaled away, and for stable ones.
	// Surplus counts the former, and Prerequisite is when the last of the latter became available.
	Surplus      int
	Prerequisite time.Time

	// Unsettled is set while the counts may be out of date.
	Unsettled bool
	// Finished is set if every pod is of the latest revision, and available.
	Finished bool
	// Suspended is a Deployment's spec.paused.
	Suspended bool
	// OnDelete is set if someone else decides when pods are replaced.
	OnDelete bool
	// Stranded is set if the latest revision suits no node, though the stable one does.
	Stranded bool

	// Pick is nil if any pod will do as a canary.
	Pick Picker
}

// Picker chooses canaries. It keeps up to most of those recorded that are still there,
// adds others until there are least, and returns them and their number.
type Picker func(stored string, minCount, maxCount int) (canaries string, count int)

// Health sums up the pods of the latest revision.
type Health struct {
	// LastAvailable is when the last of those that are ready became available, or will.
	LastAvailable time.Time
	// CrashLooping and PullFailing are the oldest pods with those troubles, or nil.
	CrashLooping *cluster.Pod
	// PullFailing is the oldest of the other pods that cannot pull an image, or nil.
	PullFailing *cluster.Pod
}

// crashLoopRestarts is after how many restarts a crash loop counts as a failure.
const crashLoopRestarts = 3

// Troubled reports whether a pod bears on a rollout's failure.
func Troubled(pod *cluster.Pod) bool {
	return pod != nil && pod.Active() && (pod.CrashLoopRestarts >= crashLoopRestarts || pod.PullFailing)
}

// Note takes in one pod.
func (h *Health) Note(pod *cluster.Pod, minReadySeconds int32) {
	if pod.Ready && pod.Active() {
		// Pod.AvailableAt does not serve here, because it gives no time when minReadySeconds is zero.
		availableAt := pod.ReadyChanged.Time().Add(time.Duration(minReadySeconds) * time.Second)
		h.LastAvailable = effect.Latest(h.LastAvailable, availableAt)
	}
	if !Troubled(pod) {
		return
	}
	oldest := &h.PullFailing
	if pod.CrashLoopRestarts >= crashLoopRestarts {
		oldest = &h.CrashLooping
	}
	if *oldest == nil || cluster.ByAge(pod, *oldest) < 0 {
		*oldest = pod
	}
}
