package plan

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

const (
	// A revision may lose baseLosses of the pods that it creates, and lossesPerPod for each that it has at its largest.
	// A drain, a preemption or an abort costs it each pod only once or twice.
	baseLosses   = 200
	lossesPerPod = 5
	// maxSurplusPods is how many more pods than the nodes can hold a revision may create, unless the change asks for them.
	maxSurplusPods = 1000
)

var errControllerStopped = errors.New("the plan has stopped this controller")

// podLimiter refuses the pods of a controller that would go on creating them without end. That controller's workload
// is then stuck, and the rest of the cluster can be planned as usual. pod_limiter_report.go explains such workloads.
type podLimiter struct {
	simulation *simulation
	revisions  map[revisionKey]*revisionPods
	// live has the revision of each pod that the simulation has created, and that still counts as its controller's.
	live map[types.UID]*revisionPods
	// latest has the revision for which each workload last tried to create a pod.
	latest map[*workloadStats]*revisionPods
	// admitted is the revision of the pod that is about to be stored, or nil.
	admitted *revisionPods
	// podCapacity is the sum of the nodes' pod limits, as of the version nodesVersion of the view's nodes.
	podCapacity  int
	nodesVersion uint64
}

// revisionPods counts the pods that the simulation has created for one revision of one controller.
type revisionPods struct {
	key revisionKey
	// workload is nil if the controller is not modelled.
	workload   *workloadStats
	live, peak int
	// lost counts the pods that have failed, been deleted or been released, and lastLost is the latest of them.
	lost     int
	lastLost *corev1.Pod
}

func (r *revisionPods) churns() bool { return r.lost > baseLosses+lossesPerPod*r.peak }

func newPodLimiter(s *simulation) *podLimiter {
	return &podLimiter{
		simulation: s,
		revisions:  map[revisionKey]*revisionPods{},
		live:       map[types.UID]*revisionPods{},
		latest:     map[*workloadStats]*revisionPods{},
	}
}

// fork returns the limiter of a simulation that goes on from the moment before the change. Each revision gets a new start,
// because the change may remove the cause of its losses.
func (l *podLimiter) fork(s *simulation) *podLimiter {
	fork := newPodLimiter(s)
	fork.podCapacity = l.podCapacity
	fork.nodesVersion = l.nodesVersion
	for key, original := range l.revisions {
		revision := *original
		revision.workload = s.workloads.own(original.workload)
		revision.lost = 0
		fork.revisions[key] = &revision
	}
	for pod, revision := range l.live {
		fork.live[pod] = fork.revisions[revision.key]
	}
	for workload, revision := range l.latest {
		fork.latest[s.workloads.own(workload)] = fork.revisions[revision.key]
	}
	return fork
}

// before returns an admission step that applies the limits, and then calls the next step.
func (l *podLimiter) before(next func(*corev1.Pod) (*corev1.Pod, error)) func(*corev1.Pod) (*corev1.Pod, error) {
	return func(pod *corev1.Pod) (*corev1.Pod, error) {
		if cluster.ControllerOf(pod) == nil {
			return next(pod)
		}
		revision := l.revisionOf(pod)
		l.latest[revision.workload] = revision
		if l.refuses(revision) {
			return nil, errControllerStopped
		}
		admitted, err := next(pod)
		if err == nil {
			l.admitted = revision
		}
		return admitted, err
	}
}

func (l *podLimiter) revisionOf(pod *corev1.Pod) *revisionPods {
	key := revisionKeyOf(pod)
	if l.revisions[key] == nil {
		l.revisions[key] = &revisionPods{key: key, workload: l.simulation.workloads.of(pod)}
	}
	return l.revisions[key]
}

func (l *podLimiter) refuses(revision *revisionPods) bool {
	return revision.churns() || l.isOversized(revision)
}

// isOversized reports whether a revision has so many pods that no further one could be placed. A manifest gets all the
// pods that it asks for, up to the limit of a plan.
func (l *podLimiter) isOversized(revision *revisionPods) bool {
	// The last sum is good enough for a revision below it, which saves adding up the nodes after each change to one.
	if revision.live <= l.podCapacity {
		return false
	}
	surplus := revision.live - l.currentPodCapacity()
	switch {
	case surplus <= 0:
		return false
	case l.simulation.exceedsPodLimit(revision.workload):
		return true
	default:
		return surplus >= maxSurplusPods && (revision.workload == nil || !revision.workload.edited)
	}
}

// exceedsPodLimit reports whether a workload, which may be nil, has more replicas than a plan can have pods.
func (s *simulation) exceedsPodLimit(workload *workloadStats) bool {
	return workload != nil && ptr.Deref(cluster.Replicas(s.get(workload.ref)), 0) > snapshot.MaxPods
}

func (l *podLimiter) currentPodCapacity() int {
	nodes := &l.simulation.sim.View().Nodes
	if l.nodesVersion != nodes.Version() {
		l.nodesVersion = nodes.Version()
		l.podCapacity = 0
		for node := range nodes.Values() {
			l.podCapacity += int(min(max(node.Status.Allocatable.Pods().Value(), 0), snapshot.MaxPods))
		}
	}
	return l.podCapacity
}

// observe is called after every write to the simulated API server.
func (l *podLimiter) observe(event apiserver.Event) {
	pod, isPod := event.Object.(*corev1.Pod)
	if !isPod {
		return
	}
	// A pod has no UID yet during admission. The write that stores it is the next one.
	if revision := l.admitted; revision != nil {
		l.admitted = nil
		l.live[pod.UID] = revision
		revision.live++
		revision.peak = max(revision.peak, revision.live)
		return
	}
	revision := l.live[pod.UID]
	if revision == nil || isActive(pod) && !event.Deleted && revisionKeyOf(pod).owner == revision.key.owner {
		return
	}
	delete(l.live, pod.UID)
	revision.live--
	if pod.Status.Phase != corev1.PodSucceeded {
		revision.lost++
		revision.lastLost = pod
	}
}
