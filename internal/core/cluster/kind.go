package cluster

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is a kind of API object that Muster reads or writes. The zero Kind is none. kinds.go lists them.
type Kind uint8

// AllKinds returns a new slice of every kind, in the order in which they were registered.
func AllKinds() []Kind {
	all := make([]Kind, 0, len(registered))
	for kind := 1; kind < len(registered); kind++ {
		all = append(all, Kind(kind))
	}
	return all
}

// findKind returns the first kind that matches.
func findKind(matches func(Kind) bool) (Kind, bool) {
	for kind := Kind(1); int(kind) < len(registered); kind++ {
		if matches(kind) {
			return kind, true
		}
	}
	return 0, false
}

// ParseKind accepts kubectl's spellings of a kind: deploy, deployment or deployments.
func ParseKind(name string) (Kind, bool) {
	return findKind(func(kind Kind) bool {
		return name == kind.Short() || name == kind.Resource() || strings.EqualFold(name, kind.String())
	})
}

// ParseKindArgument is ParseKind for what a user types: a name in any letter case, which may be followed by an API
// version and group. It returns the zero Kind for an unknown name, and for a kind of that name in another group.
func ParseKindArgument(spelling string) Kind {
	name, qualifier, _ := strings.Cut(strings.ToLower(spelling), ".")
	kind := parseKindName(name)
	if kind == 0 {
		return 0
	}
	api := kind.GroupVersion()
	if !slices.Contains([]string{"", api.Group, api.Version, api.Version + "." + api.Group}, qualifier) {
		return 0
	}
	return kind
}

func parseKindName(name string) Kind {
	// Muster prints these two kinds in full, so ParseKind does not know kubectl's short names for them.
	switch name {
	case "po":
		return KindPod
	case "no":
		return KindNode
	}
	kind, _ := ParseKind(name)
	return kind
}

// KindNamed finds a kind by its name and the API version in which Muster uses it.
func KindNamed(name schema.GroupVersionKind) (Kind, bool) {
	return findKind(func(kind Kind) bool { return registered[kind].name == name })
}

// KindOfOwner finds the kind that an owner reference points at, in any API version.
func KindOfOwner(owner *metav1.OwnerReference) (Kind, bool) {
	return findKind(func(kind Kind) bool { return kind.MatchesOwner(owner) })
}

// KindOf returns the kind of an API object or of a Pod record. It is zero for a kind that is not registered.
func KindOf(object Object) Kind {
	switch o := object.(type) {
	case *Pod, *corev1.Pod:
		return KindPod
	case *unstructured.Unstructured:
		kind, _ := KindNamed(o.GroupVersionKind())
		return kind
	}
	goType := reflect.TypeOf(object)
	for kind := range registered {
		if registered[kind].pointerType == goType {
			return Kind(kind)
		}
	}
	return 0
}

// WithKind returns a copy of an object with its apiVersion and kind set. A typed client leaves them empty.
func WithKind(object APIObject) APIObject {
	copied := object.DeepCopyObject().(APIObject)
	copied.GetObjectKind().SetGroupVersionKind(registered[KindOf(object)].name)
	return copied
}

// String is the kind as manifests spell it.
func (k Kind) String() string { return registered[k].name.Kind }

// Short is kubectl's abbreviation.
func (k Kind) Short() string { return registered[k].short }

// Resource is the kind's name in URLs and in RBAC rules.
func (k Kind) Resource() string { return registered[k].resource }

// Namespaced reports whether objects of the kind live in a namespace.
func (k Kind) Namespaced() bool { return registered[k].scope == Namespaced }

// Optional reports whether a cluster may lack the kind, as when its CustomResourceDefinition is not installed.
// Controllers then see no objects of the kind, until the cluster starts to serve it.
func (k Kind) Optional() bool { return registered[k].optional }

// Unstructured reports whether the kind's objects are *unstructured.Unstructured.
func (k Kind) Unstructured() bool {
	return registered[k].goType == reflect.TypeFor[unstructured.Unstructured]()
}

// GroupVersion is the API version in which Muster uses the kind.
func (k Kind) GroupVersion() schema.GroupVersion { return registered[k].name.GroupVersion() }

// GroupResource names the kind in API errors.
func (k Kind) GroupResource() schema.GroupResource {
	return k.GroupVersion().WithResource(k.Resource()).GroupResource()
}

// New returns an empty object of the kind.
func (k Kind) New() APIObject {
	object := reflect.New(registered[k].goType).Interface().(APIObject)
	if k.Unstructured() {
		object.GetObjectKind().SetGroupVersionKind(registered[k].name)
	}
	return object
}

// MatchesOwner reports whether an owner reference, which may be nil, points at this kind in any API version.
func (k Kind) MatchesOwner(owner *metav1.OwnerReference) bool {
	if owner == nil || owner.Kind != k.String() {
		return false
	}
	group, _, hasGroup := strings.Cut(owner.APIVersion, "/")
	if !hasGroup {
		group = ""
	}
	return group == k.GroupVersion().Group
}
