package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// podTracker follows every pod, and keeps the figures of each workload up to date.
type podTracker struct {
	get       func(cluster.Ref) cluster.APIObject
	workloads *workloadIndex
	pods      map[types.UID]*podState
	// awaitingMinReady are ready pods that are not yet available, and nextRipe is when the first will be.
	awaitingMinReady []*podState
	nextAvailable    time.Time
	// unsampled are the accounts to sample at the end of the instant.
	unsampled []*workloadStats
	// disruptedUnmodelled are the evicted and preempted pods whose controller is not modelled.
	disruptedUnmodelled []*corev1.Pod
	preemptedUnmodelled int

	origin, lastChange time.Time
	failedPods         int
}

// podState is what a pod counts for.
type podState struct {
	workload *workloadStats
	revision int
	requests Requests
	zone     string
	// availableAt is zero unless the pod is ready.
	availableAt                                 time.Time
	active, ready, available, lost, terminating bool
}

func newPodTracker(get func(cluster.Ref) cluster.APIObject, workloads *workloadIndex) *podTracker {
	return &podTracker{get: get, workloads: workloads, pods: map[types.UID]*podState{}}
}

func (l *podTracker) takeDisruptedUnmodelled() []*corev1.Pod {
	pods := l.disruptedUnmodelled
	l.disruptedUnmodelled = nil
	return pods
}

// start starts the books with the pods that are there before the change.
func (l *podTracker) start(api *apiserver.Server, now time.Time) {
	for _, kind := range workloadKinds {
		for _, object := range api.List(kind) {
			if ownerKind(object) != cluster.KindDeployment {
				l.workloads.named(cluster.RefOf(object))
			}
		}
	}
	for _, pod := range api.List(cluster.KindPod) {
		l.observe(pod.(*corev1.Pod), false, now)
	}
	l.origin, l.lastChange, l.failedPods, l.unsampled = now, now, 0, nil
	for _, w := range l.workloads.stats {
		w.start()
	}
}

func (l *podTracker) observe(pod *corev1.Pod, gone bool, now time.Time) {
	l.markAvailable(now)
	s := l.pods[pod.UID]
	if s == nil {
		s = l.addPod(pod)
	}
	if gone {
		delete(l.pods, pod.UID)
	}
	if !s.terminating && pod.DeletionTimestamp != nil {
		l.recordDisruption(s, pod)
	}
	if s.workload == nil {
		return
	}
	next := *s
	next.active = pod.DeletionTimestamp == nil && !cluster.IsFinal(pod.Status.Phase)
	if s.active && pod.Status.Phase == corev1.PodFailed {
		l.failedPods++
	}
	if node := l.get(cluster.NodeRef(pod.Spec.NodeName)); node != nil {
		next.zone = cmp.Or(zoneOf(node), noZone)
	}
	next.availableAt, next.ready = time.Time{}, false
	if next.active && !s.lost {
		next.availableAt, next.ready = availableAt(pod, minReadyOf(l.get(s.workload.ref)))
	}
	next.available = next.ready && !next.availableAt.After(now)
	if next.ready && !next.available && !next.availableAt.Equal(s.availableAt) {
		l.awaitingMinReady = append(l.awaitingMinReady, s)
		l.nextAvailable = effect.Earliest(l.nextAvailable, next.availableAt)
	}
	l.update(s, next, now)
}

// availableAt applies cluster.Pod.AvailableAt to a whole pod. It fills in only the fields which that method
// reads, because compacting the pod after every write would be slow. The time is zero if the result is false.
func availableAt(pod *corev1.Pod, minReady time.Duration) (time.Time, bool) {
	since := cluster.ReadySince(pod)
	if since == nil {
		return time.Time{}, false
	}
	record := cluster.Pod{Ready: true}
	if !since.IsZero() {
		record.ReadyChanged = cluster.Timestamp(since.Unix())
	}
	at, ready := record.AvailableAt(minReady)
	if !ready {
		return time.Time{}, false
	}
	return at, true
}

// minReadyOf returns a workload's minReadySeconds. It returns 0 for nil, and for a pod without a controller.
func minReadyOf(object cluster.APIObject) time.Duration {
	if object == nil {
		return 0
	}
	adapter := registry.AdapterFor(cluster.KindOf(object))
	if adapter == nil {
		return 0
	}
	return time.Duration(adapter.Spec(object).MinReadySeconds) * time.Second
}

func (l *podTracker) addPod(pod *corev1.Pod) *podState {
	s := &podState{workload: l.workloads.of(pod)}
	if l.pods[pod.UID] = s; s.workload != nil {
		requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		s.requests = Requests{requests.Cpu().MilliValue(), requests.Memory().Value()}
		s.revision = s.workload.revisionIndex(revisionOf(pod))
	}
	return s
}

// revisionOf is the name of a pod's ReplicaSet, or the label of its ControllerRevision.
func revisionOf(pod *corev1.Pod) string {
	if owner := cluster.ControllerOf(pod); cluster.KindReplicaSet.MatchesOwner(owner) {
		return owner.Name
	}
	return pod.Labels[appsv1.ControllerRevisionHashLabelKey]
}

func (l *podTracker) recordDisruption(s *podState, pod *corev1.Pod) {
	s.terminating = true
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
	switch {
	case i < 0 || l.origin.IsZero():
	case s.workload == nil:
		l.disruptedUnmodelled = append(l.disruptedUnmodelled, pod)
		l.preemptedUnmodelled += int(workload.CountIf(pod.Status.Conditions[i].Reason == corev1.PodReasonPreemptionByScheduler))
	case pod.Status.Conditions[i].Reason == corev1.PodReasonPreemptionByScheduler:
		s.workload.preempted.add(pod.Name, pod.Status.Conditions[i].LastTransitionTime.Time)
	default:
		s.workload.evicted.add(pod.Name, pod.Status.Conditions[i].LastTransitionTime.Time)
	}
}

func (l *podTracker) update(s *podState, next podState, now time.Time) {
	w, moved := s.workload, next.active != s.active || next.available != s.available || next.zone != s.zone
	if !moved {
		*s = next
		return
	}
	w.count(s, -1)
	*s = next
	w.count(s, 1)
	w.recordExtremes()
	if w.lastChange = now; !w.unsampled {
		w.unsampled, l.unsampled = true, append(l.unsampled, w)
	}
	l.lastChange = now
}

// markAvailable counts the pods that have been ready for long enough.
func (l *podTracker) markAvailable(now time.Time) {
	if l.nextAvailable.IsZero() || l.nextAvailable.After(now) {
		return
	}
	l.nextAvailable = time.Time{}
	l.awaitingMinReady = slices.DeleteFunc(l.awaitingMinReady, func(s *podState) bool {
		if s.availableAt.After(now) {
			l.nextAvailable = effect.Earliest(l.nextAvailable, s.availableAt)
			return false
		}
		next := *s
		next.available = s.ready
		l.update(s, next, now)
		return true
	})
}

// markLost counts pods as unavailable from the moment that their node goes, not from when that is noticed.
func (l *podTracker) markLost(pods []*cluster.Pod, now time.Time) {
	for _, pod := range pods {
		if s := l.pods[pod.UID]; s != nil && s.workload != nil {
			next := *s
			next.lost, next.ready, next.available, next.availableAt = true, false, false, time.Time{}
			l.update(s, next, now)
		}
	}
}

func (l *podTracker) sample(now time.Time) {
	l.markAvailable(now)
	for _, w := range l.unsampled {
		w.takeSample(seconds(now.Sub(l.origin)))
	}
	l.unsampled = l.unsampled[:0]
}
