package effect

import (
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Decision is everything that a decider wants done about one key.
type Decision struct {
	// Stages run in order, and the writes of one stage at the same time. No stage
	// starts after one in which a write failed.
	Stages [][]Write
	// Status is sent beside the stages, whatever becomes of them.
	Status *Write
	Events []*Event
	// Enqueue are other keys of the same controller that need deciding.
	Enqueue Queue

	// RequeueAt is when to decide again even if nothing changes. It replaces any earlier wake-up.
	RequeueAt time.Time
	// Periodic marks a wake-up that recurs for ever, such as a heartbeat's, so that a
	// simulation can tell when nothing else is left.
	Periodic bool
	// RequeueAfterWrites asks for another decision as soon as the view shows this one's writes.
	// Writes to objects that the controller observes bring one without it.
	RequeueAfterWrites bool
	// Coalesce says that more changes are on their way, and may be let gather for a
	// moment before the next decision. That is how status writes are coalesced.
	Coalesce bool

	// Waiting says why the key has not reached its goal, if it is not for lack of writes.
	Waiting Reason
}

// Then adds a stage, unless it is empty.
func (d *Decision) Then(writes ...Write) {
	if len(writes) > 0 {
		d.Stages = append(d.Stages, writes)
	}
}

// SlowStart adds the writes in stages of 1, 2, 4 and so on, so that a refusal which
// would hit them all, such as a full quota, costs one request.
func (d *Decision) SlowStart(writes []Write) {
	for size := 1; len(writes) > 0; size *= 2 {
		size = min(size, len(writes))
		d.Then(writes[:size]...)
		writes = writes[size:]
	}
}

// Requeue asks for a wake-up at t, unless t is zero or an earlier one is asked for.
func (d *Decision) Requeue(t time.Time) { d.RequeueAt = Earliest(d.RequeueAt, t) }

// Earliest returns the earlier of two times, of which zero means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Latest returns the later of two times.
func Latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// QueueItem is a key that needs deciding. A higher priority goes first.
type QueueItem struct {
	Key      cluster.Ref
	Priority int32
}

// Queue collects keys that need deciding.
type Queue []QueueItem

// Add marks a key, at the usual priority.
func (m *Queue) Add(key cluster.Ref) { *m = append(*m, QueueItem{Key: key}) }

// Reason is why a decider waits.
type Reason struct {
	Code ReasonCode
	// On is the object that it waits for, if there is one.
	On cluster.Ref
	// Detail is for people.
	Detail string
}

// ReasonCode is the kind of a Reason. The empty code means that nothing is awaited.
type ReasonCode string

// The reason codes.
const (
	Paused          ReasonCode = "Paused"
	StatusPending   ReasonCode = "StatusPending"
	PodsUnavailable ReasonCode = "PodsUnavailable"
	PodsTerminating ReasonCode = "PodsTerminating"
	WriteRefused    ReasonCode = "WriteRefused"
	SchedulingGated ReasonCode = "SchedulingGated"
	Unschedulable   ReasonCode = "Unschedulable"
	NameTaken       ReasonCode = "NameTaken"
	ClaimStale      ReasonCode = "ClaimStale"
	VolumesPending  ReasonCode = "VolumesPending"
	PermitPending   ReasonCode = "PermitPending"
	EvictionsHeld   ReasonCode = "EvictionsHeld"
	LimitReached    ReasonCode = "LimitReached"
	NoNodeSuits     ReasonCode = "NoNodeSuits"
	BackingOff      ReasonCode = "BackingOff"
)

// Failure is a write that did not land.
type Failure struct {
	Write *Write
	Err   error
	// Refused is set if the server would not have the write: quota, admission or
	// permissions, say. Otherwise the view was out of date, or the namespace is
	// going, and there is nothing to tell a user.
	Refused bool
}
