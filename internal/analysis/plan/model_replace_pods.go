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

// podReplacer models the controllers of the workloads that are known only by their pods: operators, and the
// controllers of objects that the snapshot lacks. It replaces each of their pods with an identical one, as soon as
// that begins to terminate.
type podReplacer struct {
	simulation *simulation
	// pending are the replacements that have yet to be created. Those that are refused stay here, since the end of
	// another pod may make room in a quota.
	pending []*corev1.Pod
	// submitted has each replacement as it was before admission, which adds the plan's own annotations.
	submitted map[cluster.Ref]*corev1.Pod
}

func newPodReplacer(s *simulation) *podReplacer {
	return &podReplacer{simulation: s, submitted: map[cluster.Ref]*corev1.Pod{}}
}

// observe does nothing, because the podTracker already finds the deleted pods.
func (*podReplacer) observe(apiserver.Event) {}

func (p *podReplacer) act() {
	s := p.simulation
	for _, old := range s.tracker.toReplace {
		p.pending = append(p.pending, p.replacementFor(old))
	}
	s.tracker.toReplace = nil
	var refused []*corev1.Pod
	for _, pod := range p.pending {
		stats := s.workloads.of(pod)
		if s.ownerIsDeleted(stats) {
			continue
		}
		for s.get(cluster.RefOf(pod)) != nil {
			pod.Name += replacementSuffix
		}
		p.submitted[cluster.RefOf(pod)] = pod
		if err := s.sim.API.Put(pod); err != nil {
			stats.refusal = err.Error()
			refused = append(refused, pod)
		}
	}
	p.pending = refused
}

const replacementSuffix = "-next"

func (p *podReplacer) replacementFor(old *corev1.Pod) *corev1.Pod {
	ref := cluster.RefOf(old)
	owners := old.OwnerReferences
	if submitted := p.submitted[ref]; submitted != nil {
		old = submitted
	} else if original, found := p.simulation.baseline.start.Get(ref).(*corev1.Pod); found {
		old = original
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       old.Namespace,
			Name:            old.Name + replacementSuffix,
			Labels:          old.Labels,
			Annotations:     old.Annotations,
			OwnerReferences: owners,
		},
		Spec: old.Spec,
	}
	pod.Spec.NodeName = ""
	apiserver.MarkAsCopy(pod)
	return pod
}

// addToReport lists the Jobs that lose pods, and whose specs the snapshot lacks. Such a Job may fail instead.
func (p *podReplacer) addToReport(report *Report, _ *why.Explainer) {
	var names []string
	for _, w := range report.Workloads {
		stats := p.simulation.workloads.find(w.ref)
		if w.Evicted+w.Preempted > 0 && len(stats.owners) > 0 && cluster.KindJob.MatchesOwner(&stats.owners[0]) {
			names = append(names, report.nameOf(w.ref))
		}
	}
	if len(names) > 0 {
		const format = "the backoffLimit and the policies of %s, known only by %s pods: each pod is taken to be replaced"
		message := fmt.Sprintf(format, text.List(names), text.Plural(len(names), "its", "their"))
		report.Unmodelled = append(report.Unmodelled, Remark{Code: OtherKind, Message: message})
	}
}
