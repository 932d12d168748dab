package scheduler

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Placement is a pod and the node that has been chosen for it.
type Placement struct {
	Namespace, Name string
	UID             types.UID
	Shape           *Shape
	Node            string
}

// ReservePlugin keeps books of its own on what placed pods use. It must not block.
type ReservePlugin interface {
	Plugin
	// Reserve is called once a node is chosen. An error sends the pod back to the queue.
	Reserve(Placement) error
	// Unreserve is called if the pod does not get bound after all, whether or not this
	// plugin's Reserve was reached. A panic in it is ignored.
	Unreserve(Placement)
}

// PermitPlugin can hold a pod back from being bound, while its room is kept. It must not block.
type PermitPlugin interface {
	Plugin
	// Permit returns zero to let the pod go on, or else how long in all, from when its node
	// was chosen, it may wait. Until then it is asked again whenever another pod is placed
	// or given up on, and once more at the end. An error sends the pod back to the queue.
	Permit(Placement) (wait time.Duration, err error)
}

// PreBindPlugin does what must be done outside the scheduler before a pod is bound.
type PreBindPlugin interface {
	Plugin
	// PreBind may block and do I/O. It runs on a goroutine of its own, beside the plugin's
	// other methods, and never in a simulation. An error sends the pod back to the queue.
	PreBind(context.Context, Placement) error
}
