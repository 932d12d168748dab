package simnode

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/scheduler"
)

const (
	// Label is "true" on a simulated node. The controller that New returns ignores all other nodes.
	Label = "sim.muster.dev/node"
	// FailedAnnotation is "true" on a node whose simulated kubelet has stopped. The node sends no heartbeats, and
	// its pods are neither updated nor terminated.
	FailedAnnotation = "sim.muster.dev/failed"
)

// IsSimulated reports whether the node has the Label. The node may be nil.
func IsSimulated(node *corev1.Node) bool { return node != nil && node.Labels[Label] == "true" }

// HasFailed reports whether the node has the FailedAnnotation. The node must not be nil.
func HasFailed(node *corev1.Node) bool { return node.Annotations[FailedAnnotation] == "true" }

// Controller is the kubelet of every simulated node.
type Controller struct {
	// KeepsRunning, if it is not nil, chooses the pods of Jobs that become ready instead of succeeding.
	KeepsRunning func(*cluster.Pod) bool
	// StopAfter is how long a pod takes to terminate, unless its annotation gives a time above zero.
	StopAfter time.Duration

	view          *cluster.View
	addresses     ipAllocator
	attachments   attachments
	renewInterval time.Duration
	// admitted holds the exact start time of each pod that this controller has admitted. status.startTime reaches
	// the view only later, and is truncated to the second. Without this record, a second pod could be admitted
	// before the first one's status arrives, and be given the same resources.
	admitted map[types.UID]time.Time
	// rejected holds the pods that failed admission. A rejection is final, even if the pod would fit later.
	rejected map[types.UID]*rejection
	// running is a buffer that each admission reuses.
	running []scheduler.Resident
	// inherited is nil unless NewStandIn made the controller.
	inherited func(*cluster.Pod) bool
}

// New returns the kubelet for the nodes that have the Label. gracePeriod is the node monitor grace period, and must
// be positive. Nodes renew their Leases as often as a stock kubelet does, and at least five times in each period.
func New(view *cluster.View, gracePeriod time.Duration) *Controller {
	return &Controller{
		view:          view,
		addresses:     newIPAllocator(),
		attachments:   newAttachments(view),
		renewInterval: min(kubeletRenewInterval, gracePeriod/5),
		admitted:      map[types.UID]time.Time{},
		rejected:      map[types.UID]*rejection{},
	}
}

// NewStandIn returns a kubelet for a simulation of an existing cluster. It runs the pods of every node, with or
// without the Label, and writes no node statuses or Leases. inherited must not be nil. The pods for which it returns
// true keep their existing status until they are deleted.
func NewStandIn(view *cluster.View, inherited func(*cluster.Pod) bool) *Controller {
	c := New(view, 0)
	c.inherited = inherited
	return c
}

// Inherit implements controller.Heir.
func (c *Controller) Inherit(original controller.Controller) {
	from := original.(*Controller)
	c.addresses = from.addresses.fork()
	c.attachments.inherit(&from.attachments)
	maps.Copy(c.admitted, from.admitted)
	maps.Copy(c.rejected, from.rejected)
}

func (c *Controller) isStandIn() bool { return c.inherited != nil }

// managesNode reports whether the controller is the node's kubelet, and has not been told to fail. The node may be nil.
func (c *Controller) managesNode(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	return (IsSimulated(node) || c.isStandIn()) && !HasFailed(node)
}

// runsPods reports whether the controller updates the node's pods. It does not while the node is not Ready. The node
// lifecycle controller marks the pods of an unreachable node as not ready, so the two controllers would keep undoing
// each other's writes.
func (c *Controller) runsPods(node *corev1.Node) bool {
	return c.managesNode(node) && cluster.NodeReadiness(node) == corev1.ConditionTrue
}

func (c *Controller) managesPod(pod *cluster.Pod) bool {
	return pod.NodeName != "" && c.runsPods(c.view.Node(pod.NodeName)) && !c.keepsExistingStatus(pod)
}

func (c *Controller) keepsExistingStatus(pod *cluster.Pod) bool {
	return c.isStandIn() && pod.Deletion == nil && c.inherited(pod)
}

// Name implements controller.Controller.
func (*Controller) Name() string { return "kubelet" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind {
	return []cluster.Kind{
		cluster.KindNode, cluster.KindLease, cluster.KindPod, cluster.KindClaim, cluster.KindVolume, cluster.KindCSIDriver,
	}
}

// Observe implements controller.Controller.
func (c *Controller) Observe(change cluster.Change, queue *effect.Queue) {
	switch change.Kind {
	case cluster.KindNode:
		c.observeNode(change, queue)
		c.attachments.observeNode(change.Ref().Name, queue)
	case cluster.KindLease:
		if change.New == nil {
			queue.Add(cluster.NodeRef(change.Old.GetName()))
		}
	case cluster.KindPod:
		c.observePod(change, queue)
		c.attachments.observePod(change, queue)
	default:
		c.attachments.observeStorage(change, queue)
	}
}

func (c *Controller) observePod(change cluster.Change, queue *effect.Queue) {
	old, pod := cluster.Versions[*cluster.Pod](change)
	if pod == nil {
		delete(c.admitted, old.UID)
		delete(c.rejected, old.UID)
		c.addresses.release(old.UID)
		// The reconcile of a pod that no longer exists cancels its pending requeue.
		queue.Add(change.Ref())
		return
	}
	if !pod.Spec().HostNetwork {
		c.addresses.record(pod.UID, pod.IP)
	}
	if c.managesPod(pod) {
		queue.Add(change.Ref())
	}
}

func (c *Controller) observeNode(change cluster.Change, queue *effect.Queue) {
	old, node := cluster.Versions[*corev1.Node](change)
	if node == nil {
		c.addresses.release(old.UID)
	} else if IsSimulated(node) {
		c.addresses.record(node.UID, internalIP(node))
	}
	if IsSimulated(old) || IsSimulated(node) {
		queue.Add(change.Ref())
	}
	if c.runsPods(node) && !c.runsPods(old) {
		for _, pod := range c.view.PodsOn(node.Name) {
			if !c.keepsExistingStatus(pod) {
				queue.Add(pod.Ref())
			}
		}
	}
}

// Decide implements controller.Controller.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	if key.Kind == cluster.KindNode {
		node := c.view.Node(key.Name)
		if c.managesNode(node) && !c.isStandIn() {
			c.reconcileNode(&d, node, in.Now)
		}
		return d
	}
	pod := c.view.Pods.Get(key.Namespace, key.Name)
	if pod != nil && c.managesPod(pod) {
		c.reconcilePod(&d, pod, c.view.Node(pod.NodeName), in.Now)
	}
	return d
}
