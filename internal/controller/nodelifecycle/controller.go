package nodelifecycle

import (
	"cmp"
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/overlay"
)

// DefaultGracePeriod is the default node monitor grace period (--node-monitor-grace-period): how long a node may
// send no heartbeat before its conditions are set to Unknown.
const DefaultGracePeriod = 50 * time.Second

// zonesKey is the key under which all zones are reconciled together. No node has an empty name.
var zonesKey = cluster.NodeRef("")

// Controller is the node lifecycle controller.
type Controller struct {
	// MaxToleration caps every pod's tolerationSeconds, for tests that cannot wait. Zero means no cap, and a
	// toleration without tolerationSeconds is never capped. Set it before the controller starts.
	MaxToleration time.Duration

	view        *cluster.View
	gates       controller.Gates
	gracePeriod time.Duration
	// simulatedHeartbeat is nil unless WithoutHeartbeats has been called.
	simulatedHeartbeat func(*corev1.Node) time.Time

	// nodes has an entry for every node in the view, and for each deleted node until it has been reconciled.
	nodes overlay.Map[string, *nodeState]
	zones zones
	// suspects has the nodes that are not Ready or have gone silent. It is kept only for WithoutHeartbeats.
	suspects map[string]bool
	// evictionTimes holds the time at which each pod on a node with a NoExecute taint is due to be evicted.
	evictionTimes map[cluster.Ref]time.Time
	// started is when this controller observed its first node.
	started time.Time
}

// nodeState is what the controller remembers about a node, beyond the Node object.
type nodeState struct {
	// lastSeen is the latest version of the node. The RemovingNode event needs it after the node is deleted.
	lastSeen *corev1.Node
	// registered is true once the RegisteredNode event has been recorded.
	registered bool
	heartbeat  heartbeat
	// mayTaint is true from when the zone's eviction rate allows the NoExecute taint until the node has the taint or
	// recovers. A failed write of the taint is therefore retried without waiting for the rate again.
	mayTaint bool
	// mayEvictOverdue is true once the zone's eviction rate has allowed the eviction of the pods whose
	// tolerationSeconds expired before this controller started.
	mayEvictOverdue bool
	// taintFirstSeen holds, by taint key, when each NoExecute taint without a timeAdded was first observed.
	taintFirstSeen map[string]time.Time
}

// New returns a controller with the given node monitor grace period. Zero means DefaultGracePeriod.
func New(view *cluster.View, gates controller.Gates, gracePeriod time.Duration) *Controller {
	return &Controller{
		view:          view,
		gates:         gates,
		gracePeriod:   cmp.Or(gracePeriod, DefaultGracePeriod),
		zones:         newZones(),
		suspects:      map[string]bool{},
		evictionTimes: map[cluster.Ref]time.Time{},
	}
}

// WithoutHeartbeats makes the controller ask lastHeartbeat about a node instead of timing its Lease and status
// updates, which would be most of a simulation's work. The function returns when the node's heartbeats stopped, or
// the zero time for a healthy node. Which of the two it returns must depend only on the Node object. Call it before the
// controller starts.
func (c *Controller) WithoutHeartbeats(lastHeartbeat func(*corev1.Node) time.Time) {
	c.simulatedHeartbeat = lastHeartbeat
}

// Inherit implements controller.Heir.
func (c *Controller) Inherit(original controller.Controller) {
	from := original.(*Controller)
	c.nodes = from.nodes.Fork()
	c.zones = from.zones.clone()
	c.suspects = maps.Clone(from.suspects)
	c.evictionTimes = maps.Clone(from.evictionTimes)
	c.started = from.started
}

// stateOf returns a node's state for the caller to change, or nil.
func (c *Controller) stateOf(name string) *nodeState {
	return c.nodes.Edit(name, func(state *nodeState) *nodeState { return new(*state) })
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "node-controller" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind {
	return []cluster.Kind{cluster.KindNode, cluster.KindLease, cluster.KindPod}
}

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, queue *effect.Queue) {
	switch change.Kind {
	case cluster.KindLease:
		c.observeLease(change)
	case cluster.KindNode:
		c.observeNode(change, queue)
	default:
		c.observePod(change, queue)
	}
}

