package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// act does, between instants, what people and their tools would.
func (t *simulation) act() {
	if !t.begun {
		return
	}
	t.tracker.sample(t.sim.Now())
	t.promote()
	t.replaceStrays()
	t.drain()
}

// replaceStrays stands in for Jobs and operators, or a budget over their pods would hold up a drain for ever.
func (t *simulation) replaceStrays() {
	for _, old := range t.tracker.unreplaced {
		pod := &corev1.Pod{Spec: old.Spec, ObjectMeta: metav1.ObjectMeta{
			Namespace: old.Namespace, Name: old.Name + "-next", Labels: old.Labels, OwnerReferences: old.OwnerReferences,
		}}
		if pod.Spec.NodeName = ""; ownerKind(old) == 0 && !cluster.KindNode.MatchesOwner(cluster.ControllerOf(old)) {
			_ = t.sim.API.Put(pod) // its owner might be refused too
		}
	}
	t.tracker.unreplaced = nil
}

// promote passes the manual pauses of the releases that the plan is about.
func (t *simulation) promote() {
	paused := t.paused
	t.paused = nil
	for _, ref := range slices.Compact(paused) {
		revision := t.sim.API.Get(ref)
		if revision == nil {
			continue
		}
		w := t.tracker.of(revision)
		if w == nil || !w.edited {
			continue
		}
		t.promoteWorkload(w)
	}
}

// promoteWorkload promotes a rollout that has reached a manual pause, and records the pause once for each step.
func (t *simulation) promoteWorkload(w *workloadStats) {
	report := status.Of(t.sim.View(), t.sim.API.Get(w.ref), t.sim.Now())
	if report.Unobserved || report.Status.Phase != rollout.AwaitingPromote {
		return
	}
	write, err := report.Request(rollout.Promote)
	if err != nil {
		return
	}
	if _, err := t.sim.API.Do(&write); err != nil {
		return
	}
	step := report.Status.Step
	if !slices.ContainsFunc(w.pauses, func(p Pause) bool { return p.Step == step.Number }) {
		w.pauses = append(w.pauses, Pause{Step: step.Number, Seconds: seconds(t.elapsed()), NewPods: step.NewPods})
	}
}
