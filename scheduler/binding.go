package scheduler

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Placement is a pod and the node that the scheduler has chosen for it.
type Placement struct {
	// Namespace, Name and UID identify the pod.
	Namespace, Name string
	UID             types.UID
	// Shape is the pod's shape, which must not be modified.
	Shape *Shape
	// Node is the name of the node.
	Node string
}

// ReservePlugin keeps its own record of what pods use, from the moment that their node is chosen. It corresponds
// to kube-scheduler's Reserve extension point. Its methods must not block.
type ReservePlugin interface {
	Plugin
	// Reserve is called when a node has been chosen, before the next pod is scheduled. After an error or a panic,
	// the remaining plugins are skipped, and the pod is scheduled again after a backoff.
	Reserve(Placement) error
	// Unreserve is called if the pod does not get bound to that node: a plugin or the binding failed, or the pod was
	// deleted or bound elsewhere. It is called on every reserve plugin, in reverse order, even if the plugin's
	// Reserve failed or was skipped. A panic in it is ignored.
	Unreserve(Placement)
}

// PermitPlugin can delay or deny the binding of a pod. While the pod waits, its resources on the node stay
// reserved. It corresponds to kube-scheduler's Permit extension point, but is polled. Permit must not block.
type PermitPlugin interface {
	Plugin
	// Permit returns zero to allow the binding. Otherwise it returns the longest that the pod may wait, measured
	// from when its node was chosen.
	//
	// While any plugin makes the pod wait, every plugin is asked again whenever another pod is reserved or
	// unreserved, and once more when the time is up. After an error, a panic or a timeout, the pod is unreserved,
	// and is scheduled again after a backoff.
	Permit(Placement) (wait time.Duration, err error)
}

// PreBindPlugin does work outside the scheduler that must be complete before a pod is bound. It corresponds to
// kube-scheduler's PreBind extension point.
type PreBindPlugin interface {
	Plugin
	// PreBind may block and do I/O, and should return when the context ends. It runs on its own goroutine,
	// concurrently with the plugin's other methods and with PreBind for other pods. For one pod, the plugins run
	// one after another. A simulation, such as "muster plan", never calls it.
	//
	// After an error or a panic, the pod is unreserved, and is scheduled again after a backoff.
	PreBind(context.Context, Placement) error
}