// observeLease records a heartbeat. It enqueues nothing, because the node is already requeued for its old
// deadline, and that reconcile finds the new one.
func (c *Controller) observeLease(change cluster.Change) {
	old, lease := cluster.Versions[*coordinationv1.Lease](change)
	state := c.stateOf(change.Ref().Name)
	if state == nil || lease == nil {
		return
	}
	if old == nil || !old.Spec.RenewTime.Equal(lease.Spec.RenewTime) {
		state.heartbeat.record(change)
	}
}

func (c *Controller) observePod(change cluster.Change, queue *effect.Queue) {
	_, pod := cluster.Versions[*cluster.Pod](change)
	if pod == nil {
		delete(c.evictionTimes, change.Ref())
		return
	}
	if pod.NodeName == "" {
		return
	}
	node := c.view.Node(pod.NodeName)
	if isUnreachable(node) || len(noExecuteTaints(node)) > 0 {
		queue.Add(change.Ref())
	}
}

func (c *Controller) observeNode(change cluster.Change, queue *effect.Queue) {
	old, node := cluster.Versions[*corev1.Node](change)
	name := change.Ref().Name
	queue.Add(change.Ref())
	if node != nil {
		if old == nil {
			c.nodes.Set(name, &nodeState{})
			c.started = effect.Earliest(c.started, change.At)
		}
		state := c.stateOf(name)
		state.lastSeen = node
		// A node that is observed for the first time gets a full grace period.
		if old == nil || kubeletPostedStatus(old, node) {
			state.heartbeat.record(change)
		}
		state.recordTaints(noExecuteTaints(node), change.At)
	}
	c.countInZone(old, -1)
	c.countInZone(node, 1)
	zonesChanged := c.zones.observe(old, node)
	if zonesChanged {
		queue.Add(zonesKey)
	}
	becameUnreachable := isUnreachable(node) && !isUnreachable(old)
	if becameUnreachable || !sameNoExecuteTaints(old, node) {
		c.enqueuePods(name, queue)
	}
}

func (c *Controller) enqueuePods(nodeName string, queue *effect.Queue) {
	for _, pod := range c.view.PodsOn(nodeName) {
		queue.Add(pod.Ref())
	}
}

// Decide implements controller.Controller.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	switch {
	case key == zonesKey:
		c.reconcileZones(&d, in)
	case key.Kind == cluster.KindNode:
		c.reconcileNode(&d, key.Name, in)
	default:
		if pod := c.view.Pods.Get(key.Namespace, key.Name); pod != nil {
			c.reconcilePod(&d, pod, in.Now)
		}
	}
	return d
}

func (c *Controller) reconcileNode(d *effect.Decision, name string, in controller.Input) {
	state := c.stateOf(name)
	if state == nil {
		return
	}
	addEvent := func(reason, message string) {
		d.Events = append(d.Events, effect.Normal(state.lastSeen, reason, "Node "+name+" event: "+message))
	}
	node := c.view.Node(name)
	if node == nil {
		addEvent("RemovingNode", "Removing Node "+name+" from Controller")
		c.nodes.Delete(name)
		return
	}
	if !state.registered {
		addEvent("RegisteredNode", "Registered Node "+name+" in Controller")
		state.registered = true
	}

	c.monitorHeartbeat(d, node, &state.heartbeat, in)
	if len(d.Stages) > 0 {
		// The taints depend on the conditions, which may be about to change.
		return
	}
	if !isDown(node) || hasEvictionTaint(node) {
		state.mayTaint = false
	}
	rules := append(conditionTaints(node), c.evictionTaints(node, state)...)
	d.Then(patchTaintsAndLabels(node, rules, in.Now)...)
}

// isUnreachable reports whether the node's Ready condition is Unknown. The node may be nil.
func isUnreachable(node *corev1.Node) bool {
	return node != nil && cluster.NodeReadiness(node) == corev1.ConditionUnknown
}

// isDown reports whether the node has a Ready condition that is False or Unknown. The node may be nil.
func isDown(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	readiness := cluster.NodeReadiness(node)
	return readiness != corev1.ConditionTrue && readiness != ""
}
