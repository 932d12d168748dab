package cluster

import "cmp"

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

// String is kubectl's spelling, without the namespace: deploy/web.
func (r Ref) String() string { return r.Kind.Short() + "/" + r.Name }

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
