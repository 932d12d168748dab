package plan

import (
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// addToReport lists the autoscalers that could alter the verdict. A plan knows no metrics, so it assumes that the load
// stays as it is. An ordinary release then gives an autoscaler no reason to act, and is not listed.
func (a *autoscaler) addToReport(report *Report, _ *why.Explainer) {
	if a.simulation.autoscaleTo != nil || len(a.edited) == 0 || a.simulation.change.scenario.HPAMax {
		return
	}
	add := func(target cluster.Ref, format string, args ...any) {
		remark := remarkAbout(report.nameOf(target), Autoscaler, "the autoscaling of %s: %s", fmt.Sprintf(format, args...))
		report.Unmodelled = append(report.Unmodelled, remark)
	}
	var growing []*autoscalingv2.HorizontalPodAutoscaler
	ceilings := map[cluster.Ref]int32{}
	for _, hpa := range a.touched() {
		ref := targetOf(hpa)
		target := a.simulation.get(ref)
		switch {
		case ref.Kind == 0 && a.hasNewBounds(hpa):
			add(ref, "a plan cannot resize that kind, so its pods stay as they are")
		case target == nil, isOff(hpa, target):
		case lacksRoom(report, ref):
			if desired := desiredReplicas(hpa); desired > 0 && desired < *cluster.Replicas(target) {
				add(ref, "it may go back to %d replicas, which need less room", desired)
			}
		case a.ceilingOf(hpa, target) > *cluster.Replicas(target):
			growing = append(growing, hpa)
			ceilings[cluster.RefOf(hpa)] = a.ceilingOf(hpa, target)
		}
	}
	if len(growing) == 0 || !a.isWorseAt(ceilings, report) {
		return
	}
	for _, hpa := range growing {
		add(targetOf(hpa), "its metrics may take it up to %d replicas, and the plan would then be worse", ceilings[cluster.RefOf(hpa)])
	}
}

func (a *autoscaler) hasNewBounds(hpa *autoscalingv2.HorizontalPodAutoscaler) bool {
	before := a.before(hpa)
	return before == nil || targetOf(before) != targetOf(hpa) ||
		minReplicasOf(before) != minReplicasOf(hpa) || before.Spec.MaxReplicas != hpa.Spec.MaxReplicas
}

func lacksRoom(report *Report, ref cluster.Ref) bool {
	return slices.ContainsFunc(report.Workloads, func(w *Workload) bool {
		return w.ref == ref && (w.Reason == why.NoRoom || w.Reason == why.QuotaExceeded)
	})
}

// desiredReplicas returns what an autoscaler last made of its metrics, within its new bounds. It returns 0 if the
// autoscaler has no metrics.
func desiredReplicas(hpa *autoscalingv2.HorizontalPodAutoscaler) int32 {
	if !hasCondition(hpa, autoscalingv2.ScalingActive) {
		return 0
	}
	return min(max(hpa.Status.DesiredReplicas, minReplicasOf(hpa)), hpa.Spec.MaxReplicas)
}

// ceilingOf returns the most replicas that the change could lead an autoscaler to, under the present load.
func (a *autoscaler) ceilingOf(hpa *autoscalingv2.HorizontalPodAutoscaler, target cluster.APIObject) int32 {
	live := a.simulation.baseline.start.Get(cluster.RefOf(target))
	before := a.before(hpa)
	switch {
	case live == nil:
		// A new workload has no load yet.
		return 0
	case before == nil, targetOf(before) != targetOf(hpa):
		return hpa.Spec.MaxReplicas
	case len(hpa.Spec.Metrics) > 0 && !equality.Semantic.DeepEqual(before.Spec.Metrics, hpa.Spec.Metrics):
		return hpa.Spec.MaxReplicas
	case desiredReplicas(before) == before.Spec.MaxReplicas, desiredReplicas(before) > 0 && requestsLess(target, live):
		// The old bound hides how many it wants. Smaller requests raise the utilization that it goes by.
		return hpa.Spec.MaxReplicas
	}
	return desiredReplicas(hpa)
}

// requestsLess reports whether the pods of one workload request less CPU or less memory than those of another.
func requestsLess(workload, other cluster.APIObject) bool {
	a, b := registry.SpecOf(workload).Template, registry.SpecOf(other).Template
	if a == nil || b == nil {
		return false
	}
	requests, others := requestsOf(&corev1.Pod{Spec: a.Spec}), requestsOf(&corev1.Pod{Spec: b.Spec})
	return requests.MilliCPU < others.MilliCPU || requests.Memory < others.Memory
}

// isWorseAt simulates the change again, with the given replicas for each autoscaler's target. It reports whether more
// is then stuck, has downtime or is preempted.
func (a *autoscaler) isWorseAt(ceilings map[cluster.Ref]int32, report *Report) bool {
	s := a.simulation
	total := 0
	for _, replicas := range ceilings {
		total += int(replicas)
	}
	if total > s.podCapacity() || total > snapshot.MaxPods {
		return true
	}
	probe, err := s.restart()
	if err != nil {
		s.rerunErr = err
		return false
	}
	probe.autoscaleTo = ceilings
	result, err := probe.run(s.change)
	if err != nil {
		s.rerunErr = err
		return false
	}
	before, after := report.severity(), result.severity()
	return after.stuck > before.stuck || after.downtime > before.downtime || after.preempted > before.preempted
}

// podCapacity returns how many pods all the nodes could hold, however small.
func (s *simulation) podCapacity() (pods int) {
	for _, node := range s.sim.View().Nodes.In("") {
		pods += int(node.Status.Allocatable.Pods().Value())
	}
	return pods
}
