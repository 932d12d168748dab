package manifest

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Kind returns the object's kind, if it is one that Muster knows in that API version.
func (o Object) Kind() (cluster.Kind, bool) { return cluster.KindNamed(o.GroupVersionKind()) }

// Typed returns an object whose Kind is known as its Go type.
func (o Object) Typed() (cluster.APIObject, error) {
	kind, _ := o.Kind()
	typed := kind.New()
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed)
}

// Settle makes the object ready to be applied. It gets the given namespace if it names none and,
// if that is enforced, may name no other.
func (o Object) Settle(namespaced bool, namespace string, enforced bool) error {
	own, _, err := unstructured.NestedFieldNoCopy(o.Object, "metadata", "namespace")
	switch _, isText := own.(string); {
	case err != nil || own != nil && !isText:
		return o.FieldError("metadata.namespace", errors.New("metadata.namespace must be text (put it in quotes)"))
	case !namespaced:
		o.SetNamespace("")
	case o.GetNamespace() == "":
		o.SetNamespace(namespace)
	case enforced && o.GetNamespace() != namespace:
		return o.FieldError("metadata.namespace", fmt.Errorf("its namespace is %s, but -n says %s", o.GetNamespace(), namespace))
	}
	DropServerFields(o.Object)
	return nil
}

// DropServerFields takes out what a file saved by "kubectl get" has, and would make an apply fail.
func DropServerFields(fields map[string]any) {
	for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(fields, "metadata", field)
	}
}
