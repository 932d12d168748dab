package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/overlay"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// podTracker updates the workloadStats after every write to a pod. A workload's status would not be enough: it is
// written only now and then, and so could miss the lowest availability or the peak number of pods.
type podTracker struct {
	get       func(cluster.Ref) cluster.APIObject
	workloads *workloadIndex
	pods      overlay.Map[types.UID, *podState]
	// requests caches requestsOf by the address of the first container, which the pods of a shape share.
	requests map[*corev1.Container]Requests

	// awaitingMinReady are ready pods that are waiting out minReadySeconds. No write tells of the end of that
	// wait, so markAvailable checks them once nextAvailable has come. nextAvailable is zero if there are none.
	awaitingMinReady []*podState
	nextAvailable    time.Time
	// unsampled are the workloads that have changed since the last call of sample.
	unsampled []*workloadStats

	// toReplace are the deleted pods of the workloads that are known only by their pods, until a model takes them.
	toReplace []*corev1.Pod

	// hasPreempted is set once a pod has been preempted.
	hasPreempted bool

	// origin is the moment of the change. It is zero until start has counted the existing pods.
	origin time.Time
	// lastChange is when the figures of any workload last changed.
	lastChange time.Time
}

// podState is what one pod contributes to the stats of its workload.
type podState struct {
	// workload is nil for a pod that is not judged, such as a static pod. Only owner is then kept up to date.
	workload *workloadStats
	// uid is the pod's. owner is the UID of its controller, or "".
	uid, owner types.UID
	// revision is an index into workload.revisions.
	revision int
	requests Requests
	// zone is "" until the pod is bound to a node that exists.
	zone string

	// active is set while the pod is neither terminating nor finished. Only active pods are counted.
	active bool
	// ready is set if the pod has been ready since a known time. availableAt is then the end of minReadySeconds,
	// and is zero for any other pod.
	ready       bool
	availableAt time.Time
	available   bool
	// lost is set if the scenario has lost the pod's node.
	lost bool
	// removal is empty while the pod is in place, and if nothing more can be said than that it has gone.
	removal removal
}

func newPodTracker(get func(cluster.Ref) cluster.APIObject, workloads *workloadIndex) *podTracker {
	return &podTracker{get: get, workloads: workloads, requests: map[*corev1.Container]Requests{}}
}

// fork returns a tracker that goes on from the moment before the change. workloads must be a fork of this one's.
func (t *podTracker) fork(get func(cluster.Ref) cluster.APIObject, workloads *workloadIndex) *podTracker {
	fork := newPodTracker(get, workloads)
	fork.pods = t.pods.Fork()
	fork.nextAvailable = t.nextAvailable
	fork.origin = t.origin
	fork.lastChange = t.lastChange
	for _, state := range t.awaitingMinReady {
		fork.awaitingMinReady = append(fork.awaitingMinReady, fork.stateOf(state.uid))
	}
	return fork
}

// stateOf returns the state of a pod, or nil.
func (t *podTracker) stateOf(pod types.UID) *podState {
	return t.pods.Edit(pod, func(original *podState) *podState {
		state := *original
		state.workload = t.workloads.own(original.workload)
		return &state
	})
}

// requestsOf takes a pod that has been trimmed.
func (t *podTracker) requestsOf(pod *corev1.Pod) Requests {
	if len(pod.Spec.Containers) == 0 {
		return requestsOf(pod)
	}
	requests, known := t.requests[&pod.Spec.Containers[0]]
	if !known {
		requests = requestsOf(pod)
		t.requests[&pod.Spec.Containers[0]] = requests
	}
	return requests
}

// start counts the pods that exist before the change, and makes those counts each workload's starting figures.
func (t *podTracker) start(api *apiserver.Server, now time.Time) {
	// A workload without pods needs stats too, because it may be broken.
	for _, kind := range workloadKinds {
		for _, object := range api.List(kind) {
			if ownerKind(object) != cluster.KindDeployment {
				t.workloads.named(cluster.RefOf(object))
			}
		}
	}
	for _, job := range api.List(cluster.KindJob) {
		t.workloads.named(cluster.RefOf(job))
	}
	// An owner may have been adopted while the controllers caught up with the snapshot.
	t.workloads.byOwner = overlay.Map[types.UID, *workloadStats]{}
	pods := api.List(cluster.KindPod)
	t.pods = overlay.NewMap[types.UID, *podState](len(pods))
	for _, pod := range pods {
		t.observe(pod.(*corev1.Pod), false, now)
	}
	t.origin = now
	t.lastChange = now
	t.unsampled = nil
	for _, stats := range t.workloads.stats.All() {
		stats.start()
	}
}

// observe takes in a new version of a pod. deleted says that the pod has been removed from the API server.
func (t *podTracker) observe(pod *corev1.Pod, deleted bool, now time.Time) {
	t.markAvailable(now)
	state := t.stateOf(pod.UID)
	if state == nil {
		state = &podState{uid: pod.UID, requests: t.requestsOf(pod)}
		t.pods.Set(pod.UID, state)
		t.assign(state, pod, now)
	} else if state.owner != cluster.ControllerUID(pod) {
		t.assign(state, pod, now)
	}
	if deleted {
		t.pods.Delete(pod.UID)
	}
	if state.workload == nil {
		return
	}
	if state.active && pod.DeletionTimestamp != nil {
		t.recordDeletion(state, pod)
	}
	next := t.nextState(*state, pod, now)
	if next.ready && !next.available && !next.availableAt.Equal(state.availableAt) {
		t.awaitingMinReady = append(t.awaitingMinReady, state)
		t.nextAvailable = effect.Earliest(t.nextAvailable, next.availableAt)
	}
	t.update(state, next, now)
}

