package nodelifecycle

import (
	"cmp"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

const evictionReason = "DeletionByTaintManager"

func (s *nodeState) recordTaints(taints []corev1.Taint, now time.Time) {
	var seen map[string]time.Time
	for _, taint := range taints {
		if taint.TimeAdded == nil {
			if seen == nil {
				seen = map[string]time.Time{}
			}
			seen[taint.Key] = effect.Earliest(s.taintFirstSeen[taint.Key], now)
		}
	}
	s.taintFirstSeen = seen
}

func (c *Controller) reconcilePod(d *effect.Decision, pod *cluster.Pod, now time.Time) {
	node := c.view.Node(pod.NodeName)
	if isUnreachable(node) && pod.Ready {
		d.Status = new(effect.SetPodCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}, now).
			WithEvents(effect.Warning(pod, "NodeNotReady", "Node is not ready"), nil))
	}
	_, wasScheduled := c.evictions[pod.Ref()]
	due, doomed := c.evictionTime(pod, node, now)
	if !doomed {
		delete(c.evictions, pod.Ref())
		if wasScheduled && pod.Deletion == nil {
			d.Events = append(d.Events, evictionEvent(pod, "Cancelling deletion of Pod "))
		}
		return
	}
	c.evictions[pod.Ref()] = due
	switch {
	case now.Before(due):
		d.RequeueAt = due
	case due.Before(c.started) && !c.nodes[node.Name].mayEvictOverdue:
		c.zones.overdue[node.Name], c.zones.queues = true, nil
		d.Enqueue.Add(zonesKey)
	default:
		if pod.Disruption != evictionReason {
			d.Then(effect.SetPodCondition(pod, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, ObservedGeneration: pod.Generation,
				Reason: evictionReason, Message: "Taint manager: deleting due to NoExecute taint",
			}, now))
		}
		d.Then(effect.Delete(pod).WithEvents(evictionEvent(pod, "Marking for deletion Pod "), nil))
	}
}

func evictionEvent(pod *cluster.Pod, message string) *effect.Event {
	event := effect.Normal(pod, "TaintManagerEviction", message+pod.GetNamespace()+"/"+pod.Name)
	event.Source = "taint-eviction-controller"
	return event
}

// evictionTime returns when the first of the pod's tolerations runs out, if any does.
func (c *Controller) evictionTime(pod *cluster.Pod, node *corev1.Node, now time.Time) (due time.Time, doomed bool) {
	if pod.Deletion != nil {
		return due, false
	}
	untolerated := false
	for _, taint := range noExecuteTaints(node) {
		var stay time.Duration
		switch toleration := cluster.TolerationFor(pod.Spec().Tolerations, &taint); {
		case toleration == nil:
			untolerated = true
		case toleration.TolerationSeconds == nil:
			continue
		default:
			stay = time.Duration(min(max(*toleration.TolerationSeconds, 0), math.MaxInt32)) * time.Second
			stay = min(stay, cmp.Or(c.LongestToleration, stay))
		}
		due, doomed = effect.Earliest(due, c.tolerationStart(pod, node, &taint, now).Add(stay)), true
	}
	// Stock counts from when it first saw the pod under a taint, and then sticks to that.
	if first, scheduled := c.evictions[pod.Ref()]; scheduled && doomed && !untolerated && !c.gates.EvictFromTaintTime {
		return first, true
	}
	return due, doomed
}

// tolerationStart is when the pod and the taint were first on the node together.
func (c *Controller) tolerationStart(pod *cluster.Pod, node *corev1.Node, taint *corev1.Taint, now time.Time) time.Time {
	if !c.gates.EvictFromTaintTime {
		return now
	}
	since := c.nodes[node.Name].taintFirstSeen[taint.Key]
	if taint.TimeAdded != nil {
		since = taint.TimeAdded.Time
	}
	if arrived := max(pod.Bound, pod.Created).Time(); arrived.After(since) {
		return arrived
	}
	return since
}
