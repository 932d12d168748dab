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
func (k *Keeper) Rollout(owner Owner, h History, current string, now time.Time) *rollout.Rollout {
	policy := rollout.PolicyOf(owner.Object, owner.Spec)
	if !k.gates.Rollouts || !rollout.Concerns(policy, h.Latest.ForRollout()) {
		return nil
	}
	subject := rollout.Subject{Workload: owner.Object, Policy: policy, Latest: h.Latest.ForRollout(), Current: current}
	for _, revision := range h.All {
		if revision != h.Latest && revision.Template != nil && revision.DeletionTimestamp == nil {
			subject.Others = append(subject.Others, revision.ForRollout())
		}
	}
	availability := workload.NewAvailability(owner.Spec.MinReadySeconds, now)
	subject.Census = func(name string) (pods, available int) { return k.countPods(owner.Object, h.Named(name), availability) }
	return rollout.Open(subject)
}

// countPods counts the pods of a revision that are not terminating. A nil one has none.
func (k *Keeper) countPods(owner cluster.Object, revision *Revision, availability *workload.Availability) (pods, available int) {
	for _, pod := range k.view.Pods.ControlledBy(owner) {
		if revision != nil && pod.Active() && RevisionOf(pod) == revision.PodLabel {
			pods++
			available += int(workload.One(availability.Of(pod)))
		}
	}
	return pods, available
}

// Forget is for an owner without a Rollout, when it has nothing else to write.
func (k *Keeper) Forget(d *effect.Decision, h History) {
	for _, revision := range h.All {
		if k.gates.Rollouts && revision != h.Latest {
			d.Then(rollout.Forget(revision.ControllerRevision)...)
		}
	}
}