// revisionOf returns the name of a pod's ReplicaSet, or else its controller-revision-hash label.
func revisionOf(pod *corev1.Pod) string {
	if owner := cluster.ControllerOf(pod); cluster.KindReplicaSet.MatchesOwner(owner) {
		return owner.Name
	}
	return pod.Labels[appsv1.ControllerRevisionHashLabelKey]
}

// nextState returns a pod's state, brought up to date with a new version of the pod.
func (t *podTracker) nextState(state podState, pod *corev1.Pod, now time.Time) podState {
	state.active = isActive(pod)
	if state.zone == "" && pod.Spec.NodeName != "" {
		if node := t.nodeOf(pod); node != nil {
			state.zone = cmp.Or(zoneOf(node), noZone)
		}
	}
	if !state.active || state.lost {
		state.clearReady()
		return state
	}
	state.clearReady()
	if since := cluster.ReadySince(pod); since != nil {
		state.availableAt, state.ready = availableAt(since, minReadyOf(t.get(state.workload.ref)))
	}
	if !state.ready && state.workload.isJob() {
		state.ready = isWorking(pod, t.nodeOf(pod))
	}
	state.available = state.ready && !state.availableAt.After(now)
	return state
}

func (t *podTracker) nodeOf(pod *corev1.Pod) *corev1.Node {
	node, _ := t.get(cluster.NodeRef(pod.Spec.NodeName)).(*corev1.Node)
	return node
}

// isWorking reports whether all of a pod's containers are running. That is what makes a Job's pod available: it
// usually serves no requests, and need not be ready. The node may be nil.
func isWorking(pod *corev1.Pod, node *corev1.Node) bool {
	isStopped := func(container corev1.ContainerStatus) bool { return container.State.Waiting != nil }
	return node != nil && pod.Status.Phase == corev1.PodRunning && cluster.NodeReadiness(node) == corev1.ConditionTrue &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, isStopped)
}

func (s *podState) clearReady() {
	s.ready = false
	s.availableAt = time.Time{}
	s.available = false
}

// availableAt applies cluster.Pod.AvailableAt to a pod that is ready. It fills in only the fields which that method
// reads, because compacting the pod after every write would be slow. The time is zero if the result is false.
func availableAt(since *metav1.Time, minReady time.Duration) (time.Time, bool) {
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

// minReadyOf returns a workload's minReadySeconds. It returns 0 for nil, and for a bare pod, which a plan treats as
// a workload of its own.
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

// update replaces a pod's state, and adjusts the stats of its workload by the difference.
func (t *podTracker) update(state *podState, next podState, now time.Time) {
	previous := *state
	*state = next
	stats := state.workload
	if previous.ready && !next.ready && !stats.dropsToNone() {
		stats.lastRemoval = next.removal
	}
	stats.count(&previous, -1)
	stats.count(&next, +1)
	stats.minReady = min(stats.minReady, stats.ready)
	if next.active == previous.active && next.available == previous.available && next.zone == previous.zone {
		return
	}
	stats.recordExtremes()
	stats.lastChange = now
	t.lastChange = now
	if !stats.unsampled {
		stats.unsampled = true
		t.unsampled = append(t.unsampled, stats)
	}
}

// markAvailable counts the pods that have been ready for minReadySeconds as available.
func (t *podTracker) markAvailable(now time.Time) {
	if t.nextAvailable.IsZero() || t.nextAvailable.After(now) {
		return
	}
	t.nextAvailable = time.Time{}
	stillWaiting := t.awaitingMinReady[:0]
	for _, state := range t.awaitingMinReady {
		if state.availableAt.After(now) {
			t.nextAvailable = effect.Earliest(t.nextAvailable, state.availableAt)
			stillWaiting = append(stillWaiting, state)
			continue
		}
		next := *state
		next.available = state.ready // The pod may have lost its readiness while it waited.
		t.update(state, next, now)
	}
	t.awaitingMinReady = stillWaiting
}

// markLost counts pods as unavailable from the moment that their node is lost or deleted. Their Ready conditions change
// only later, when node lifecycle notices the missing heartbeats.
func (t *podTracker) markLost(pods []*cluster.Pod, cause removal, now time.Time) {
	for _, pod := range pods {
		state := t.stateOf(pod.UID)
		if state == nil || state.workload == nil || state.lost {
			continue
		}
		state.workload.countLoss(state)
		next := *state
		next.lost = true
		next.removal = cause
		next.clearReady()
		t.update(state, next, now)
	}
}

// sample adds a point to the chart of each workload that has changed since the last call.
func (t *podTracker) sample(now time.Time) {
	t.markAvailable(now)
	for _, stats := range t.unsampled {
		stats.takeSample(seconds(now.Sub(t.origin)))
	}
	t.unsampled = t.unsampled[:0]
}
