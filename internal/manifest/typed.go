package manifest

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-k8s/muster/internal/cluster"
)

// Kind returns the object's kind, if it is one that Muster knows in that API version.
func (o Object) Kind() (cluster.Kind, bool) { return cluster.KindNamed(o.GroupVersionKind()) }

// Typed returns an object whose Kind is known as its Go type.
func (o Object) Typed() (cluster.APIObject, error) {
	kind, _ := o.Kind()
	typed := kind.New()
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed)
}
