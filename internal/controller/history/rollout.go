package history

import (
	"time"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// ForRollout returns the revision as rollouts know it.
func (r *Revision) ForRollout() rollout.Revision {
	return rollout.Revision{APIObject: r.ControllerRevision, Number: r.Revision}
}

// Rollout opens the owner's rollout, or returns nil if it is to go in stock's way.
// Current is a StatefulSet's currentRevision.
func (m *Keeper) Rollout(owner Owner, h History, currentRevision string, now time.Time) *rollout.Rollout {
	policy := rollout.PolicyOf(owner.Object, owner.Spec)
	latest := h.Latest.ForRollout()
	if !m.gates.Rollouts || !rollout.Concerns(policy, latest) {
		return nil
	}
	input := rollout.Subject{Workload: owner.Object, Policy: policy, Latest: latest, Current: currentRevision}
	for _, revision := range h.All {
		if revision != h.Latest && revision.usable() {
			input.Others = append(input.Others, revision.ForRollout())
		}
	}
	availability := workload.NewAvailability(owner.Spec.MinReadySeconds, now)
	input.Census = func(name string) (pods, available int) {
		return m.countPods(owner.Object, h.Named(name), availability)
	}
	return rollout.Open(input)
}

// countPods counts the pods of a revision that are not terminating. A nil one has none.
func (m *Keeper) countPods(owner cluster.Object, revision *Revision, availability *workload.Availability) (pods, available int) {
	if revision == nil {
		return 0, 0
	}
	for _, pod := range m.view.Pods.ControlledBy(owner) {
		if !pod.Active() || RevisionOf(pod) != revision.PodLabel {
			continue
		}
		pods++
		if availability.Of(pod) {
			available++
		}
	}
	return pods, available
}

// Forget is for an owner without a Rollout, when it has nothing else to write.
func (m *Keeper) Forget(d *effect.Decision, h History) {
	if !m.gates.Rollouts {
		return
	}
	for _, revision := range h.All {
		if revision != h.Latest {
			d.Then(rollout.Forget(revision.ControllerRevision)...)
		}
	}
}
