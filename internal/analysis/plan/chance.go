package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/engine"
	"github.com/muster-k8s/muster/scheduler"
)

// This file decides whether the first try is enough. The tries differ in which of the feasible nodes a pod gets, which
// pods are scaled down, and who wins a race. None of that can change a verdict while there is plenty of room, no create is
// refused, and no workload comes close to having no pod. A large cluster is usually like that.

// plentyOfNodes is how many feasible nodes each pod must have had. Stock's scheduler never looks for fewer.
const plentyOfNodes = 100

// chance collects the signs that another seed could give another result.
type chance struct {
	// movedPodsBefore is set if a pod was placed, nominated or deleted while the controllers caught up with the snapshot.
	movedPodsBefore bool
	// wasTight is set once a pod has had little room or none, or a create has been refused.
	wasTight bool
	// placed has a pod of each shape that has been placed since the change, as it was before that.
	placed []*cluster.Pod
	shapes map[*scheduler.Shape]bool
}

// notePlacement is the scheduler's OnPlacement.
func (s *simulation) notePlacement(pod *cluster.Pod, feasibleNodes int) {
	if s.onPlacement != nil {
		s.onPlacement(pod)
	}
	c := &s.chance
	switch {
	case s.change == nil:
		c.movedPodsBefore = true
	case feasibleNodes < plentyOfNodes:
		c.wasTight = true
	case !c.wasTight && !c.shapes[pod.Shape]:
		if c.shapes == nil {
			c.shapes = map[*scheduler.Shape]bool{}
		}
		c.shapes[pod.Shape] = true
		c.placed = append(c.placed, pod)
	}
}

// notePod is called after every write to a pod.
func (s *simulation) notePod(pod *corev1.Pod) {
	if s.change == nil {
		original := s.baseline.start.Get(cluster.RefOf(pod))
		isDeleted := pod.DeletionTimestamp != nil && (original == nil || original.GetDeletionTimestamp() == nil)
		s.chance.movedPodsBefore = s.chance.movedPodsBefore || isDeleted || pod.Status.NominatedNodeName != ""
		return
	}
	if hasFoundNoNode(pod) {
		s.noteSetback(pod)
	}
}

// hasFoundNoNode reports whether the scheduler has tried a pod, and has left it without a node.
func hasFoundNoNode(pod *corev1.Pod) bool {
	isUnscheduled := func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
	}
	return pod.Spec.NodeName == "" && slices.ContainsFunc(pod.Status.Conditions, isUnscheduled)
}

// noteResult is called with the answer to every request of a controller.
func (s *simulation) noteResult(request *engine.Request, result engine.Result) {
	if s.change != nil && result.Err != nil && request.Verb == effect.VerbCreate && !apierrors.IsAlreadyExists(result.Err) {
		s.noteSetback(request.Object)
	}
}

// noteSetback takes a pod that has found no node, or an object that was refused. That is no news if its workload was broken.
func (s *simulation) noteSetback(object cluster.APIObject) {
	if stats := s.workloads.of(object); stats == nil || !stats.alreadyBroken || stats.edited {
		s.chance.wasTight = true
	}
}

// leavesNothingToChance reports whether every other try would reach the verdicts of this one. The report must be its own.
func (s *simulation) leavesNothingToChance(report *Report) bool {
	if len(s.baseline.nodes) < plentyOfNodes || s.baseline.variesStart(s) || s.chance.wasTight {
		return false
	}
	if report.Verdict != OK || !report.Settled || report.severity().preempted > 0 {
		return false
	}
	return !slices.ContainsFunc(s.workloads.changed(), (*workloadStats).cameCloseToNone) &&
		!slices.ContainsFunc(s.chance.placed, s.mayLoseARace)
}

// cameCloseToNone supposes the worst: that each pod which was scaled down on a lost node had been one on a live node.
func (w *workloadStats) cameCloseToNone() bool {
	return w.stoppedByChoice && !w.deleted && w.minAvailable <= w.onLostNodes+1
}

// mayLoseARace reports whether a pod like this one could have found no place, had it come at another time.
func (s *simulation) mayLoseARace(pod *cluster.Pod) bool {
	hasQuota := len(s.sim.API.ListIn(cluster.KindResourceQuota, pod.GetNamespace())) > 0
	// The pod may have had room only because it came before smaller ones, so it is tried again now that all have come.
	return hasQuota || dependsOnOtherDomains(pod.Spec()) || s.admission.scheduler.FeasibleNodes(pod) < plentyOfNodes
}

// dependsOnOtherDomains reports whether the place of one other pod can rule out many nodes for a pod.
func dependsOnOtherDomains(spec *corev1.PodSpec) bool {
	isRequired := func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }
	if slices.ContainsFunc(spec.TopologySpreadConstraints, isRequired) {
		return true
	}
	if spec.Affinity == nil {
		return false
	}
	together, apart := spec.Affinity.PodAffinity, spec.Affinity.PodAntiAffinity
	spansNodes := func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname }
	return together != nil && len(together.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		apart != nil && slices.ContainsFunc(apart.RequiredDuringSchedulingIgnoredDuringExecution, spansNodes)
}
