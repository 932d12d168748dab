package nodelifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// startupGracePeriod is the least time that a new node has to report for the first time.
const startupGracePeriod = time.Minute

// heartbeat is a node's last heartbeat, timed by this process as it arrived. The node's
// own clock is never trusted.
type heartbeat struct {
	at time.Time
	// downtime is the engine's total at that time.
	downtime time.Duration
	// leaseReread is set once the Lease has been read again since.
	leaseReread bool
}

func (p *heartbeat) record(change cluster.Change) {
	if change.At.After(p.at) || p.at.IsZero() {
		*p = heartbeat{at: change.At, downtime: change.Downtime}
	}
}

// kubeletPostedStatus reports whether the kubelet wrote the node's status between two versions.
func kubeletPostedStatus(old, node *corev1.Node) bool {
	before, after := cluster.NodeCondition(old, corev1.NodeReady), cluster.NodeCondition(node, corev1.NodeReady)
	return after != nil && (before == nil || !before.LastHeartbeatTime.Equal(&after.LastHeartbeatTime) ||
		before.Status == corev1.ConditionUnknown && after.Status != corev1.ConditionUnknown)
}

// heartbeatDeadline is when the node will have been silent for too long.
func (c *Controller) heartbeatDeadline(node *corev1.Node, p *heartbeat, in controller.Input) time.Time {
	grace := c.gracePeriod
	if cluster.NodeReadiness(node) == "" {
		grace = max(grace, startupGracePeriod)
	}
	last := p.at.Add(in.Downtime - p.downtime)
	if c.simulatedHeartbeat != nil {
		if last = c.simulatedHeartbeat(node); last.IsZero() {
			last = in.Now
		}
	}
	if last.Before(c.zones.recoveredAt) {
		last = c.zones.recoveredAt
	}
	return last.Add(grace)
}

// monitorHeartbeat marks a node Unknown once it has been silent for the grace period.
func (c *Controller) monitorHeartbeat(d *effect.Decision, node *corev1.Node, p *heartbeat, in controller.Input) {
	switch due := c.heartbeatDeadline(node, p, in); {
	case isUnreachable(node), c.simulatedHeartbeat != nil && c.simulatedHeartbeat(node).IsZero():
	case in.Now.Before(due):
		p.leaseReread = false
		d.RequeueAt, d.Periodic = due, c.simulatedHeartbeat == nil
	case !p.leaseReread || in.Failure != nil:
		// The watch may be behind. If the read finds a newer Lease, the view has it
		// by the next decision.
		p.leaseReread = true
		d.Then(effect.Read(cluster.Ref{Kind: cluster.KindLease, Namespace: corev1.NamespaceNodeLease, Name: node.Name}))
		d.RequeueAfterWrites = true
	default:
		var event *effect.Event
		if cluster.NodeReadiness(node) == corev1.ConditionTrue {
			event = effect.Normal(node, "NodeNotReady", "Node "+node.Name+" status is now: NodeNotReady")
		}
		d.Then(effect.PatchStatus(node, effect.Changes{NodeConditions: unknownConditions(node, in.Now)}).IfUnchanged().WithEvents(event, nil))
	}
}

func unknownConditions(node *corev1.Node, now time.Time) []corev1.NodeCondition {
	var conditions []corev1.NodeCondition
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeReady} {
		unknown := corev1.NodeCondition{
			Type: kind, Status: corev1.ConditionUnknown, Reason: "NodeStatusNeverUpdated", Message: "Kubelet never posted node status.",
			LastHeartbeatTime: node.CreationTimestamp, LastTransitionTime: metav1.NewTime(now),
		}
		if old := cluster.NodeCondition(node, kind); old != nil {
			if old.Status == corev1.ConditionUnknown {
				continue
			}
			unknown.Reason, unknown.Message, unknown.LastHeartbeatTime = "NodeStatusUnknown", "Kubelet stopped posting node status.", old.LastHeartbeatTime
		}
		conditions = append(conditions, unknown)
	}
	return conditions
}
