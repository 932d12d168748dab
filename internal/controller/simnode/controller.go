// Package simnode plays the kubelet for simulated nodes. They run no containers.
package simnode

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	// Label is "true" on a simulated node. No other node is touched.
	Label = "sim.muster.dev/node"
	// FailedAnnotation is "true" on a simulated node whose kubelet has gone silent.
	FailedAnnotation = "sim.muster.dev/failed"
)

// IsSimulated reports whether the node, which may be nil, is a simulated one.
func IsSimulated(node *corev1.Node) bool { return node != nil && node.Labels[Label] == "true" }

// HasFailed reports whether the node has been told to go silent.
func HasFailed(node *corev1.Node) bool { return node.Annotations[FailedAnnotation] == "true" }

func (c *Controller) isAlive(node *corev1.Node) bool {
	return (IsSimulated(node) || node != nil && c.inherited != nil) && !HasFailed(node)
}

// runsPods is false while the node is not Ready, because node lifecycle then marks
// its pods unready, and the two would undo each other's writes.
func (c *Controller) runsPods(node *corev1.Node) bool {
	return c.isAlive(node) && cluster.NodeReadiness(node) == corev1.ConditionTrue
}

func (c *Controller) managesPod(pod *cluster.Pod) bool {
	return c.runsPods(c.view.Node(pod.NodeName)) && (c.inherited == nil || pod.Deletion != nil || !c.inherited(pod))
}

// Controller is the kubelet of every simulated node.
type Controller struct {
	view          *cluster.View
	addresses     ipAllocator
	renewInterval time.Duration
	// admitted has the exact start of each pod admitted by this process. The API
	// has it only later, and to the second.
	admitted map[types.UID]time.Time
	rejected map[types.UID]rejection
	// inherited is set only for a stand-in.
	inherited func(*cluster.Pod) bool
}

// New returns the controller. Its nodes renew their Leases as a kubelet does, or more
// often if the time after which they would be taken for dead is short.
func New(view *cluster.View, gracePeriod time.Duration) *Controller {
	return &Controller{
		view: view, renewInterval: min(kubeletRenewInterval, gracePeriod/5),
		addresses: newIPAllocator(), admitted: map[types.UID]time.Time{}, rejected: map[types.UID]rejection{},
	}
}

// NewStandIn returns a kubelet for every node of a simulation, real or not. It writes nothing about
// the nodes themselves, and leaves inherited pods as they are until they are deleted.
func NewStandIn(view *cluster.View, inherited func(*cluster.Pod) bool) *Controller {
	c := New(view, 0)
	c.inherited = inherited
	return c
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "kubelet" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind {
	return []cluster.Kind{cluster.KindNode, cluster.KindLease, cluster.KindPod}
}

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, marks *effect.Queue) {
	switch change.Kind {
	case cluster.KindNode:
		c.observeNode(change, marks)
	case cluster.KindLease:
		if change.New == nil {
			marks.Add(cluster.NodeRef(change.Old.GetName()))
		}
	default:
		old, pod := cluster.Versions[*cluster.Pod](change)
		if pod == nil {
			delete(c.admitted, old.UID)
			delete(c.rejected, old.UID)
			c.addresses.release(old.UID)
		} else if !pod.Spec().HostNetwork {
			c.addresses.record(pod.UID, pod.IP)
		}
		if pod == nil || c.managesPod(pod) {
			marks.Add(change.Ref())
		}
	}
}

func (c *Controller) observeNode(change cluster.Change, marks *effect.Queue) {
	old, node := cluster.Versions[*corev1.Node](change)
	if node == nil {
		c.addresses.release(old.UID)
	} else if IsSimulated(node) {
		c.addresses.record(node.UID, nodeAddress(node))
	}
	if IsSimulated(old) || IsSimulated(node) {
		marks.Add(change.Ref())
	}
	if c.runsPods(node) && !c.runsPods(old) {
		for _, pod := range c.view.PodsOn(node.Name) {
			marks.Add(pod.Ref())
		}
	}
}

// Decide implements controller.Controller.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	if key.Kind == cluster.KindNode {
		if node := c.view.Node(key.Name); c.isAlive(node) && c.inherited == nil {
			c.reconcileNode(&d, node, in.Now)
		}
		return d
	}
	if pod := c.view.Pods.Get(key.Namespace, key.Name); pod != nil && c.managesPod(pod) {
		c.reconcilePod(&d, pod, c.view.Node(pod.NodeName), in.Now)
	}
	return d
}
