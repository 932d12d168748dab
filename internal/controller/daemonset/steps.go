package daemonset

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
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

// setWaitsForFirstCanary stores the result of rollout.WaitsForFirstCanary, and evaluates every node if it has changed.
func (nc *nodeStatusCache) setWaitsForFirstCanary(waits bool, now time.Time) {
	if waits == nc.waitsForFirstCanary {
		return
	}
	nc.waitsForFirstCanary = waits
	nc.invalidateAll()
	nc.refresh(now)
}

// templateFor returns the template that the node is meant to run under the current goal.
func (nc *nodeStatusCache) templateFor(entry *nodeEntry) *template {
	latest, stable := nc.set.latest, nc.set.stable
	hasCanary := slices.ContainsFunc(entry.pods, latest.matchesPod)
	if nc.goal.UpdateAll || nc.isCanary(entry.node) && (hasCanary || !nc.waitsForFirstCanary) {
		return latest
	}
	// A former canary node that has a NoSchedule taint keeps its pod, because no stable pod could be scheduled in
	// its place. Only an abort deletes the pod.
	mayKeepCanary := !nc.goal.Aborted && hasCanary
	if mayKeepCanary && stable.eligibilityOf(nc.view.Node(entry.node)) == keepsExistingPod {
		return latest
	}
	return stable
}

// rolloutFacts describes the DaemonSet to package rollout. The cache must have been refreshed.
func (nc *nodeStatusCache) rolloutFacts(in controller.Input) rollout.Observation {
	totals := &nc.totals
	desired := totals.desired - totals.left
	updatable := nc.updatableNodes()
	// A revision that cannot run on half of the nodes is too little tested to become stable.
	tooManyLeft := nc.goal.UpdateAll && totals.left > desired
	allAvailable := totals.latestAvailable == desired && desired == updatable && !tooManyLeft
	hasOldPods := totals.stable+totals.superseded > 0
	createsSurgePod := nc.set.surges && nc.hasPendingUpdates() && int(totals.budgetUsed) < nc.updateBudget()
	observed := rollout.Observation{
		Replicas:         int(cmp.Or(totals.eligibleForStable, totals.eligibleForLatest)),
		Updatable:        int(updatable),
		Desired:          int(desired),
		Updated:          int(totals.latest),
		UpdatedAvailable: int(totals.latestAvailable),
		Stable:           int(totals.stable),
		Superseded:       int(totals.superseded),
		Health:           rollout.PodHealth{LastAvailable: nc.progress.LastAvailable},
		Unplaced:         int(totals.latestUnschedulable),
		Uncreated:        totals.latestMissing > 0 || createsSurgePod || tooManyLeft && totals.leftFull > desired,
		StableUnplaced:   totals.stableUnplaced > 0,
		UpdatedPods:      nc.updatedPods,
		CreateError:      workload.CreateError(in),
		OldLastAvailable: nc.oldProgress.LastAvailable,
		CountsStale:      nc.hasPendingUpdates() && totals.latest != desired || tooManyLeft,
		FullyUpdated:     allAvailable && !hasOldPods,
		OnDelete:         nc.set.rollingUpdate == nil,
		NoEligibleNode:   updatable == 0 && totals.eligibleForStable+totals.eligibleForLatest > 0,
		Left:             nc.leftNodes(),
		DownNode:         nc.firstHarmedNode(),
		SelectCanaries:   nc.pickCanaries,
	}
	for pod := range nc.failingPods {
		if nc.left[targetNode(pod)] == "" {
			observed.Health.Add(pod, nc.set.Spec.MinReadySeconds)
		}
	}
	return observed
}

func (nc *nodeStatusCache) updatedPods() []*cluster.Pod {
	pods := slices.Clone(nc.view.Pods.ControlledBy(nc.set.DaemonSet))
	return slices.DeleteFunc(pods, func(pod *cluster.Pod) bool {
		return !nc.set.latest.matchesPod(pod) || nc.left[targetNode(pod)] != ""
	})
}

// recordProgress records each pod once, when it first becomes available. If a pod counted every time, one with
// flapping readiness would postpone the progress deadline forever.
func (nc *nodeStatusCache) recordProgress(entry *nodeEntry, now time.Time) {
	minReadySeconds := nc.set.Spec.MinReadySeconds
	minReady := time.Duration(minReadySeconds) * time.Second
	for _, pod := range entry.pods {
		last, progress := &entry.lastAvailablePod, &nc.progress
		if !nc.set.latest.matchesPod(pod) {
			last, progress = &entry.lastAvailableOldPod, &nc.oldProgress
		}
		if pod.UID != *last && pod.Available(minReady, now) {
			*last = pod.UID
			progress.Add(pod, minReadySeconds)
		}
	}
}
