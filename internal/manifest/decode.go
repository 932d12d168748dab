package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	strictjson "sigs.k8s.io/json"
)

// lenientJSON makes the quicker second version of Go's JSON package accept what the first does.
var lenientJSON = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

// podJSON skips the fields that make up most of a real pod, and parses times without decoding their JSON a second time.
var podJSON = jsonv2.JoinOptions(lenientJSON, jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(
	skipping[[]metav1.ManagedFieldsEntry](), skipping[[]corev1.EnvVar](), skipping[*corev1.Probe](),
	jsonv2.UnmarshalFromFunc(unmarshalTime),
)))

func skipping[T any]() *jsonv2.Unmarshalers {
	return jsonv2.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *T) error { return decoder.SkipValue() })
}

func unmarshalTime(decoder *jsontext.Decoder, into *metav1.Time) error {
	value, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	err = into.Time.UnmarshalJSON(value)
	if !into.IsZero() {
		into.Time = into.Local() // metav1.Time does so too.
	}
	return err
}

// Decode decodes an object that Stream has found into its Go type. It ignores unknown fields, which a newer cluster
// may have written. An error names the field.
//
// A pod is decoded without some large fields that no plan reads: see podJSON.
func Decode[Pointer any](data []byte, into Pointer) error {
	options := lenientJSON
	if _, isPod := any(into).(*corev1.Pod); isPod {
		options = podJSON
	}
	err := jsonv2.Unmarshal(data, into, options)
	if err == nil {
		return nil
	}
	_, explained := findBadValue(data, into, json.Unmarshal)
	return cmp.Or(explained, err)
}

// decodeStrictly decodes the object, as its file has it, into typed. An unknown field is an error.
func decodeStrictly(o Object, typed runtime.Object) error {
	unknown, err := strictjson.UnmarshalStrict(o.originalJSON, typed, strictjson.DisallowUnknownFields)
	if err != nil {
		return o.FieldError(findBadValue(o.originalJSON, typed, strictjson.UnmarshalCaseSensitivePreserveInts))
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

// findBadValue returns the path of the value that keeps an object from being decoded into a type, and what is wrong
// with it. The decoder's errors have no list indexes or map keys, and for a time or a quantity no path at all. So
// this decodes one field at a time, and descends into the first that fails.
func findBadValue[Pointer any](data []byte, like Pointer, unmarshal func([]byte, any) error) (string, error) {
	try := func(v isolatedValue) error {
		alone := v.before + string(v.value) + v.after
		return unmarshal([]byte(alone), reflect.New(reflect.TypeOf(like).Elem()).Interface())
	}
	bad := isolatedValue{value: data}
	for {
		empty, children := bad.split()
		// If even an empty list or mapping fails in this place, the fault is not with what it holds.
		if len(children) == 0 || try(empty) != nil {
			break
		}
		i := slices.IndexFunc(children, func(child isolatedValue) bool { return try(child) != nil })
		if i < 0 {
			break
		}
		bad = children[i]
	}
	return bad.path, describeBadValue(bad, try(bad))
}

// isolatedValue is a value of an object. With before and after around it, it is an object that has nothing else.
type isolatedValue struct {
	path          string
	value         json.RawMessage
	before, after string
}

// split returns a list or a mapping without its content, and each value in it. A scalar has no children.
func (v isolatedValue) split() (empty isolatedValue, children []isolatedValue) {
	empty = v
	var items []json.RawMessage
	if json.Unmarshal(v.value, &items) == nil {
		empty.value = json.RawMessage("[]")
		before, after := v.before+"[", "]"+v.after
		for i, item := range items {
			children = append(children, isolatedValue{fmt.Sprintf("%s[%d]", v.path, i), item, before, after})
		}
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(v.value, &fields) == nil {
		empty.value = json.RawMessage("{}")
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			quoted, _ := json.Marshal(key) // Encoding a string cannot fail.
			path := strings.TrimPrefix(v.path+"."+key, ".")
			children = append(children, isolatedValue{path, fields[key], v.before + "{" + string(quoted) + ":", "}" + v.after})
		}
	}
	return empty, children
}

func describeBadValue(bad isolatedValue, err error) error {
	mismatch, isMismatch := errors.AsType[*json.UnmarshalTypeError](err)
	_, isTime := errors.AsType[*time.ParseError](err)
	switch {
	case bad.path == "":
		return err
	case isMismatch:
		return fmt.Errorf("%s must be %s", bad.path, describeType(mismatch.Type.Kind()))
	case isTime:
		return fmt.Errorf("%s is %.60s, and must be a time such as 2024-01-02T15:04:05Z", bad.path, bad.value)
	case errors.Is(err, resource.ErrFormatWrong), errors.Is(err, resource.ErrSuffix), errors.Is(err, resource.ErrNumeric):
		return fmt.Errorf("%s is %.60s, and must be a quantity such as 500m or 2Gi", bad.path, bad.value)
	}
	return fmt.Errorf("%s: %w", bad.path, err)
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
