package scheduling

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// The interfaces below are for Muster's own plugins.

// Events is a set of things that can happen in a cluster and help a pod that does not fit.
type Events uint8

// The events.
const (
	// NodeChanged wakes every waiting pod, whatever rejected it.
	NodeChanged Events = 1 << iota
	PodLeft
	PodArrived
	// ObjectChanged is a change to any other kind that a plugin reads.
	ObjectChanged

	eventCount = iota
	anyEvent   = Events(1<<eventCount - 1)
)

// Waker is a filter plugin that knows what can overturn its rejections. For one
// that does not say, anything can.
type Waker interface {
	WakesOn() Events
}

// Reader is a plugin that reads more of the view than pods and nodes.
type Reader interface {
	Reads() []cluster.Kind
}

// NodeObserver is a plugin that keeps an index of node objects. Either may be nil.
type NodeObserver interface {
	ObserveNode(old, current *corev1.Node)
}

// ResidentObserver is a plugin that keeps an index of the pods on nodes.
type ResidentObserver interface {
	// ObserveResident is told that a pod arrived (1) or left (-1).
	ObserveResident(pod *scheduler.Shape, change int)
}

// NamespaceBound is a tracker that counts only the pods in the namespace of its own.
type NamespaceBound interface {
	BoundToNamespace()
}

// PinSensitive is a filter whose answer about one node depends on which other nodes
// the pod may use, and so cannot be shared among pods pinned to different ones.
type PinSensitive interface {
	PinSensitive()
}

// Mix folds a value into a class. Two different sequences give the same class with
// a chance of 2⁻⁶⁴, and the scheduler checks its pick against every filter anyway.
func Mix(class, value uint64) uint64 {
	// The two are treated differently, since either may itself be a mix of the same things.
	class = (class*0xa0761d6478bd642f + value + 0xe7037ed1a0b428db) * 0x9e3779b97f4a7c15
	return (class ^ class>>32) * 0xd6e8feb86659fd93
}
