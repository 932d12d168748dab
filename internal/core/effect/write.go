// Package effect describes what a controller wants done, as plain values: writes to the API server, outside calls,
// events and requeues. The engine and a driver carry them out. Start with [Decision], and then [Write].
package effect

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Verb is what a Write does.
type Verb uint8

// The verbs. A request to the API server can be repeated without harm, so the engine may send it again if its
// response is lost.
const (
	VerbCreate Verb = iota + 1
	VerbPatch
	VerbPatchStatus
	VerbDelete
	VerbBind
	// VerbRead changes nothing, but its key is not reconciled again until the view has caught up with what it read.
	VerbRead
	// VerbConfirm is a read that fails unless the object exists with the same UID and is not terminating.
	VerbConfirm
	// VerbCall is a Call to something other than the API server.
	VerbCall
)

var verbNames = [...]string{"none", "create", "patch", "patch status of", "delete", "bind", "read", "confirm", "call"}

func (v Verb) String() string { return verbNames[v] }

// Write is one entry of a stage: usually a request that changes an object, but also a read or an outside call.
// The functions of this package make them, and set the fields that the verb needs.
type Write struct {
	Verb Verb
	Ref  cluster.Ref
	// UID and ResourceVersion are those of the object that the decider saw. They are empty for a create or a read.
	UID             types.UID
	ResourceVersion string

	// Object is what to create. It may share memory with the view, so it is read-only.
	Object cluster.APIObject
	// Changes are what to patch, if Precondition holds. Generation is the one that SameGeneration requires.
	Changes      *Changes
	Precondition Precondition
	Generation   int64
	// Node is the node to bind the pod to.
	Node string
	// Call is what to call.
	Call *Call
	// GraceSeconds and Propagation override the defaults of a delete, if they are set.
	GraceSeconds *int64
	Propagation  *metav1.DeletionPropagation

	// Independent lets the later stages run even if this write fails.
	Independent bool

	// OnSuccess, if set, is recorded once the write has been applied.
	OnSuccess *Event
	// OnRefusal, if set, is recorded if the write is refused, with the error appended to its message.
	OnRefusal *Event
}

func (w *Write) String() string {
	if w.Call != nil {
		return fmt.Sprintf("call %s for %s", w.Call.Request, w.Ref)
	}
	return fmt.Sprintf("%s %s", w.Verb, w.Ref)
}

// Mutates reports whether the write may change an object.
func (w *Write) Mutates() bool {
	return w.Verb != VerbRead && w.Verb != VerbConfirm && w.Verb != VerbCall
}

// WithEvents returns the write with events for its two outcomes; either may be nil.
func (w Write) WithEvents(success, refusal *Event) Write {
	w.OnSuccess = success
	w.OnRefusal = refusal
	return w
}

func writeTo(verb Verb, object cluster.Object) Write {
	return Write{Verb: verb, Ref: cluster.RefOf(object), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}

// Create creates an object. It must have a name: with generateName, a create that was sent twice would make two objects.
func Create(object cluster.APIObject) Write {
	return Write{Verb: VerbCreate, Ref: cluster.RefOf(object), Object: object}
}

// Delete deletes an object. Its UID is a precondition, so a new object with the same name is safe.
func Delete(object cluster.Object) Write { return writeTo(VerbDelete, object) }

// Bind assigns a pod to a node. The pod's UID is a precondition.
func Bind(pod *cluster.Pod, node string) Write {
	w := writeTo(VerbBind, pod)
	w.Node = node
	return w
}

// Read reads an object from the API server, bypassing the view.
func Read(ref cluster.Ref) Write { return Write{Verb: VerbRead, Ref: ref} }

// Confirm checks with the API server that an object still exists. The later stages run only if it does.
func Confirm(object cluster.Object) Write { return writeTo(VerbConfirm, object) }
