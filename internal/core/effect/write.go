// Package effect describes what deciders want done, as plain values.
package effect

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Verb is what a Write does.
type Verb uint8

// The verbs. Each may be repeated without harm, which is what makes a lost answer safe.
const (
	VerbCreate Verb = iota + 1
	VerbPatch
	VerbPatchStatus
	VerbDelete
	VerbBind
	// VerbRead changes nothing, but holds its key until the view has caught up with what it read.
	VerbRead
	// VerbConfirm is a read that fails unless the object is there, with that UID, and not being deleted.
	VerbConfirm
	// VerbCall is a Call to something other than the API server.
	VerbCall
)

func (v Verb) String() string {
	return [...]string{"none", "create", "patch", "patch status of", "delete", "bind", "read", "confirm", "call"}[v]
}

// Write is one request to the API server.
type Write struct {
	Verb Verb
	Ref  cluster.Ref
	// UID and Seen are the UID and resourceVersion that the decider saw.
	UID             types.UID
	ResourceVersion string

	// Object is what to create. It may share memory with the view, so it is read-only.
	Object cluster.APIObject
	// Changes are what to patch, if Precondition holds. Generation is the one that SameGeneration requires.
	Changes      *Changes
	Precondition Precondition
	Generation   int64
	// Node is where to bind.
	Node string
	// Call is what to call.
	Call *Call
	// GraceSeconds and Propagation override the defaults of a delete.
	GraceSeconds *int64
	Propagation  *metav1.DeletionPropagation

	// OnSuccess is recorded once the write has landed, and OnRefusal, with the
	// server's words after its message, if the server turns it down.
	OnSuccess, OnRefusal *Event
}

func (w *Write) String() string { return fmt.Sprintf("%s %s", w.Verb, w.Ref) }

// Mutates reports whether the write may change an object.
func (w *Write) Mutates() bool {
	return w.Verb != VerbRead && w.Verb != VerbConfirm && w.Verb != VerbCall
}

// WithEvents returns the write with events for its two outcomes; either may be nil.
func (w Write) WithEvents(success, refusal *Event) Write {
	w.OnSuccess, w.OnRefusal = success, refusal
	return w
}

func writeTo(verb Verb, object cluster.Object) Write {
	return Write{Verb: verb, Ref: cluster.RefOf(object), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}

// Create creates an object, which must have a name.
func Create(object cluster.APIObject) Write {
	return Write{Verb: VerbCreate, Ref: cluster.RefOf(object), Object: object}
}

// Delete deletes this very object, and no later one of its name.
func Delete(object cluster.Object) Write { return writeTo(VerbDelete, object) }

// Bind assigns a pod to a node.
func Bind(pod *cluster.Pod, node string) Write {
	w := writeTo(VerbBind, pod)
	w.Node = node
	return w
}

// Read reads an object from the API server itself.
func Read(ref cluster.Ref) Write { return Write{Verb: VerbRead, Ref: ref} }

// Confirm checks with the API server itself that an object is still there.
func Confirm(object cluster.Object) Write { return writeTo(VerbConfirm, object) }
