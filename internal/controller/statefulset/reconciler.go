package statefulset

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// splitOrdinal takes a name such as db-2 apart. It accepts only the one spelling of a
// number, or db-02 could be a second pod for that ordinal.
func splitOrdinal(name string) (stem string, ordinal int, ok bool) {
	dash := strings.LastIndexByte(name, '-')
	digits := name[dash+1:]
	if dash < 0 || digits == "" || digits[0] == '0' && len(digits) > 1 || strings.Trim(digits, "0123456789") != "" {
		return "", 0, false
	}
	ordinal, err := strconv.Atoi(digits)
	return name[:dash], ordinal, err == nil
}

type ordinalPod struct {
	*cluster.Pod
	ordinal int
}

// reconciler is a StatefulSet and its pods during one decision.
type reconciler struct {
	*appsv1.StatefulSet
	view    *cluster.View
	gates   controller.Gates
	history history.History
	// current is the revision that pods had before the update to history.Latest began.
	current      *history.Revision
	availability *workload.Availability
	// steps is nil for a set that goes in stock's way.
	steps    *rollout.Rollout
	goal     rollout.Goal
	canaries ordinalSet

	// The set's ordinals run from startOrdinal up to, but not including, endOrdinal.
	startOrdinal, endOrdinal int
	// replicas are the pods within that range and condemned those outside it, by rising ordinal.
	replicas, condemned []ordinalPod
}

func newReconciler(object *appsv1.StatefulSet, view *cluster.View, gates controller.Gates, revisions history.History, pods []*cluster.Pod, in controller.Input) *reconciler {
	s := &reconciler{
		StatefulSet: object, view: view, gates: gates, history: revisions,
		current:      revisions.Named(object.Status.CurrentRevision),
		availability: workload.NewAvailability(object.Spec.MinReadySeconds, in.Now),
	}
	if s.current == nil || s.current.Template == nil {
		s.current = revisions.Latest
	}
	if object.Spec.Ordinals != nil {
		s.startOrdinal = int(object.Spec.Ordinals.Start)
	}
	s.endOrdinal = s.startOrdinal + int(ptr.Deref(object.Spec.Replicas, 1))
	for _, pod := range pods {
		if _, ordinal, _ := splitOrdinal(pod.Name); s.inRange(ordinal) {
			s.replicas = append(s.replicas, ordinalPod{pod, ordinal})
		} else {
			s.condemned = append(s.condemned, ordinalPod{pod, ordinal})
		}
	}
	byOrdinal := func(a, b ordinalPod) int { return cmp.Compare(a.ordinal, b.ordinal) }
	slices.SortFunc(s.replicas, byOrdinal)
	slices.SortFunc(s.condemned, byOrdinal)
	return s
}

func (s *reconciler) inRange(ordinal int) bool {
	return s.startOrdinal <= ordinal && ordinal < s.endOrdinal
}
func (s *reconciler) podName(ordinal int) string { return s.Name + "-" + strconv.Itoa(ordinal) }
func (s *reconciler) isOrderedReady() bool {
	return s.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

func (s *reconciler) usesRollingUpdate() bool {
	return cmp.Or(s.Spec.UpdateStrategy.Type, appsv1.RollingUpdateStatefulSetStrategyType) == appsv1.RollingUpdateStatefulSetStrategyType
}

// isHealthy reports whether the pod is available, and is staying.
func (s *reconciler) isHealthy(pod ordinalPod) bool {
	return s.availability.Of(pod.Pod) && pod.Active()
}

func (s *reconciler) isLatest(pod ordinalPod) bool {
	return history.RevisionOf(pod.Pod) == s.history.Latest.PodLabel
}

// partition is the lowest ordinal that an update reaches.
func (s *reconciler) partition() int {
	if limits := s.Spec.UpdateStrategy.RollingUpdate; limits != nil {
		return s.startOrdinal + int(ptr.Deref(limits.Partition, 0))
	}
	return s.startOrdinal
}

// revisionFor returns the revision from which an ordinal's pod is made.
func (s *reconciler) revisionFor(ordinal int) *history.Revision {
	if !s.goal.All {
		return s.goalRevision(ordinal)
	}
	boundary := s.partition()
	if s.usesRollingUpdate() && s.Spec.UpdateStrategy.RollingUpdate == nil {
		// With no partition to go by, pods that the update has not reached stay as they were.
		boundary = s.startOrdinal + int(s.Status.CurrentReplicas)
	}
	if ordinal < boundary {
		return s.current
	}
	return s.history.Latest
}

func (s *reconciler) pruneHistory() []effect.Write {
	used := map[string]bool{s.current.PodLabel: true}
	for _, pod := range slices.Concat(s.replicas, s.condemned) {
		used[history.RevisionOf(pod.Pod)] = true
	}
	keep := int(ptr.Deref(s.Spec.RevisionHistoryLimit, 10))
	if keep < 0 {
		return nil
	}
	return s.history.Prune(keep, func(r *history.Revision) bool { return used[r.PodLabel] })
}

func (s *reconciler) updateStatus(d *effect.Decision, in controller.Input) {
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: s.Generation, CurrentRevision: s.current.Name, UpdateRevision: s.history.Latest.Name,
		CollisionCount: new(ptr.Deref(s.Status.CollisionCount, 0)), Conditions: s.Status.Conditions,
	}
	if s.DeletionTimestamp == nil {
		type shown = rollout.Condition[appsv1.StatefulSetConditionType]
		status.Conditions = rollout.Show(s.steps, status.Conditions,
			func(c appsv1.StatefulSetCondition) shown { return shown(c) }, func(c shown) appsv1.StatefulSetCondition { return appsv1.StatefulSetCondition(c) })
	}
	for _, pod := range slices.Concat(s.replicas, s.condemned) {
		ready, staying := pod.Ready && pod.Phase == corev1.PodRunning, pod.Deletion == nil
		status.Replicas++
		status.ReadyReplicas += workload.One(ready)
		status.AvailableReplicas += workload.One(ready && s.availability.Of(pod.Pod))
		status.CurrentReplicas += workload.One(staying && history.RevisionOf(pod.Pod) == s.current.PodLabel)
		status.UpdatedReplicas += workload.One(staying && s.isLatest(pod))
	}
	want := int32(s.endOrdinal - s.startOrdinal)
	done := status.Replicas == want && status.UpdatedReplicas == want && status.ReadyReplicas == want
	if done && s.goal.Stable == "" {
		status.CurrentRevision, status.CurrentReplicas = status.UpdateRevision, want
	}
	d.Requeue(s.availability.Next)
	if workload.ShouldReport(d, in) && !equality.Semantic.DeepEqual(&s.Status, &status) {
		d.Status = new(effect.ChangeStatus(s.StatefulSet, &s.Status, &status, nil))
		d.Coalesce = len(d.Stages) == 0 && !done && !s.isOrderedReady()
	}
}
