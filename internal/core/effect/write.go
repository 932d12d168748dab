// Package effect describes what deciders want done, as plain values.
package effect

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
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
	// VerbPreBind calls a scheduler plugin, not the API server. A simulation skips it.
	VerbPreBind
)

func (v Verb) String() string {
	return [...]string{"none", "create", "patch", "patch status of", "delete", "bind", "read", "confirm", "prebind"}[v]
}

// Write is one request to the API server.
type Write struct {
	Verb Verb
	Ref  cluster.Ref
	// UID and Seen are the UID and resourceVersion that the decider saw.
	UID             types.UID
	ResourceVersion string

	// Object is what to create. It may share memory with the view, so it is read-only.
	Object    cluster.APIObject
	Patch     []byte
	PatchType types.PatchType
	// Node is where to bind.
	Node string
	// Hook is the plugin to call.
	Hook *Hook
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
	return w.Verb != VerbRead && w.Verb != VerbConfirm && w.Verb != VerbPreBind
}

// WithEvents returns the write with events for its two outcomes; either may be nil.
func (w Write) WithEvents(success, refusal *Event) Write {
	w.OnSuccess, w.OnRefusal = success, refusal
	return w
}

func on(verb Verb, object cluster.Object) Write {
	return Write{Verb: verb, Ref: cluster.RefOf(object), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}

// Create creates an object, which must have a name.
func Create(object cluster.APIObject) Write {
	return Write{Verb: VerbCreate, Ref: cluster.RefOf(object), Object: object}
}

// Delete deletes this very object, and no later one of its name.
func Delete(object cluster.Object) Write { return on(VerbDelete, object) }

// Bind assigns a pod to a node.
func Bind(pod *cluster.Pod, node string) Write {
	w := on(VerbBind, pod)
	w.Node = node
	return w
}

// Hook is a call of a PreBind plugin.
type Hook struct {
	Plugin    scheduler.PreBindPlugin
	Placement scheduler.Placement
}

// PreBind calls a plugin about a pod.
func PreBind(pod *cluster.Pod, plugin scheduler.PreBindPlugin, placement scheduler.Placement) Write {
	w := on(VerbPreBind, pod)
	w.Hook = &Hook{plugin, placement}
	return w
}

// Read reads an object from the API server itself.
func Read(ref cluster.Ref) Write { return Write{Verb: VerbRead, Ref: ref} }

// Confirm checks with the API server itself that an object is still there.
func Confirm(object cluster.Object) Write { return on(VerbConfirm, object) }

// Fields is a JSON object in a patch. A nil value removes the field.
type Fields map[string]any

// Patch merges fields into this very object. Lists are replaced whole.
func Patch(object cluster.Object, fields Fields) Write {
	return patch(VerbPatch, object, types.MergePatchType, fields)
}

// Annotate sets annotations of this very object.
func Annotate(object cluster.Object, annotations Fields) Write {
	return Patch(object, Fields{"metadata": Fields{"annotations": annotations}})
}

// PatchLists is Patch with the lists that have a merge key merged, not replaced.
func PatchLists(object cluster.Object, fields Fields) Write {
	return patch(VerbPatch, object, types.StrategicMergePatchType, fields)
}

// PatchStatus merges fields into the object's status, and conditions by their type.
func PatchStatus[Status any](object cluster.Object, status Status) Write {
	return patch(VerbPatchStatus, object, types.StrategicMergePatchType, Fields{"status": status})
}

// SetPodCondition gives a pod a condition that changes now.
func SetPodCondition(pod *cluster.Pod, condition corev1.PodCondition, now time.Time) Write {
	condition.LastTransitionTime = metav1.NewTime(now)
	return PatchStatus(pod, corev1.PodStatus{Conditions: []corev1.PodCondition{condition}})
}

// ChangeStatus writes the fields in which two statuses differ, which leaves alone any
// field that this build does not know. Annotations, if any, are set along with it.
func ChangeStatus[Status any](object cluster.Object, old, current *Status, annotations map[string]string) Write {
	difference, before, after := Fields{}, reflect.ValueOf(old).Elem(), reflect.ValueOf(current).Elem()
	for i := range after.NumField() {
		if !reflect.DeepEqual(before.Field(i).Addr().Interface(), after.Field(i).Addr().Interface()) {
			difference[JSONName(after.Type().Field(i))] = after.Field(i).Interface()
		}
	}
	fields := Fields{"status": difference}
	if len(annotations) > 0 {
		fields["metadata"] = Fields{"annotations": annotations}
	}
	return patch(VerbPatchStatus, object, types.MergePatchType, fields)
}

// IfUnchanged makes a merge patch fail unless the object is as the decider saw it.
// A patch that replaces a list that others write to needs this.
func (w Write) IfUnchanged() Write {
	guarded, err := jsonpatch.MergeMergePatches(w.Patch, encode(Fields{"metadata": Fields{"resourceVersion": w.ResourceVersion}}))
	if err != nil {
		panic(err) // both sides were encoded by this package
	}
	w.Patch = guarded
	return w
}

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// Set is the operation that sets the value at a JSON pointer.
func Set[Value any](path string, value Value) Operation {
	return Operation{"add", path, encode(value)}
}

// Remove is the operation that removes the value at a JSON pointer.
func Remove(path string) Operation { return Operation{Op: "remove", Path: path} }

// PatchGeneration applies operations unless the object's spec has changed since the
// decider saw it. Unlike IfUnchanged, it does not collide with status writes.
func PatchGeneration(object cluster.APIObject, operations ...Operation) Write {
	guards := []Operation{
		{"test", "/metadata/uid", encode(object.GetUID())},
		{"test", "/metadata/generation", encode(object.GetGeneration())},
	}
	w := on(VerbPatch, object)
	w.PatchType, w.Patch = types.JSONPatchType, encode(append(guards, operations...))
	return w
}

func patch(verb Verb, object cluster.Object, patchType types.PatchType, fields Fields) Write {
	metadata, _ := fields["metadata"].(Fields)
	if metadata == nil {
		metadata = Fields{}
		fields["metadata"] = metadata
	}
	// The UID cannot change, so a namesake refuses the patch.
	metadata["uid"] = object.GetUID()
	w := on(verb, object)
	w.PatchType, w.Patch = patchType, encode(fields)
	return w
}

func encode[Value any](value Value) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // API types and maps of them always encode
	}
	return data
}

// JSONName is the name that a field of an API type has in a patch.
func JSONName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}
