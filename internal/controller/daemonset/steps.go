package daemonset

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster-k8s/muster/internal/controller/rollout"
)

// setGoal stores the rollout's goal. If the goal can change the template of any node, it invalidates every node.
func (nc *nodeStatusCache) setGoal(goal rollout.Goal) {
	sameTemplates := goal.UpdateAll == nc.goal.UpdateAll && goal.Canaries == nc.goal.Canaries && goal.Aborted == nc.goal.Aborted
	nc.goal = goal
	if sameTemplates {
		return
	}
	nc.canaries = map[string]bool{}
	for digest := range strings.FieldsSeq(goal.Canaries) {
		nc.canaries[digest] = true
	}
	nc.invalidateAll()
}

// templateFor returns the template that the node is meant to run under the current goal.
func (nc *nodeStatusCache) templateFor(entry *nodeEntry) *template {
	latest, stable := nc.set.latest, nc.set.stable
	if nc.goal.UpdateAll || nc.isCanary(entry.node) {
		return latest
	}
	// A former canary node that has a NoSchedule taint keeps its pod, because no stable pod could be scheduled in
	// its place. Only an abort deletes the pod.
	mayKeepCanary := !nc.goal.Aborted && slices.ContainsFunc(entry.pods, latest.matchesPod)
	if mayKeepCanary && stable.eligibilityOf(nc.view.Node(entry.node)) == keepsExistingPod {
		return latest
	}
	return stable
}

// rolloutFacts describes the DaemonSet to package rollout. The cache must have been refreshed.
func (nc *nodeStatusCache) rolloutFacts() rollout.Observation {
	totals := &nc.totals
	allAvailable := totals.latestAvailable == totals.desired && totals.desired == totals.eligibleForLatest
	hasOldPods := totals.stable+totals.superseded > 0
	observed := rollout.Observation{
		Replicas:         int(cmp.Or(totals.eligibleForStable, totals.eligibleForLatest)),
		Updatable:        int(totals.eligibleForLatest),
		Desired:          int(totals.desired),
		Updated:          int(totals.latest),
		UpdatedAvailable: int(totals.latestAvailable),
		Stable:           int(totals.stable),
		Superseded:       int(totals.superseded),
		Health:           rollout.PodHealth{LastAvailable: nc.progress.LastAvailable},
		CountsStale:      nc.hasPendingUpdates() && totals.latest != totals.desired,
		FullyUpdated:     allAvailable && !hasOldPods,
		OnDelete:         nc.set.rollingUpdate == nil,
		NoEligibleNode:   totals.eligibleForLatest == 0 && totals.eligibleForStable > 0,
		SelectCanaries:   nc.pickCanaries,
	}
	for pod := range nc.failingPods {
		observed.Health.Add(pod, nc.set.Spec.MinReadySeconds)
	}
	return observed
}

// recordProgress records each pod of the latest revision once, when it first becomes available. If a pod counted
// every time, one with flapping readiness would postpone the progress deadline forever.
func (nc *nodeStatusCache) recordProgress(entry *nodeEntry, now time.Time) {
	minReadySeconds := nc.set.Spec.MinReadySeconds
	minReady := time.Duration(minReadySeconds) * time.Second
	for _, pod := range entry.pods {
		if pod.UID != entry.lastAvailablePod && nc.set.latest.matchesPod(pod) && pod.Available(minReady, now) {
			entry.lastAvailablePod = pod.UID
			nc.progress.Add(pod, minReadySeconds)
		}
	}
}
