package plan

import (
	"fmt"
	"strings"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// reference is the value of a flag that names an object, as KIND/NAME or NAMESPACE/KIND/NAME.
type reference struct {
	namespace string
	// spelling is the kind as it was given. kindName is that in lower case, without any API group.
	spelling, kindName string
	// kind is zero for a kind that is not registered.
	kind cluster.Kind
	name string
}

func parseReference(flag, value, defaultNamespace string) (reference, error) {
	parts := strings.Split(strings.TrimSpace(value), "/")
	if len(parts) == 2 {
		parts = append([]string{defaultNamespace}, parts...)
	}
	if len(parts) != 3 || parts[0] == "" || parts[1] == "" || parts[2] == "" {
		return reference{}, fmt.Errorf("%s: %q is neither KIND/NAME nor NAMESPACE/KIND/NAME", flag, value)
	}
	kindName, _, _ := strings.Cut(strings.ToLower(parts[1]), ".")
	kind := cluster.ParseKindArgument(parts[1])
	return reference{namespace: parts[0], spelling: parts[1], kindName: kindName, kind: kind, name: parts[2]}, nil
}

// ref returns the object that the reference names. Its kind must be registered.
func (r reference) ref() cluster.Ref {
	if !r.kind.Namespaced() {
		return cluster.Ref{Kind: r.kind, Name: r.name}
	}
	return cluster.Ref{Kind: r.kind, Namespace: r.namespace, Name: r.name}
}

// notFound returns the error for a reference to a registered kind that matches nothing.
func (r reference) notFound(b *Baseline, flag string) error {
	ref := r.ref()
	switch {
	case b.start.Unread[ref.Kind] != nil:
		return fmt.Errorf("%s: %s cannot be found, because %s", flag, ref, b.start.Unread[ref.Kind].Message)
	case ref.Namespace == "":
		return fmt.Errorf("%s: there is no %s", flag, ref)
	}
	for _, object := range b.start.Of(ref.Kind) {
		if object.GetName() == ref.Name {
			return fmt.Errorf("%s: there is no %s in namespace %s; there is %s/%s", flag, ref, ref.Namespace, object.GetNamespace(), ref)
		}
	}
	return fmt.Errorf("%s: there is no %s in namespace %s", flag, ref, ref.Namespace)
}
