package nodelifecycle

import (
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// evictionReason is the reason of the DisruptionTarget condition that a pod gets before taint-based eviction.
const evictionReason = "DeletionByTaintManager"

// reconcilePod marks a pod on an unreachable node as not ready, and performs taint-based eviction.
func (c *Controller) reconcilePod(d *effect.Decision, pod *cluster.Pod, now time.Time) {
	node := c.view.Node(pod.NodeName)
	if isUnreachable(node) && pod.Ready {
		notReady := effect.SetPodCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}, now)
		d.Status = new(notReady.WithEvents(effect.Warning(pod, "NodeNotReady", "Node is not ready"), nil))
	}

	evictAt, mustEvict := c.evictionTime(pod, node, now)
	if !mustEvict {
		c.cancelEviction(d, pod)
		return
	}
	c.evictionTimes[pod.Ref()] = evictAt
	switch {
	case now.Before(evictAt):
		d.RequeueAt = evictAt
	case evictAt.Before(c.started) && !c.nodes.Get(node.Name).mayEvictOverdue:
		// After a long time without a controller, the pods of many nodes can be overdue at once. They wait for the
		// zone's eviction rate, so that starting the controller does not evict them all together.
		c.zones.addOverdue(node.Name)
		d.Enqueue.Add(zonesKey)
	default:
		evict(d, pod, now)
	}
}

// cancelEviction forgets the pod's eviction time, if it has one.
func (c *Controller) cancelEviction(d *effect.Decision, pod *cluster.Pod) {
	_, wasScheduled := c.evictionTimes[pod.Ref()]
	delete(c.evictionTimes, pod.Ref())
	if wasScheduled && pod.Deletion == nil {
		d.Events = append(d.Events, evictionEvent(pod, "Cancelling deletion of Pod "))
	}
}

// evict gives the pod the DisruptionTarget condition and then deletes it. As in stock, it does not use the Eviction
// API, so PodDisruptionBudgets do not apply.
func evict(d *effect.Decision, pod *cluster.Pod, now time.Time) {
	if pod.Disruption != evictionReason {
		condition := corev1.PodCondition{
			Type:               corev1.DisruptionTarget,
			Status:             corev1.ConditionTrue,
			ObservedGeneration: pod.Generation,
			Reason:             evictionReason,
			Message:            "Taint manager: deleting due to NoExecute taint",
		}
		d.Then(effect.SetPodCondition(pod, condition, now))
	}
	d.Then(effect.Delete(pod).WithEvents(evictionEvent(pod, "Marking for deletion Pod "), nil))
}

func evictionEvent(pod *cluster.Pod, messagePrefix string) *effect.Event {
	event := effect.Normal(pod, "TaintManagerEviction", messagePrefix+pod.GetNamespace()+"/"+pod.Name)
	event.Source = "taint-eviction-controller"
	return event
}

// evictionTime returns the earliest time at which the pod stops tolerating one of the node's NoExecute taints.
// mustEvict is false if the pod tolerates all of them forever, or is already terminating. The node may be nil.
func (c *Controller) evictionTime(pod *cluster.Pod, node *corev1.Node, now time.Time) (evictAt time.Time, mustEvict bool) {
	if pod.Deletion != nil {
		return time.Time{}, false
	}
	toleratesAll := true
	for _, taint := range noExecuteTaints(node) {
		start := c.tolerationStart(pod, node, &taint, now)
		expiresAt := c.expiry(pod, &taint, start)
		if expiresAt.IsZero() {
			continue
		}
		if c.gates.EvictFromTaintTime && isEvictionTaint(taint) {
			// The node may have had the other eviction taint since the start, and the pod may tolerate that for longer.
			// It is evicted once it has outstayed this toleration since the last swing, or both since the start.
			afterSwing := c.expiry(pod, &taint, effect.Latest(start, lastSwing(node, taint)))
			afterOther := c.expiry(pod, otherEvictionTaint(taint), start)
			expiresAt = effect.Latest(expiresAt, effect.Earliest(afterSwing, afterOther))
		}
		toleratesAll = toleratesAll && cluster.TolerationFor(pod.Spec().Tolerations, &taint) != nil
		evictAt = effect.Earliest(evictAt, expiresAt)
		mustEvict = true
	}
	// Without EvictFromTaintTime the controller behaves as stock does: it keeps the time that it first computed for
	// the pod, unless there is a taint that the pod does not tolerate at all.
	scheduledAt, isScheduled := c.evictionTimes[pod.Ref()]
	if !c.gates.EvictFromTaintTime && isScheduled && mustEvict && toleratesAll {
		return scheduledAt, true
	}
	return evictAt, mustEvict
}

// expiry returns when the pod stops tolerating a taint, counted from start. It is zero if the pod never does.
func (c *Controller) expiry(pod *cluster.Pod, taint *corev1.Taint, start time.Time) time.Time {
	toleration := cluster.TolerationFor(pod.Spec().Tolerations, taint)
	switch {
	case toleration == nil:
		return start
	case toleration.TolerationSeconds == nil:
		return time.Time{}
	default:
		return start.Add(c.tolerationDuration(*toleration.TolerationSeconds))
	}
}

// tolerationDuration converts tolerationSeconds. A negative value means zero, and a huge value is capped so that the
// duration cannot overflow.
func (c *Controller) tolerationDuration(tolerationSeconds int64) time.Duration {
	duration := time.Duration(min(max(tolerationSeconds, 0), math.MaxInt32)) * time.Second
	if c.MaxToleration != 0 {
		return min(duration, c.MaxToleration)
	}
	return duration
}

// tolerationStart returns the time from which tolerationSeconds counts. In stock, that is the current time. With
// EvictFromTaintTime, it is when the taint was added or when the pod arrived on the node, whichever is later.
func (c *Controller) tolerationStart(pod *cluster.Pod, node *corev1.Node, taint *corev1.Taint, now time.Time) time.Time {
	if !c.gates.EvictFromTaintTime {
		return now
	}
	taintAdded := c.nodes.Get(node.Name).taintFirstSeen[taint.Key]
	if taint.TimeAdded != nil {
		taintAdded = taint.TimeAdded.Time
	}
	podArrived := max(pod.Bound, pod.Created).Time()
	return effect.Latest(podArrived, taintAdded)
}

// recordTaints updates taintFirstSeen from the node's current NoExecute taints. A taint that is removed and added
// again gets a new time.
func (s *nodeState) recordTaints(taints []corev1.Taint, now time.Time) {
	var firstSeen map[string]time.Time
	for _, taint := range taints {
		if taint.TimeAdded != nil {
			continue
		}
		if firstSeen == nil {
			firstSeen = map[string]time.Time{}
		}
		firstSeen[taint.Key] = effect.Earliest(s.taintFirstSeen[taint.Key], now)
	}
	s.taintFirstSeen = firstSeen
}
