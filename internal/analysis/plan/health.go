package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller/daemonset"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/simjob"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// health is what a workload wants, and how far it has come, at one moment. The zero value is complete, with no pods
// wanted. It has no count of available pods: the podTracker's is used, because a status lags behind the loss of a node.
type health struct {
	// notUpdated counts the pods of old revisions.
	wanted, notUpdated int
	outcome            status.Outcome
	// left describes the nodes that a DaemonSet's rollout goes on without.
	left rollout.LeftNodes
	// onLostNodes counts the wanted pods of a DaemonSet whose nodes are lost. Nothing is left there for them to serve.
	onLostNodes int
	// jobFailed is set for a Job that fails during the plan.
	jobFailed bool
}

// healthOf returns a workload's health at the current time.
func (s *simulation) healthOf(stats *workloadStats) health {
	if stats.knownOnlyByPods() {
		return s.healthOfOwner(stats)
	}
	switch object := s.get(stats.ref).(type) {
	case nil:
		return health{}
	case *corev1.Pod:
		return healthOfPod(object)
	case *batchv1.Job:
		return s.healthOfJob(stats, object)
	case *appsv1.DaemonSet:
		return s.healthOfDaemonSet(stats, object)
	default:
		return s.healthFromStatus(object)
	}
}

func (s *simulation) healthFromStatus(object cluster.APIObject) health {
	kind := cluster.KindOf(object)
	counts := registry.AdapterFor(kind).Counts(object)
	h := health{wanted: int(counts.Wanted), notUpdated: int(counts.Total - counts.Updated)}
	if workload.HasRollouts(kind) {
		report := status.Of(s.sim.View(), object, s.sim.Now())
		h.outcome = report.Outcome
		h.left = report.Status.Left
	}
	return h
}

func healthOfPod(pod *corev1.Pod) health {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded {
		return health{}
	}
	return health{wanted: 1}
}

// healthOfOwner assumes that an owner wants as many pods as it had at the start, for as long as it exists.
func (s *simulation) healthOfOwner(stats *workloadStats) health {
	if s.ownerIsDeleted(stats) {
		return health{}
	}
	return health{wanted: max(stats.startPods, stats.pods), onLostNodes: stats.lostDaemons.pods}
}

// ownerIsDeleted reports whether a workload that is known only by its pods was in the snapshot as an object of some
// other kind, and has gone since. The driver of a Spark application is a pod that controls its executors, for one.
func (s *simulation) ownerIsDeleted(stats *workloadStats) bool {
	if len(stats.owners) == 0 {
		return false
	}
	kind, _ := cluster.KindOfOwner(&stats.owners[0])
	ref := cluster.Ref{Kind: kind, Name: stats.owners[0].Name}
	if kind.Namespaced() {
		ref.Namespace = stats.ref.Namespace
	}
	object := s.get(ref)
	return s.baseline.start.Get(ref) != nil && (object == nil || object.GetDeletionTimestamp() != nil)
}

func (s *simulation) healthOfJob(stats *workloadStats, job *batchv1.Job) health {
	isNew := s.workloads.isNewJob(stats)
	if !isNew && simjob.Finished(s.baseline.start.Get(stats.ref).(*batchv1.Job)) {
		return health{}
	}
	h := health{wanted: simjob.WantedPods(job)}
	switch {
	case simjob.Failure(job) != nil:
		unfinished := *job
		unfinished.Status.Conditions = nil
		return health{wanted: simjob.WantedPods(&unfinished), outcome: status.Failed, jobFailed: true}
	case isNew && h.wanted > 0:
		h.outcome = status.Running
	}
	return h
}

// healthOfDaemonSet judges a DaemonSet by the nodes that are left. Its status goes on counting a lost node if its pods
// tolerate the node's taints, and so never becomes complete.
func (s *simulation) healthOfDaemonSet(stats *workloadStats, set *appsv1.DaemonSet) health {
	h := s.healthFromStatus(set)
	if s.change == nil || h.outcome == status.Complete && stats.available >= h.wanted {
		return h
	}
	lost := s.countOnLostNodes(stats, set)
	h.onLostNodes = lost.Desired
	counts := daemonset.Adapter{}.Counts(set)
	restIsUpdated := int(counts.Updated)-lost.Updated >= int(counts.UpdateTarget)-lost.Desired
	if h.outcome == status.Running && lost.Desired > 0 && restIsUpdated {
		h.outcome = status.Complete
	}
	return h
}

// countOnLostNodes includes the nodes that were down before the change only for a DaemonSet that the change edits.
// They are no fault of its new revision, whereas any other DaemonSet with pods there is already broken.
func (s *simulation) countOnLostNodes(stats *workloadStats, set *appsv1.DaemonSet) daemonset.NodeCounts {
	view := s.sim.View()
	var nodes []*corev1.Node
	if stats.edited {
		nodes = slices.DeleteFunc(slices.Clone(view.Nodes.In("")), func(node *corev1.Node) bool {
			return s.change.lost[node.Name] || cluster.NodeReadiness(node) == corev1.ConditionTrue
		})
	}
	for name := range s.change.lost {
		if node := view.Node(name); node != nil {
			nodes = append(nodes, node)
		}
	}
	return daemonset.CountOn(view, set, nodes, s.sim.Now())
}

// racesWithLostNodes reports whether stock's rollout of a DaemonSet may or may not reach every node that is left. Stock
// takes the nodes in no fixed order, and each lost node that it comes to uses up one of maxUnavailable for ever.
func (s *simulation) racesWithLostNodes(stats *workloadStats) bool {
	set, isDaemonSet := s.get(stats.ref).(*appsv1.DaemonSet)
	if !isDaemonSet || !stats.edited || stats.lostDaemons.available == 0 || s.baseline.managedBy.Manages(set) {
		return false
	}
	before, existed := s.baseline.start.Get(stats.ref).(*appsv1.DaemonSet)
	if !existed || workload.SameTemplate(&before.Spec.Template, &set.Spec.Template) {
		return false
	}
	atStart := *set
	atStart.Status = before.Status
	floor, ceiling := daemonset.Adapter{}.Bounds(&atStart)
	inFlight := ceiling - floor
	nodesLeft := stats.before.wanted - stats.lostDaemons.available
	return inFlight > 0 && nodesLeft > 0 && stats.before.wanted > inFlight && s.countOnLostNodes(stats, set).WithPod >= inFlight
}
