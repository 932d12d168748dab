package cluster

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Ref names an object. It is also the key by which a controller reconciles that object.
type Ref struct {
	Kind Kind
	// Namespace is empty for a cluster-scoped object.
	Namespace string
	Name      string
}

// RefOf names the given object.
func RefOf(object Object) Ref {
	return Ref{Kind: KindOf(object), Namespace: object.GetNamespace(), Name: object.GetName()}
}

// NodeRef names a node.
func NodeRef(name string) Ref { return Ref{Kind: KindNode, Name: name} }

// RefOfOwner names an owner of which only the reference is known, such as an operator's custom resource. The result
// has the zero Kind, and so finds no object. Its Name includes the kind, and KindAndName tells the two apart.
func RefOfOwner(namespace string, owner *metav1.OwnerReference) Ref {
	return Ref{Namespace: namespace, Name: owner.Kind + "/" + owner.Name}
}

// KindAndName returns the kind as manifests spell it, and the object's name.
func (r Ref) KindAndName() (kind, name string) {
	if r.Kind != 0 {
		return r.Kind.String(), r.Name
	}
	kind, name, _ = strings.Cut(r.Name, "/")
	return kind, name
}

// String is kubectl's spelling, without the namespace: deploy/web.
func (r Ref) String() string {
	if r.Kind != 0 {
		return r.Kind.Short() + "/" + r.Name
	}
	kind, name := r.KindAndName()
	return strings.ToLower(kind) + "/" + name
}

// RelativeTo is String, followed by the object's namespace if that differs from the given one.
func (r Ref) RelativeTo(namespace string) string {
	if r.Namespace == "" || r.Namespace == namespace {
		return r.String()
	}
	return r.String() + " in " + r.Namespace
}

// Compare orders references by kind, namespace and name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}
