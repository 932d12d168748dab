package plan

import (
	"math/rand/v2"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/replicaset"
	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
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
}

// timingOf gives the default seed, 1, no delays, so that its report has round times.
func timingOf(seed uint64) timing {
	const latency, stopAfter = 10 * time.Millisecond, 2 * time.Second
	timings := []timing{
		{latency: latency, stopAfter: stopAfter, hasQuickOperators: true},
		{},
		{latency: latency, stopAfter: stopAfter},
		{latency: latency, hasQuickOperators: true},
		{stopAfter: stopAfter},
		{latency: latency},
	}
	return timings[seed%uint64(len(timings))]
}

// scaleDownChance returns what decides the ties of one try's controller of ReplicaSets or ReplicationControllers.
//
// The order in which young pods are deleted changes from second to second. Each try therefore takes the change to be made
// at another moment of the same minute, counted from the newest pod. Snapshots of one minute then give the same plan.
func (b *Baseline) scaleDownChance(name registry.Name, seed uint64) (chance replicaset.Chance) {
	var newestPod time.Time
	for _, pod := range b.start.Of(cluster.KindPod) {
		newestPod = effect.Latest(newestPod, pod.GetCreationTimestamp().Time)
	}
	moment := time.Duration(rand.New(rand.NewPCG(seed, 0)).Int64N(int64(time.Minute)))
	chance.AgeShift = moment - b.start.Taken.Sub(newestPod)%time.Minute
	if !b.managedBy.Runs(name) {
		chance.Seed = seed - 1 // The default seed shows the order in which Muster's controller would take them.
	}
	return chance
}

// longestRetryDelay is long enough for a controller to replace a pod, in a try whose requests are delayed.
const longestRetryDelay = 200 * time.Millisecond

// lateRetrier is a scheduler that is slow to come back to some unschedulable pods, in the tries that have delays. Stock
// tries a pod that is in its backoff only when no other is waiting, so a newer pod may get the room first.
type lateRetrier struct {
	*scheduling.Scheduler
	simulation *simulation
	random     *rand.Rand
	// notBefore has the pods whose next attempt has been put off.
	notBefore map[cluster.Ref]time.Time
}

func newLateRetrier(s *simulation, scheduler *scheduling.Scheduler, seed uint64) *lateRetrier {
	return &lateRetrier{scheduler, s, rand.New(rand.NewPCG(seed, 0)), map[cluster.Ref]time.Time{}}
}

// Decide implements controller.Controller.
func (r *lateRetrier) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	if r.simulation.change == nil || r.simulation.timing.latency == 0 {
		return r.Scheduler.Decide(key, in)
	}
	pod := r.simulation.sim.View().Pods.Get(key.Namespace, key.Name)
	_, isPutOff := r.notBefore[key]
	if pod != nil && pod.Unscheduled != nil && !isPutOff && r.random.IntN(2) == 0 {
		r.notBefore[key] = in.Now.Add(time.Duration(r.random.Int64N(int64(longestRetryDelay))))
	}
	if in.Now.Before(r.notBefore[key]) {
		return effect.Decision{RequeueAt: r.notBefore[key]}
	}
	delete(r.notBefore, key)
	return r.Scheduler.Decide(key, in)
}
