package plan

import (
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// This file tells what the change does from what would have happened anyway. A cluster is seldom at rest: a rollout
// is under way, or the pods of a node that is down are about to be evicted. Where that could matter, the cluster is
// simulated once more without the change, and each workload is compared with itself there.

// standing sums up how a workload has fared since the change.
type standing struct {
	health
	healthy bool
	// shortfall counts the wanted pods that are not available, except for those on lost nodes.
	shortfall int
	// moved is set if its counts of pods have changed, or its rollout has reached a milestone.
	moved              bool
	downtime           bool
	evicted, preempted int
}

func (s *simulation) standingOf(stats *workloadStats) standing {
	h := s.healthOf(stats)
	shortfall := max(h.wanted-h.onLostNodes-stats.available, 0)
	// A node that a rollout leaves out is excused only if the change is not what made its pod unavailable.
	excused := min(max(h.left.Unavailable-h.onLostNodes, 0), stats.before.shortfall)
	// A paused rollout is not a problem unless it is one that the scenario asks for.
	isAtRest := h.outcome == status.Complete || h.outcome == status.Paused && !s.isRewritten(stats)
	// Scaling to zero is not downtime, but the removal of a pod that has no controller is.
	shouldHavePods := h.wanted > h.onLostNodes || stats.ref.Kind == cluster.KindPod
	return standing{
		health:    h,
		healthy:   isAtRest && shortfall <= excused,
		shortfall: shortfall,
		moved:     !stats.lastChange.IsZero(),
		downtime:  shouldHavePods && stats.dropsToNone(),
		evicted:   stats.evicted.count,
		preempted: stats.preempted.count,
	}
}

func (a standing) isDisruptedMoreThan(b standing) bool {
	return a.evicted > b.evicted || a.preempted > b.preempted || a.downtime && !b.downtime
}

// endsWorseThan compares two standings of a workload that is healthy in neither.
func (a standing) endsWorseThan(b standing, stats *workloadStats) bool {
	if stats.isDaemonSet() && stats.startAvailable == 0 {
		// Its pods fail on every node, so a new node is not to blame for one more.
		return false
	}
	return a.shortfall > b.shortfall || a.jobFailed && !b.jobFailed
}

// recordStandings records how each workload stands at the moment before the change.
func (s *simulation) recordStandings() {
	mayGetNodes := len(s.unschedulableBefore) > 0 && s.baseline.HasNodeAutoscaler()
	s.atRestBefore = s.sim.Idle() && !mayGetNodes
	explainer := s.explainer(false)
	for _, stats := range s.workloads.changed() {
		stats.before = s.standingOf(stats)
		stats.countedElsewhere = s.workloads.countsElsewhere(stats)
		if !stats.before.healthy && !stats.countedElsewhere {
			stats.alreadyBroken = s.isBrokenAtStart(explainer, stats)
			s.unhealthyBefore = append(s.unhealthyBefore, stats.ref)
		}
	}
}

// workloadsToJudge returns the workloads that were unhealthy before the change, or that something has happened to since.
// They are sorted by compareRefs. Every other one stands as it did.
func (s *simulation) workloadsToJudge() []*workloadStats {
	for _, ref := range s.unhealthyBefore {
		// A workload counts as changed once it has been looked up.
		s.workloads.find(ref)
	}
	return s.workloads.changed()
}

// withoutChange returns how a workload would have fared without the change. now is how it has fared with it.
func (s *simulation) withoutChange(stats *workloadStats, now standing) standing {
	switch {
	case s.atRestBefore, s.isRewritten(stats), stats.isTargeted() && (stats.before.healthy || now.healthy):
		return stats.before
	case !now.moved && (now.healthy || stats.alreadyBroken):
		return stats.before
	case now.healthy && !stats.before.healthy && !stats.alreadyBroken && !now.isDisruptedMoreThan(stats.before):
		// It was on its way, and has arrived. That is so common that it must not cost another simulation.
		return now
	}
	standings, err := s.baseline.unchanged.standings(s)
	if err != nil {
		s.rerunErr = err
	}
	if result, exists := standings[stats.ref]; exists {
		return result
	}
	return stats.before
}

// isTargeted reports whether the change acts on a workload itself, and not only on the room that it needs.
func (w *workloadStats) isTargeted() bool { return w.edited || w.deleted || w.targeted }

// isRewritten reports whether the change creates a workload, or edits more of it than its replicas. Whatever is then
// wrong with the workload counts against the change.
func (s *simulation) isRewritten(stats *workloadStats) bool {
	if !stats.edited {
		return false
	}
	before, now := s.baseline.start.Get(stats.ref), s.get(stats.ref)
	if before == nil || now == nil || cluster.Replicas(now) == nil {
		return true
	}
	return !equality.Semantic.DeepEqual(specOf(withReplicas(before, *cluster.Replicas(now))), specOf(now)) ||
		!equality.Semantic.DeepEqual(rolloutAnnotations(before), rolloutAnnotations(now))
}

// continuesRollout reports whether a rollout was running before the change, and goes on beside it.
func (s *simulation) continuesRollout(stats *workloadStats) bool {
	return stats.before.outcome == status.Running && stats.before.notUpdated > 0 && !stats.deleted && !s.isRewritten(stats)
}

// withReplicas returns a copy of a workload that has spec.replicas.
func withReplicas(object cluster.APIObject, replicas int32) cluster.APIObject {
	scaled := object.DeepCopyObject().(cluster.APIObject)
	*cluster.Replicas(scaled) = replicas
	return scaled
}

// unchangedRuns remembers the simulations of a baseline without any change, which are the same for every scenario.
type unchangedRuns struct {
	mutex sync.Mutex
	byTry map[int]map[cluster.Ref]standing
}

// standings returns how the workloads end without any change, with the seed of the given simulation. It leaves out
// some of those that stand as they did.
func (u *unchangedRuns) standings(like *simulation) (map[cluster.Ref]standing, error) {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if known := u.byTry[like.try]; known != nil {
		return known, nil
	}
	s, err := like.restart()
	if err != nil {
		return nil, err
	}
	if err := s.simulate(&change{}); err != nil {
		return nil, err
	}
	standings := map[cluster.Ref]standing{}
	for _, stats := range s.workloadsToJudge() {
		standings[stats.ref] = s.standingOf(stats)
	}
	if u.byTry == nil {
		u.byTry = map[int]map[cluster.Ref]standing{}
	}
	u.byTry[like.try] = standings
	return standings, nil
}
