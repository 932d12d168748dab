package cluster

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// MaxKinds is the length of an array that is indexed by Kind. It leaves room for more kinds than there are.
const MaxKinds = 64

// Scope says whether the objects of a kind live in a namespace.
type Scope bool

// The scopes.
const (
	Namespaced    Scope = true
	ClusterScoped Scope = false
)

// kindInfo is everything that is registered about a kind.
type kindInfo struct {
	name     schema.GroupVersionKind
	resource string
	short    string
	scope    Scope
	optional bool
	// goType is the struct that the API server's objects are decoded into, and pointerType is the type of those objects.
	goType, pointerType reflect.Type
	// newStore returns the kind's empty store in a new view.
	newStore func(*View) anyStore
}

// registered is indexed by Kind. It changes only while the program's variables are being initialised.
var registered = []kindInfo{{name: schema.GroupVersionKind{Kind: "None"}}}

// kindOption changes how a kind is registered.
type kindOption func(*kindInfo)

// storedIn keeps a kind's objects in one of the View's named fields.
func storedIn[T Object](field func(*View) *Store[T]) kindOption {
	return func(info *kindInfo) {
		info.newStore = func(v *View) anyStore { return field(v) }
	}
}

// optional marks a kind that a cluster may not serve, such as one of a built-in API group that can be turned off.
// A custom resource needs RegisterCustomResource instead, because kinds with a Go type are sent as protobuf.
func optional(info *kindInfo) { info.optional = true }

// register adds a kind whose Go type is T, and whose name is the name of that type. The short name is
// kubectl's abbreviation.
func register[T any, Pointer interface {
	*T
	APIObject
}](version schema.GroupVersion, resource, short string, scope Scope, options ...kindOption) Kind {
	goType := reflect.TypeFor[T]()
	info := kindInfo{
		name:        version.WithKind(goType.Name()),
		resource:    resource,
		short:       short,
		scope:       scope,
		goType:      goType,
		pointerType: reflect.TypeFor[Pointer](),
		newStore:    func(*View) anyStore { return new(Store[Pointer]) },
	}
	for _, option := range options {
		option(&info)
	}
	if len(registered) == MaxKinds {
		panic("there are more kinds than MaxKinds allows")
	}
	registered = append(registered, info)
	return Kind(len(registered) - 1)
}

// RegisterCustomResource adds an optional kind that has no Go type here. Its objects are
// *unstructured.Unstructured. Call it only to initialise a package-level variable.
func RegisterCustomResource(name schema.GroupVersionKind, resource, short string, scope Scope) Kind {
	named := func(info *kindInfo) { info.name = name }
	return register[unstructured.Unstructured](name.GroupVersion(), resource, short, scope, named, optional)
}
