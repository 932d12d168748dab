package plan

import (
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// autoscaler models the part of the HorizontalPodAutoscaler controller that needs no metrics: it brings a target's
// replicas within minReplicas and maxReplicas. The real one looks every 15 seconds, so it too acts only after the
// workload's controller has seen the replicas of a manifest.
type autoscaler struct {
	simulation *simulation
	// edited has the autoscalers and the workloads with replicas whose spec the change edits.
	edited map[cluster.Ref]bool
	// due is set if one of those has been written since the last call of act.
	due bool
	// generations has the last generation seen of each, so that a write to a status is passed over.
	generations map[cluster.Ref]int64
	// done has the autoscalers that have resized their target. Two whose bounds do not meet would otherwise never stop.
	done map[cluster.Ref]bool
}

func newAutoscaler(s *simulation) *autoscaler {
	a := &autoscaler{
		simulation:  s,
		edited:      map[cluster.Ref]bool{},
		generations: map[cluster.Ref]int64{},
		done:        map[cluster.Ref]bool{},
	}
	if s.change.ignoresHPAs {
		return a
	}
	for _, e := range s.change.edits {
		isRelevant := cluster.KindOf(e.APIObject) == cluster.KindHPA || cluster.Replicas(e.APIObject) != nil
		if isRelevant && e.changesBehavior() {
			a.edited[cluster.RefOf(e.APIObject)] = true
		}
	}
	return a
}

func (a *autoscaler) observe(event apiserver.Event) {
	if event.Kind == cluster.KindPod {
		return
	}
	ref := cluster.RefOf(event.Object)
	if a.edited[ref] && a.generations[ref] != event.Object.GetGeneration() {
		a.generations[ref] = event.Object.GetGeneration()
		a.due = true
	}
}

func (a *autoscaler) act() {
	if !a.due {
		return
	}
	a.due = false
	for _, hpa := range a.touched() {
		target := a.simulation.get(targetOf(hpa))
		if cluster.Replicas(target) == nil || a.done[cluster.RefOf(hpa)] || isOff(hpa, target) {
			continue
		}
		replicas := min(max(*cluster.Replicas(target), minReplicasOf(hpa)), hpa.Spec.MaxReplicas)
		if ceiling, found := a.simulation.autoscaleTo[cluster.RefOf(hpa)]; found {
			replicas = ceiling
		}
		if replicas != *cluster.Replicas(target) {
			a.scale(hpa, target, replicas)
		}
	}
}

// touched returns the autoscalers that the change edits, or whose targets it edits. Any other has had its say.
func (a *autoscaler) touched() (touched []*autoscalingv2.HorizontalPodAutoscaler) {
	for _, object := range a.simulation.sim.API.List(cluster.KindHPA) {
		hpa := object.(*autoscalingv2.HorizontalPodAutoscaler)
		isValid := hpa.Spec.MaxReplicas >= max(minReplicasOf(hpa), 1)
		if isValid && (a.edited[cluster.RefOf(hpa)] || a.edited[targetOf(hpa)]) {
			touched = append(touched, hpa)
		}
	}
	return touched
}

// before returns the snapshot's version of an autoscaler, or nil.
func (a *autoscaler) before(hpa *autoscalingv2.HorizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscaler {
	before, _ := a.simulation.baseline.start.Get(cluster.RefOf(hpa)).(*autoscalingv2.HorizontalPodAutoscaler)
	return before
}

func (a *autoscaler) scale(hpa *autoscalingv2.HorizontalPodAutoscaler, target cluster.APIObject, replicas int32) {
	s := a.simulation
	if replicas > snapshot.MaxPods {
		s.fail(snapshot.ErrTooManyPods)
		return
	}
	ref := cluster.RefOf(target)
	a.done[cluster.RefOf(hpa)] = true
	s.workloads.named(ref).targeted = true
	s.addToTimeline("%s scales %s from %d to %d", cluster.RefOf(hpa), ref, *cluster.Replicas(target), replicas)
	_, _ = s.sim.API.Do(new(effect.SetFields(target, effect.Replicas.To(&replicas)))) // The target has just been read.
}

// HPAMaximums returns the maxReplicas of each workload that has a HorizontalPodAutoscaler.
func (b *Baseline) HPAMaximums() map[cluster.Ref]int32 {
	return lowestMaximums(b.start.Of(cluster.KindHPA))
}

// lowestMaximums allows for a workload that has several autoscalers, each of which scales it down to its own maximum.
func lowestMaximums(hpas []cluster.APIObject) map[cluster.Ref]int32 {
	maximums := map[cluster.Ref]int32{}
	for _, object := range hpas {
		hpa := object.(*autoscalingv2.HorizontalPodAutoscaler)
		if earlier, found := maximums[targetOf(hpa)]; !found || hpa.Spec.MaxReplicas < earlier {
			maximums[targetOf(hpa)] = hpa.Spec.MaxReplicas
		}
	}
	return maximums
}

// targetOf returns a reference that finds nothing, unless the target is of a kind that a plan reads.
func targetOf(hpa *autoscalingv2.HorizontalPodAutoscaler) cluster.Ref {
	target := hpa.Spec.ScaleTargetRef
	owner := &metav1.OwnerReference{APIVersion: target.APIVersion, Kind: target.Kind, Name: target.Name}
	for _, kind := range workloadKinds {
		if kind.MatchesOwner(owner) || target.APIVersion == "" && target.Kind == kind.String() {
			return cluster.Ref{Kind: kind, Namespace: hpa.Namespace, Name: target.Name}
		}
	}
	return cluster.RefOfOwner(hpa.Namespace, owner)
}

func minReplicasOf(hpa *autoscalingv2.HorizontalPodAutoscaler) int32 {
	return ptr.Deref(hpa.Spec.MinReplicas, 1)
}

// isOff reports whether someone else has scaled the target to zero, which turns its autoscaler off.
func isOff(hpa *autoscalingv2.HorizontalPodAutoscaler, target cluster.APIObject) bool {
	return *cluster.Replicas(target) == 0 && !hasCondition(hpa, autoscalingv2.ScaledToZero)
}

func hasCondition(hpa *autoscalingv2.HorizontalPodAutoscaler, wanted autoscalingv2.HorizontalPodAutoscalerConditionType) bool {
	return slices.ContainsFunc(hpa.Status.Conditions, func(condition autoscalingv2.HorizontalPodAutoscalerCondition) bool {
		return condition.Type == wanted && condition.Status == corev1.ConditionTrue
	})
}
