package effect

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Event is a Kubernetes event. Events are best effort: they never delay or fail a write.
type Event struct {
	InvolvedObject cluster.Ref
	// UID is the involved object's.
	UID types.UID
	// Source is the reporting component. If it is empty, the engine fills in the controller's name.
	Source string
	// Type is Normal or Warning.
	Type    string
	Reason  string
	Message string
	// Milestone marks an event that happens once. It bypasses the aggregation and rate limit of repeated events.
	Milestone bool
	// Next, if set, is recorded along with this one.
	Next *Event
}

// ReasonScheduled is the reason of the event that follows a bind.
const ReasonScheduled = "Scheduled"

// Chain marks the events as milestones and links them, so that one write can record them all. It returns the
// first, or nil.
func Chain(events []*Event) (first *Event) {
	for _, event := range slices.Backward(events) {
		event.Milestone = true
		event.Next = first
		first = event
	}
	return first
}

// Normal is an event about something that went as planned.
func Normal(about cluster.Object, reason, message string) *Event {
	return &Event{
		InvolvedObject: cluster.RefOf(about),
		UID:            about.GetUID(),
		Type:           corev1.EventTypeNormal,
		Reason:         reason,
		Message:        message,
	}
}

// Warning is an event about something that needs attention.
func Warning(about cluster.Object, reason, message string) *Event {
	event := Normal(about, reason, message)
	event.Type = corev1.EventTypeWarning
	return event
}
