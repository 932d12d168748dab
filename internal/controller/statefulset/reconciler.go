package statefulset

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// defaultRevisionHistoryLimit is the API's default for revisionHistoryLimit.
const defaultRevisionHistoryLimit = 10

// ordinalPod is a pod of the StatefulSet, with the ordinal from its name.
type ordinalPod struct {
	*cluster.Pod
	ordinal int
}

// reconciler holds a StatefulSet, its revisions and its pods during one reconcile.
type reconciler struct {
	*appsv1.StatefulSet
	view    *cluster.View
	gates   controller.Gates
	history history.History
	// revisions is the manager from which history came.
	revisions *history.Manager
	// current is the revision that the pods ran before the update to history.Latest began. During a rollout with
	// steps, it is the stable revision, which has no template if it has been deleted. It is history.Latest if there
	// is no such revision.
	current *history.Revision
	// availability applies minReadySeconds, and remembers when the next pod that it was asked about
	// becomes available.
	availability *workload.Availability

	// steps is nil if the StatefulSet is updated as under stock. The goal is then to update every pod.
	steps *rollout.Rollout
	goal  rollout.Goal
	// canaries holds the ordinals that the goal wants on the latest revision, unless it wants all of them.
	canaries ordinalSet

	// The StatefulSet's ordinals run from startOrdinal, which is spec.ordinals.start, up to but
	// excluding endOrdinal.
	startOrdinal, endOrdinal int
	// replicas holds the existing pods within that range, and condemned those outside it. Both are sorted by
	// ordinal, and include terminating and finished pods.
	replicas, condemned []ordinalPod
}

func (c *Controller) newReconciler(
	set *appsv1.StatefulSet, revisions history.History, pods []*cluster.Pod, now time.Time,
) *reconciler {
	r := &reconciler{
		StatefulSet:  set,
		view:         c.view,
		gates:        c.gates,
		history:      revisions,
		revisions:    c.history,
		current:      revisions.Named(set.Status.CurrentRevision),
		availability: workload.NewAvailability(set.Spec.MinReadySeconds, now),
	}
	if r.current == nil || r.current.Template == nil {
		r.current = revisions.Latest
	}
	if set.Spec.Ordinals != nil {
		r.startOrdinal = int(set.Spec.Ordinals.Start)
	}
	r.endOrdinal = r.startOrdinal + int(ptr.Deref(set.Spec.Replicas, 1))
	r.classifyPods(pods)
	if set.Status.CurrentRevision == "" {
		r.recoverCurrentRevision()
	}
	return r
}

// recoverCurrentRevision is for a StatefulSet that has no status yet, and may have adopted the pods of an earlier one.
// The pods below the partition show which revision was current, and must still be recreated from that one.
func (r *reconciler) recoverCurrentRevision() {
	if len(r.replicas) == 0 || r.replicas[0].ordinal >= r.partition() {
		return
	}
	for _, revision := range r.history.All {
		if revision.Template != nil && r.replicas[0].runs(revision) {
			r.current = revision
		}
	}
}

// classifyPods sets replicas and condemned.
func (r *reconciler) classifyPods(pods []*cluster.Pod) {
	for _, pod := range pods {
		_, ordinal, _ := splitOrdinal(pod.Name)
		if r.inRange(ordinal) {
			r.replicas = append(r.replicas, ordinalPod{Pod: pod, ordinal: ordinal})
		} else {
			r.condemned = append(r.condemned, ordinalPod{Pod: pod, ordinal: ordinal})
		}
	}
	byOrdinal := func(a, b ordinalPod) int { return cmp.Compare(a.ordinal, b.ordinal) }
	slices.SortFunc(r.replicas, byOrdinal)
	slices.SortFunc(r.condemned, byOrdinal)
}

func (r *reconciler) inRange(ordinal int) bool {
	return r.startOrdinal <= ordinal && ordinal < r.endOrdinal
}

// desiredReplicas returns spec.replicas.
func (r *reconciler) desiredReplicas() int { return r.endOrdinal - r.startOrdinal }

// isHealthy reports whether the pod has been ready for minReadySeconds, and is neither terminating nor finished.
func (r *reconciler) isHealthy(pod ordinalPod) bool {
	return r.availability.IsAvailable(pod.Pod) && pod.Active()
}

// runs reports whether the pod was created from the revision.
func (p ordinalPod) runs(revision *history.Revision) bool {
	return history.RevisionLabel(p.Pod) == revision.PodLabel
}

func (r *reconciler) isLatest(pod ordinalPod) bool  { return pod.runs(r.history.Latest) }
func (r *reconciler) isCurrent(pod ordinalPod) bool { return pod.runs(r.current) }

// filterPods returns a new slice of the pods for which keep is true, in the same order.
func filterPods(pods []ordinalPod, keep func(ordinalPod) bool) []ordinalPod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod ordinalPod) bool { return !keep(pod) })
}

// pruneHistory returns the deletes that enforce revisionHistoryLimit. The latest and current revisions, and any
// that a pod still runs, are kept and do not count towards the limit. A negative limit keeps every revision.
func (r *reconciler) pruneHistory() []effect.Write {
	limit := int(ptr.Deref(r.Spec.RevisionHistoryLimit, defaultRevisionHistoryLimit))
	if limit < 0 {
		return nil
	}
	inUse := map[string]bool{r.current.PodLabel: true}
	for _, pod := range slices.Concat(r.replicas, r.condemned) {
		inUse[history.RevisionLabel(pod.Pod)] = true
	}
	return r.history.Prune(limit, func(revision *history.Revision) bool { return inUse[revision.PodLabel] })
}
