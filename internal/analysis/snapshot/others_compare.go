package snapshot

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// fieldNames is the tree of the names in a mapping. It does not go into lists.
type fieldNames map[string]fieldNames

func namesOf(fields map[string]any) fieldNames {
	names := fieldNames{}
	for name, value := range fields {
		inner, _ := value.(map[string]any)
		names[name] = namesOf(inner)
	}
	return names
}

func namesInSet(set *fieldpath.Set) fieldNames {
	root := fieldNames{}
	for path := range set.All() {
		names := root
		for _, element := range path {
			if element.FieldName == nil {
				break
			}
			if names[*element.FieldName] == nil {
				names[*element.FieldName] = fieldNames{}
			}
			names = names[*element.FieldName]
		}
	}
	return root
}

func withoutMetadata[Fields ~map[string]Value, Value any](fields Fields) Fields {
	for _, name := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(fields, name)
	}
	return fields
}

// ChangedBy returns the paths of the fields that applying a manifest would alter, such as ["data", "port"], apart
// from the metadata. A field that only the cluster has is a default or another manager's, unless it was last applied.
func (o *Other) ChangedBy(manifest map[string]any) [][]string {
	data, _ := json.Marshal(manifest) // It was decoded from JSON.
	wanted := contentOf(o.GroupVersionKind(), data)
	if o.redactor != nil {
		wanted = o.redactor.digestValues(wanted).(map[string]any)
	}
	live := o.content()
	if o.Ref().Kind == CronJobKind {
		dropRoutineFields(live)
		dropRoutineFields(wanted)
	}
	return changedPaths(live, wanted, o.appliedNames())
}

// dropRoutineFields removes from a CronJob the fields that an ordinary release changes, and that affect neither when its
// pods run nor where they fit.
func dropRoutineFields(cronJob map[string]any) {
	unstructured.RemoveNestedField(cronJob, "spec", "jobTemplate", "metadata")
	unstructured.RemoveNestedField(cronJob, "spec", "jobTemplate", "spec", "template", "metadata")
	for _, list := range []string{"containers", "initContainers"} {
		value, _, _ := unstructured.NestedFieldNoCopy(cronJob, "spec", "jobTemplate", "spec", "template", "spec", list)
		containers, _ := value.([]any)
		for _, container := range containers {
			fields, _ := container.(map[string]any)
			for _, name := range []string{"image", "command", "args", "env"} {
				delete(fields, name)
			}
		}
	}
}

func (o *Other) content() map[string]any {
	if o.redactor != nil {
		return contentOf(schema.GroupVersionKind{}, o.data) // A digest does not fit the Go type of its field.
	}
	return contentOf(o.GroupVersionKind(), o.data)
}

// contentOf returns an object without its metadata and status, with values in the form that the API server stores.
func contentOf(kind schema.GroupVersionKind, data []byte) map[string]any {
	fields := map[string]any{}
	_ = json.Unmarshal(data, &fields) // It has been parsed before.
	if typed, err := scheme.Scheme.New(kind); err == nil && json.Unmarshal(data, typed) == nil {
		// This writes each quantity in one way.
		if converted, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed); err == nil {
			fields = converted
		}
	}
	if stringData, _ := fields["stringData"].(map[string]any); kind.GroupKind() == SecretKind && stringData != nil {
		encoded := map[string]any{}
		given, _ := fields["data"].(map[string]any)
		maps.Copy(encoded, given)
		for key, value := range stringData {
			encoded[key] = base64.StdEncoding.EncodeToString([]byte(fmt.Sprint(value)))
		}
		fields["data"] = encoded
		delete(fields, "stringData")
	}
	return withoutMetadata(fields)
}

func changedPaths(live, wanted map[string]any, applied fieldNames) (paths [][]string) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(wanted)), maps.Keys(applied))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		liveMapping, isMapping := live[name].(map[string]any)
		wantedMapping, wantsMapping := wanted[name].(map[string]any)
		switch {
		case wantsMapping && (isMapping || live[name] == nil), isMapping && wanted[name] == nil:
			for _, inner := range changedPaths(liveMapping, wantedMapping, applied[name]) {
				paths = append(paths, append([]string{name}, inner...))
			}
		case wanted[name] == nil && applied[name] == nil:
		case !isSameValue(live[name], wanted[name]):
			paths = append(paths, []string{name})
		}
	}
	return paths
}

// isSameValue compares two lists or scalars. A controller that writes an object back drops its empty fields.
func isSameValue(live, wanted any) bool {
	if live == nil || wanted == nil {
		return isEmpty(live) && isEmpty(wanted)
	}
	switch wanted := wanted.(type) {
	case []any:
		items, isList := live.([]any)
		return isList && slices.EqualFunc(items, wanted, isSameValue)
	case map[string]any:
		fields, isMapping := live.(map[string]any)
		return isMapping && len(changedPaths(fields, wanted, nil)) == 0
	default:
		return scalarJSON(live) == scalarJSON(wanted)
	}
}

func isEmpty(value any) bool {
	return slices.Contains([]string{"null", `""`, "0", "false", "[]", "{}"}, scalarJSON(value))
}

func scalarJSON(value any) string {
	data, _ := json.Marshal(value) // It was decoded from JSON.
	return string(data)
}

// digestValues returns a copy of decoded JSON with a digest in place of each scalar that is not empty. Nothing says
// which fields of a custom resource or a ConfigMap are harmless.
func (r *redactor) digestValues(value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for name, field := range value {
			fields[name] = r.digestValues(field)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = r.digestValues(item)
		}
		return items
	default:
		if isEmpty(value) {
			return value
		}
		return r.digest(scalarJSON(value))
	}
}
