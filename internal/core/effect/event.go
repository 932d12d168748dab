package effect

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Event is a Kubernetes event. Events are best effort: none holds up or fails a decision.
type Event struct {
	InvolvedObject cluster.Ref
	UID            types.UID
	// Source is the component that the event is from. If it is empty, the engine
	// fills in the controller's.
	Source  string
	Type    string
	Reason  string
	Message string
	// Milestone marks an event that is told once, and must not be thinned out with those that repeat.
	Milestone bool
	// Next, if set, is recorded along with this one.
	Next *Event
}

// ReasonScheduled is that of the event that follows a bind.
const ReasonScheduled = "Scheduled"

// Chain links milestones, for a write that does several things. It returns the first, or nil.
func Chain(events []*Event) (first *Event) {
	for _, event := range slices.Backward(events) {
		event.Milestone, event.Next, first = true, first, event
	}
	return first
}

// Normal is an event about something that went as planned.
func Normal(about cluster.Object, reason, message string) *Event {
	return &Event{InvolvedObject: cluster.RefOf(about), UID: about.GetUID(), Type: corev1.EventTypeNormal, Reason: reason, Message: message}
}

// Warning is an event about something that needs attention.
func Warning(about cluster.Object, reason, message string) *Event {
	event := Normal(about, reason, message)
	event.Type = corev1.EventTypeWarning
	return event
}
