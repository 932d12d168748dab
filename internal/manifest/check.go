package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	strictjson "sigs.k8s.io/json"

	"github.com/muster-k8s/muster/internal/core/cluster"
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

// CheckWithoutCluster is like Check, but also rejects unknown kinds, for callers that have no cluster to ask.
// The API group of a custom resource always has a dot, so an unknown kind in a group without one is a typo.
func (o Object) CheckWithoutCluster() error {
	kind := o.GroupVersionKind()
	if scheme.Scheme.Recognizes(kind) || strings.Contains(kind.Group, ".") {
		return o.Check()
	}
	var hint string
	if meant, known := cluster.ParseKind(strings.ToLower(kind.Kind)); known {
		hint = fmt.Sprintf("; there is %s in %s", meant, meant.GroupVersion())
	}
	return o.FieldError("kind", fmt.Errorf("there is no kind %s in %s%s", kind.Kind, kind.GroupVersion(), hint))
}

// decodeStrictly decodes the object, as its file has it, into typed. An unknown field is an error.
func decodeStrictly(o Object, typed runtime.Object) error {
	unknown, err := strictjson.UnmarshalStrict(o.originalJSON, typed, strictjson.DisallowUnknownFields)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return o.typeError(mismatch)
	}
	if err != nil {
		return o.FieldError("", err)
	}
	if len(unknown) == 0 {
		return nil
	}
	var path string
	if located, ok := errors.AsType[strictjson.FieldError](unknown[0]); ok {
		path = located.FieldPath()
	}
	return o.FieldError(path, unknown[0])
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

// typeError reports a value of the wrong type. The decoder's field path has no list indexes or map keys, so
// the path is taken from the last value that starts before the error's offset in the JSON.
func (o Object) typeError(mismatch *json.UnmarshalTypeError) error {
	path := mismatch.Field
	_, _ = encodeJSON(o.parser.objectNode(o.index), func(p position) {
		if int64(p.offset) < mismatch.Offset && p.path != "" {
			path = p.path
		}
	})
	return o.FieldError(path, fmt.Errorf("%s must be %s", path, describeType(mismatch.Type.Kind())))
}

// describeType names a Go type in the terms of someone who writes YAML.
func describeType(kind reflect.Kind) string {
	switch kind {
	case reflect.String:
		return "text (put it in quotes)"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a mapping"
	default:
		return "a whole number that fits " + kind.String()
	}
}
