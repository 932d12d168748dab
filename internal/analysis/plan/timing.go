package plan

import (
	"math/rand/v2"
	"time"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/replicaset"
)

// timing is how quick the parts of a cluster are in one try. It follows from the seed, so --seed can repeat any try.
type timing struct {
	// latency is the longest delay of a request. Without delays, all the pods that a change leads to reach the scheduler
	// together. On a real cluster, those that come first get the room.
	latency time.Duration
	// hasQuickOperators is set if operators race with the cluster's own controllers, instead of acting after them.
	hasQuickOperators bool
	// stopAfter is how long a pod takes to terminate. That decides whether its replacement can compete for its room.
	stopAfter time.Duration
	// hasBusyScheduler is set if stock's scheduler finds several pods waiting at a time, and so takes them by priority.
	hasBusyScheduler bool
}

// timingOf gives the default seed, 1, no delays, so that its report has round times.
func timingOf(seed uint64) timing {
	const latency, stopAfter = 10 * time.Millisecond, 2 * time.Second
	timings := []timing{
		{latency: latency, stopAfter: stopAfter, hasQuickOperators: true},
		{},
		{latency: latency, stopAfter: stopAfter},
		{latency: latency, hasQuickOperators: true},
		{stopAfter: stopAfter, hasBusyScheduler: true},
		{latency: latency},
	}
	return timings[seed%uint64(len(timings))]
}

// scaleDownChance returns what decides the ties of one try's controller of ReplicaSets or ReplicationControllers.
//
// The order in which young pods are deleted changes from second to second. Each try therefore takes the change to be made
// at another moment of the same minute, counted from the newest pod. Snapshots of one minute then give the same plan.
func (b *Baseline) scaleDownChance(name registry.Name, seed uint64) (chance replicaset.Chance) {
	moment := time.Duration(rand.New(rand.NewPCG(seed, 0)).Int64N(int64(time.Minute)))
	chance.AgeShift = moment - b.start.Taken.Sub(b.behavior.newestPod)%time.Minute
	if !b.managedBy.Runs(name) {
		chance.Seed = seed - 1 // The default seed shows the order in which Muster's controller would take them.
	}
	return chance
}
