package manifest

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// removableAPI is implemented by the built-in alpha and beta types that have a release set for their removal.
type removableAPI interface {
	APILifecycleRemoved() (major, minor int)
}

// replacedAPI is implemented by the removable types that have a successor.
type replacedAPI interface {
	APILifecycleReplacement() schema.GroupVersionKind
}

// builtAgainstMinor is the minor version of the Kubernetes release whose API types are compiled in.
const builtAgainstMinor = 37

// Check validates an object of a built-in kind without contacting a cluster. It finds a removed API version,
// an unknown field or a value of the wrong type. Objects of other kinds always pass.
func (o Object) Check() error {
	typed, err := scheme.Scheme.New(o.GroupVersionKind())
	if err != nil {
		return nil //nolint:nilerr // only the cluster knows other kinds
	}
	if err := o.checkVersion(typed); err != nil {
		return err
	}
	return decodeStrictly(o, typed)
}

// CheckWithoutCluster is like Check, but also rejects kinds that cannot exist, for callers that have no cluster to ask.
func (o Object) CheckWithoutCluster() error {
	if err := checkKindExists(o.GroupVersionKind()); err != nil {
		return o.FieldError("kind", err)
	}
	return o.Check()
}

func (o Object) checkVersion(typed any) error {
	removable, ok := typed.(removableAPI)
	if !ok {
		return nil
	}
	major, minor := removable.APILifecycleRemoved()
	if minor > builtAgainstMinor {
		return nil
	}
	message := fmt.Sprintf("%s was removed in Kubernetes %d.%d", o.GetAPIVersion(), major, minor)
	if replaced, ok := typed.(replacedAPI); ok {
		message += "; use " + replaced.APILifecycleReplacement().GroupVersion().String()
	}
	return o.FieldError("apiVersion", errors.New(message))
}
