package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// podReplacer models the controllers that a plan does not run, such as the Job controller and operators. It
// replaces each of their pods that is evicted or preempted with an identical pod. Without the replacements, a
// PodDisruptionBudget over such pods would block a drain permanently.
type podReplacer struct {
	simulation *simulation
	// disrupted counts those pods by the kind of their controller.
	disrupted map[string]int
}

func newPodReplacer(s *simulation) *podReplacer {
	return &podReplacer{simulation: s, disrupted: map[string]int{}}
}

// observe does nothing, because the podTracker already finds the disrupted pods.
func (*podReplacer) observe(apiserver.Event) {}

func (p *podReplacer) act() {
	for _, old := range p.simulation.tracker.takeDisruptedUnmodelled() {
		owner := cluster.ControllerOf(old)
		p.disrupted[owner.Kind]++
		// A mirror pod belongs to its node and cannot move. A pod whose workload is missing from the snapshot is
		// not replaced either.
		if cluster.KindNode.MatchesOwner(owner) || ownerKind(old) != 0 {
			continue
		}
		// The error is ignored because admission could refuse the real controller's pod too.
		_ = p.simulation.sim.API.Put(replacementFor(old))
	}
}

func replacementFor(old *corev1.Pod) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       old.Namespace,
			Name:            old.Name + "-next",
			Labels:          old.Labels,
			OwnerReferences: old.OwnerReferences,
		},
		Spec: old.Spec,
	}
	pod.Spec.NodeName = ""
	apiserver.MarkAsCopy(pod)
	return pod
}

func (p *podReplacer) addToReport(report *Report, _ *why.Explainer) {
	const format = "the controller of the kind %s, which loses %s: it is taken to replace each like for like, and is not judged"
	// Map order does no harm here, because simulation.report sorts these remarks.
	for kind, pods := range p.disrupted {
		report.Unmodelled = append(report.Unmodelled, Remark{OtherKind, fmt.Sprintf(format, kind, text.Count(pods, "pod"))})
	}
}
