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

type member struct {
	*cluster.Pod
	ordinal int
}

// set is a StatefulSet and its pods during one decision.
type set struct {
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
	canaries ordinals

	// The set's ordinals run from first up to, but not including, end.
	first, end int
	// wanted are the pods within that range and surplus those outside it, by rising ordinal.
	wanted, surplus []member
}

func newSet(object *appsv1.StatefulSet, view *cluster.View, gates controller.Gates, revisions history.History, pods []*cluster.Pod, in controller.Input) *set {
	s := &set{
		StatefulSet: object, view: view, gates: gates, history: revisions,
		current:      revisions.Named(object.Status.CurrentRevision),
		availability: workload.NewAvailability(object.Spec.MinReadySeconds, in.Now),
	}
	if s.current == nil || s.current.Template == nil {
		s.current = revisions.Latest
	}
	if object.Spec.Ordinals != nil {
		s.first = int(object.Spec.Ordinals.Start)
	}
	s.end = s.first + int(ptr.Deref(object.Spec.Replicas, 1))
	for _, pod := range pods {
		if _, ordinal, _ := splitOrdinal(pod.Name); s.inRange(ordinal) {
			s.wanted = append(s.wanted, member{pod, ordinal})
		} else {
			s.surplus = append(s.surplus, member{pod, ordinal})
		}
	}
	byOrdinal := func(a, b member) int { return cmp.Compare(a.ordinal, b.ordinal) }
	slices.SortFunc(s.wanted, byOrdinal)
	slices.SortFunc(s.surplus, byOrdinal)
	return s
}

func (s *set) inRange(ordinal int) bool   { return s.first <= ordinal && ordinal < s.end }
func (s *set) podName(ordinal int) string { return s.Name + "-" + strconv.Itoa(ordinal) }
func (s *set) ordered() bool              { return s.Spec.PodManagementPolicy != appsv1.ParallelPodManagement }

func (s *set) rolls() bool {
	return cmp.Or(s.Spec.UpdateStrategy.Type, appsv1.RollingUpdateStatefulSetStrategyType) == appsv1.RollingUpdateStatefulSetStrategyType
}

// healthy reports whether the pod is available, and is staying.
func (s *set) healthy(pod member) bool { return s.availability.Of(pod.Pod) && pod.Active() }

func (s *set) isLatest(pod member) bool {
	return history.RevisionOf(pod.Pod) == s.history.Latest.PodLabel
}

// partition is the lowest ordinal that an update reaches.
func (s *set) partition() int {
	if limits := s.Spec.UpdateStrategy.RollingUpdate; limits != nil {
		return s.first + int(ptr.Deref(limits.Partition, 0))
	}
	return s.first
}

// revisionFor returns the revision from which an ordinal's pod is made.
func (s *set) revisionFor(ordinal int) *history.Revision {
	if !s.goal.All {
		return s.destined(ordinal)
	}
	boundary := s.partition()
	if s.rolls() && s.Spec.UpdateStrategy.RollingUpdate == nil {
		// With no partition to go by, pods that the update has not reached stay as they were.
		boundary = s.first + int(s.Status.CurrentReplicas)
	}
	if ordinal < boundary {
		return s.current
	}
	return s.history.Latest
}

func (s *set) prune() []effect.Write {
	used := map[string]bool{s.current.PodLabel: true}
	for _, pod := range slices.Concat(s.wanted, s.surplus) {
		used[history.RevisionOf(pod.Pod)] = true
	}
	keep := int(ptr.Deref(s.Spec.RevisionHistoryLimit, 10))
	if keep < 0 {
		return nil
	}
	return s.history.Prune(keep, func(r *history.Revision) bool { return used[r.PodLabel] })
}

func (s *set) report(d *effect.Decision, in controller.Input) {
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: s.Generation, CurrentRevision: s.current.Name, UpdateRevision: s.history.Latest.Name,
		CollisionCount: new(ptr.Deref(s.Status.CollisionCount, 0)), Conditions: s.Status.Conditions,
	}
	if s.DeletionTimestamp == nil {
		type shown = rollout.Condition[appsv1.StatefulSetConditionType]
		status.Conditions = rollout.Show(s.steps, status.Conditions,
			func(c appsv1.StatefulSetCondition) shown { return shown(c) }, func(c shown) appsv1.StatefulSetCondition { return appsv1.StatefulSetCondition(c) })
	}
	for _, pod := range slices.Concat(s.wanted, s.surplus) {
		ready, staying := pod.Ready && pod.Phase == corev1.PodRunning, pod.Deletion == nil
		status.Replicas++
		status.ReadyReplicas += workload.One(ready)
		status.AvailableReplicas += workload.One(ready && s.availability.Of(pod.Pod))
		status.CurrentReplicas += workload.One(staying && history.RevisionOf(pod.Pod) == s.current.PodLabel)
		status.UpdatedReplicas += workload.One(staying && s.isLatest(pod))
	}
	want := int32(s.end - s.first)
	done := status.Replicas == want && status.UpdatedReplicas == want && status.ReadyReplicas == want
	if done && s.goal.Stable == "" {
		status.CurrentRevision, status.CurrentReplicas = status.UpdateRevision, want
	}
	d.Requeue(s.availability.Next)
	if workload.ShouldReport(d, in) && !equality.Semantic.DeepEqual(&s.Status, &status) {
		d.Status = new(effect.ChangeStatus(s.StatefulSet, &s.Status, &status, nil))
		d.Coalesce = len(d.Stages) == 0 && !done && !s.ordered()
	}
}
