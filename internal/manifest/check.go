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

// removableAPI is what built-in beta types say about their own removal.
type removableAPI interface {
	APILifecycleRemoved() (major, minor int)
}

const builtAgainstMinor = 37

// Check finds, without a cluster, what is wrong with an object of a built-in kind:
// a removed API version, an unknown field or a value of the wrong type.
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

// CheckWithoutCluster is Check where no cluster says which kinds there are. The group of
// a custom resource has a dot, so an unknown kind in any other is a slip.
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
	beta, ok := typed.(removableAPI)
	if !ok {
		return nil
	}
	major, minor := beta.APILifecycleRemoved()
	if minor > builtAgainstMinor {
		return nil
	}
	message := fmt.Sprintf("%s was removed in Kubernetes %d.%d", o.GetAPIVersion(), major, minor)
	if replaced, ok := typed.(interface {
		APILifecycleReplacement() schema.GroupVersionKind
	}); ok {
		message += "; use " + replaced.APILifecycleReplacement().GroupVersion().String()
	}
	return o.FieldError("apiVersion", errors.New(message))
}

func (o Object) typeError(mismatch *json.UnmarshalTypeError) error {
	path := mismatch.Field
	_, _ = encodeJSON(o.parser.objectNode(o.index), func(p position) {
		if int64(p.offset) < mismatch.Offset && p.path != "" {
			path = p.path
		}
	})
	wanted := map[reflect.Kind]string{
		reflect.String: "text (put it in quotes)", reflect.Bool: "true or false",
		reflect.Slice: "a list", reflect.Map: "a mapping", reflect.Struct: "a mapping",
	}[mismatch.Type.Kind()]
	if wanted == "" {
		wanted = "a whole number that fits " + mismatch.Type.Kind().String()
	}
	return o.FieldError(path, fmt.Errorf("%s must be %s", path, wanted))
}
