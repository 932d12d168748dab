package apiserver

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Most writes patch nothing but a status. Taking only that through JSON is several times
// quicker, and lets the versions of an object share the memory of their spec.

// statusPatch returns the status in a patch, if that has nothing else but the object's own UID.
func statusPatch(w *effect.Write, uid types.UID) ([]byte, bool) {
	status, found := bytes.CutPrefix(w.Patch, []byte(`{"metadata":{"uid":"`+uid+`"},"status":`))
	return bytes.TrimSuffix(status, []byte("}")), found && w.Verb == effect.VerbPatchStatus
}

func shallowCopy(object cluster.APIObject) cluster.APIObject {
	copied := reflect.New(reflect.TypeOf(object).Elem())
	copied.Elem().Set(reflect.ValueOf(object).Elem())
	return copied.Interface().(cluster.APIObject)
}

func patchStatus(old cluster.APIObject, patchType types.PatchType, patch []byte) (cluster.APIObject, error) {
	object := shallowCopy(old)
	if pod, isPod := object.(*corev1.Pod); isPod && patchType == types.StrategicMergePatchType {
		return object, patchPodStatus(&pod.Status, patch)
	}
	status := fieldOf("Status", object).Addr()
	if patchType == types.MergePatchType && bytes.Count(patch, []byte(`":{`)) == 0 {
		return object, replaceFields(status.Elem(), patch)
	}
	data, err := patchJSON(status.Interface(), patchType, patch)
	if err != nil {
		return nil, err
	}
	status.Elem().SetZero()
	return object, json.Unmarshal(data, status.Interface())
}

// replaceFields applies a merge patch that goes into no nested object.
func replaceFields(status reflect.Value, patch []byte) error {
	var values map[string]json.RawMessage
	err := json.Unmarshal(patch, &values)
	for i := 0; err == nil && i < status.NumField(); i++ {
		if value, found := values[effect.JSONName(status.Type().Field(i))]; found {
			status.Field(i).SetZero()
			err = json.Unmarshal(value, status.Field(i).Addr().Interface())
		}
	}
	return err
}

// patchPodStatus merges conditions by their type, and replaces whatever else the patch names.
func patchPodStatus(status *corev1.PodStatus, patch []byte) error {
	// Decoding reuses the memory of lists and pointers, which belongs to the version before.
	old := *status
	target := struct {
		*corev1.PodStatus
		Conditions []json.RawMessage `json:"conditions"`
	}{PodStatus: status}
	fields, oldFields := reflect.ValueOf(status).Elem(), reflect.ValueOf(&old).Elem()
	shared := func(visit func(field, before reflect.Value)) {
		for i := range fields.NumField() {
			if kind := fields.Field(i).Kind(); kind == reflect.Slice || kind == reflect.Pointer || kind == reflect.Map {
				visit(fields.Field(i), oldFields.Field(i))
			}
		}
	}
	shared(func(field, _ reflect.Value) { field.SetZero() })
	if err := json.Unmarshal(patch, &target); err != nil {
		return err
	}
	shared(func(field, before reflect.Value) {
		if field.IsNil() {
			field.Set(before)
		}
	})
	status.Conditions = append(make([]corev1.PodCondition, 0, max(len(old.Conditions), len(target.Conditions))), old.Conditions...)
	for _, raw := range target.Conditions {
		var condition corev1.PodCondition
		if err := json.Unmarshal(raw, &condition); err != nil {
			return err
		}
		i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition.Type })
		if i < 0 {
			status.Conditions = append(status.Conditions, condition)
		} else if err := json.Unmarshal(raw, &status.Conditions[i]); err != nil {
			return err
		}
	}
	return nil
}
