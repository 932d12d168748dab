package nodelifecycle

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// startupGrace is the least time that a new node has to report for the first time.
const startupGrace = time.Minute

// pulse is a node's last heartbeat, timed by this process as it arrived. The node's
// own clock is never trusted.
type pulse struct {
	at time.Time
	// downtime is the engine's total at that time.
	downtime time.Duration
	// checked is set once the Lease has been read again since.
	checked bool
}

func (p *pulse) beat(change cluster.Change) {
	if change.At.After(p.at) || p.at.IsZero() {
		*p = pulse{at: change.At, downtime: change.Downtime}
	}
}

// reportedSince reports whether the kubelet wrote the node's status between two versions.
func reportedSince(old, node *corev1.Node) bool {
	before, after := cluster.NodeCondition(old, corev1.NodeReady), cluster.NodeCondition(node, corev1.NodeReady)
	return after != nil && (before == nil || !before.LastHeartbeatTime.Equal(&after.LastHeartbeatTime) ||
		before.Status == corev1.ConditionUnknown && after.Status != corev1.ConditionUnknown)
}

// silentAt is when the node will have been silent for too long.
func (c *Controller) silentAt(node *corev1.Node, p *pulse, in controller.Input) time.Time {
	grace := c.grace
	if cluster.NodeReadiness(node) == "" {
		grace = max(grace, startupGrace)
	}
	last := p.at.Add(in.Downtime - p.downtime)
	if c.lastHeard != nil {
		if last = c.lastHeard(node); last.IsZero() {
			last = in.Now
		}
	}
	if last.Before(c.zones.lightsOn) {
		last = c.zones.lightsOn
	}
	return last.Add(grace)
}

// checkPulse marks a node Unknown once it has been silent for the grace period.
func (c *Controller) checkPulse(d *effect.Decision, node *corev1.Node, p *pulse, in controller.Input) {
	switch due := c.silentAt(node, p, in); {
	case isSilent(node), c.lastHeard != nil && c.lastHeard(node).IsZero():
	case in.Now.Before(due):
		p.checked = false
		d.RequeueAt, d.Periodic = due, c.lastHeard == nil
	case !p.checked || in.Failure != nil:
		// The watch may be behind. If the read finds a newer Lease, the view has it
		// by the next decision.
		p.checked = true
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
