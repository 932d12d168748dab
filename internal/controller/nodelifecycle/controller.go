// Package nodelifecycle notices nodes that fail, taints them, and evicts the pods that
// do not tolerate a taint.
package nodelifecycle

import (
	"cmp"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// DefaultGracePeriod is how long a node may be silent before it is taken for dead.
const DefaultGracePeriod = 50 * time.Second

// zonesKey is the key under which all zones are judged together. The others are nodes and pods.
var zonesKey = cluster.NodeRef("")

// Controller is the node lifecycle controller.
type Controller struct {
	view        *cluster.View
	gates       controller.Gates
	gracePeriod time.Duration
	// LongestToleration, if set, cuts tolerationSeconds short, for tests that cannot wait.
	LongestToleration time.Duration
	// simulatedHeartbeat is set only in a simulation without heartbeats.
	simulatedHeartbeat func(*corev1.Node) time.Time

	nodes map[string]*nodeState
	zones zones
	// evictions has the time at which each pod under a NoExecute taint is to go.
	evictions map[cluster.Ref]time.Time
	// started is when this process first heard of a node.
	started time.Time
}

// nodeState is what is known of a node beyond its object.
type nodeState struct {
	// lastSeen is the object as last seen, for an event after it has gone.
	lastSeen   *corev1.Node
	registered bool
	heartbeat  heartbeat
	// mayTaint is set when the zone's rate has let the node be tainted NoExecute.
	mayTaint bool
	// mayEvictOverdue lets go the pods whose time under a taint ran out before this process started.
	mayEvictOverdue bool
	// taintFirstSeen has when each NoExecute taint without a timeAdded was first seen.
	taintFirstSeen map[string]time.Time
}

// New returns the controller. A grace period of zero means the default.
func New(view *cluster.View, gates controller.Gates, grace time.Duration) *Controller {
	return &Controller{
		view: view, gates: gates, gracePeriod: cmp.Or(grace, DefaultGracePeriod),
		nodes: map[string]*nodeState{}, zones: newZones(), evictions: map[cluster.Ref]time.Time{},
	}
}

// WithoutHeartbeats is for a simulation, which is spared most of its work if the controller is
// simply told when a node fell silent. That is the zero time for one that has not.
func (c *Controller) WithoutHeartbeats(lastHeard func(*corev1.Node) time.Time) {
	c.simulatedHeartbeat = lastHeard
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "node-controller" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind {
	return []cluster.Kind{cluster.KindNode, cluster.KindLease, cluster.KindPod}
}

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, marks *effect.Queue) {
	switch change.Kind {
	case cluster.KindLease:
		old, lease := cluster.Versions[*coordinationv1.Lease](change)
		if state := c.nodes[change.Ref().Name]; state != nil && lease != nil && (old == nil || !old.Spec.RenewTime.Equal(lease.Spec.RenewTime)) {
			state.heartbeat.record(change)
		}
	case cluster.KindNode:
		c.observeNode(change, marks)
	default:
		if _, pod := cluster.Versions[*cluster.Pod](change); pod == nil {
			delete(c.evictions, change.Ref())
		} else if affectsPods(c.view.Node(pod.NodeName)) {
			marks.Add(change.Ref())
		}
	}
}

func noExecuteTaints(node *corev1.Node) []corev1.Taint {
	if node == nil || len(node.Spec.Taints) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectNoExecute })
}

func isUnreachable(node *corev1.Node) bool {
	return node != nil && cluster.NodeReadiness(node) == corev1.ConditionUnknown
}

func affectsPods(node *corev1.Node) bool {
	return isUnreachable(node) || len(noExecuteTaints(node)) > 0
}

func (c *Controller) observeNode(change cluster.Change, marks *effect.Queue) {
	old, node := cluster.Versions[*corev1.Node](change)
	name := change.Ref().Name
	marks.Add(change.Ref())
	if node != nil {
		if old == nil {
			c.nodes[name] = &nodeState{}
			c.started = effect.Earliest(c.started, change.At)
		}
		state := c.nodes[name]
		state.lastSeen = node
		if old == nil || kubeletPostedStatus(old, node) {
			state.heartbeat.record(change)
		}
		state.recordTaints(noExecuteTaints(node), change.At)
	}
	if c.zones.observe(old, node) {
		marks.Add(zonesKey)
	}
	sameTaint := func(a, b corev1.Taint) bool {
		return a.Key == b.Key && a.Value == b.Value && a.TimeAdded.Equal(b.TimeAdded)
	}
	if isUnreachable(node) && !isUnreachable(old) || !slices.EqualFunc(noExecuteTaints(old), noExecuteTaints(node), sameTaint) {
		c.enqueuePods(name, marks)
	}
}

func (c *Controller) enqueuePods(node string, marks *effect.Queue) {
	for _, pod := range c.view.PodsOn(node) {
		marks.Add(pod.Ref())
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
	node, state := c.view.Node(name), c.nodes[name]
	announce := func(reason, what string) {
		d.Events = append(d.Events, effect.Normal(state.lastSeen, reason, "Node "+name+" event: "+what))
	}
	switch {
	case state == nil:
		return
	case node == nil:
		announce("RemovingNode", "Removing Node "+name+" from Controller")
		delete(c.nodes, name)
		return
	case !state.registered:
		announce("RegisteredNode", "Registered Node "+name+" in Controller")
		state.registered = true
	}
	if c.monitorHeartbeat(d, node, &state.heartbeat, in); len(d.Stages) == 0 {
		d.Then(patchTaintsAndLabels(node, append(conditionTaints(node), c.evictionTaints(node, state)...), in.Now)...)
	}
}
