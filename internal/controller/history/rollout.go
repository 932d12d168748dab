package history

import (
	"time"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// ForRollout converts the revision to the type that package rollout uses.
func (r *Revision) ForRollout() rollout.Revision {
	return rollout.Revision{APIObject: r.ControllerRevision, Number: r.Revision}
}

// LoadRollout returns the owner's rollout, or nil if the owner is to be updated as stock would update it. The history
// must have a Latest. The currentRevision comes from a StatefulSet's status, and is "" for a DaemonSet.
func (m *Manager) LoadRollout(owner Owner, h History, currentRevision string, now time.Time) *rollout.Rollout {
	policy := rollout.PolicyOf(owner.Object, owner.Spec)
	latest := h.Latest.ForRollout()
	if !m.gates.Rollouts || !rollout.IsTracked(policy, latest) {
		return nil
	}
	input := rollout.Input{Workload: owner.Object, Policy: policy, Latest: latest, CurrentRevision: currentRevision}
	for _, revision := range h.All {
		if revision != h.Latest && revision.usable() {
			input.OldRevisions = append(input.OldRevisions, revision.ForRollout())
		}
	}
	availability := workload.NewAvailability(owner.Spec.MinReadySeconds, now)
	input.CountPods = func(name string) (pods, available int) {
		return m.countPods(owner.Object, h.Named(name), availability)
	}
	return rollout.Load(input)
}

// countPods counts the active pods of a revision. A nil revision has none.
func (m *Manager) countPods(owner cluster.Object, revision *Revision, availability *workload.Availability) (pods, available int) {
	if revision == nil {
		return 0, 0
	}
	for _, pod := range m.view.Pods.ControlledBy(owner) {
		if !pod.Active() || RevisionLabel(pod) != revision.PodLabel {
			continue
		}
		pods++
		if availability.IsAvailable(pod) {
			available++
		}
	}
	return pods, available
}

// ClearOldProgress removes out-of-date rollout progress from the old revisions. Call it for an owner that has no rollout, when
// the reconcile has nothing else to write.
func (m *Manager) ClearOldProgress(d *effect.Decision, h History) {
	if !m.gates.Rollouts {
		return
	}
	for _, revision := range h.All {
		if revision != h.Latest {
			d.Then(rollout.ClearProgress(revision.ControllerRevision)...)
		}
	}
}
