package manifest

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Kind returns the object's kind, or false if Muster does not know that kind in that API version.
func (o Object) Kind() (cluster.Kind, bool) { return cluster.KindNamed(o.GroupVersionKind()) }

// Typed converts the object to its Go type. The caller must have checked that Kind returns true.
func (o Object) Typed() (cluster.APIObject, error) {
	kind, _ := o.Kind()
	typed := kind.New()
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed)
}

// PrepareForApply prepares the object, in place, for server-side apply. A namespaced object without a namespace gets
// the given one. If enforced is true, as it is when the user passed -n, any other namespace is an error.
func (o Object) PrepareForApply(namespaced bool, namespace string, enforced bool) error {
	declared, _, err := unstructured.NestedFieldNoCopy(o.Object, "metadata", "namespace")
	_, isString := declared.(string)
	switch {
	case o.GetName() == "":
		return o.FieldError("metadata.generateName", errors.New("it needs a metadata.name, since an apply cannot generate one"))
	case err != nil || declared != nil && !isString:
		return o.FieldError("metadata.namespace", errors.New("metadata.namespace must be text (put it in quotes)"))
	case !namespaced:
		o.SetNamespace("")
	case o.GetNamespace() == "":
		o.SetNamespace(namespace)
	case enforced && o.GetNamespace() != namespace:
		const format = "its namespace is %s, but -n says %s; leave out -n to apply objects to several namespaces"
		return o.FieldError("metadata.namespace", fmt.Errorf(format, o.GetNamespace(), namespace))
	}
	DropServerFields(o.Object)
	return nil
}

// DropServerFields removes metadata that the API server sets. A file saved with "kubectl get" has these
// fields, and they would make an apply fail.
func DropServerFields(fields map[string]any) {
	for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(fields, "metadata", field)
	}
}
