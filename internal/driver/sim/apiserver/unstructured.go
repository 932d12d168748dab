package apiserver

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/muster-k8s/muster/internal/core/effect"
)

// This file does for custom resources what reflection does for the kinds that have Go types. Every custom
// resource is assumed to have a status subresource.

func assignUnstructured(object *unstructured.Unstructured, field effect.Assignment) error {
	data, err := json.Marshal(field.Value)
	if err != nil {
		return err
	}
	var value any
	if err := utiljson.Unmarshal(data, &value); err != nil {
		return err
	}
	path := []string{string(field.Path.Section), field.Path.Name}
	if field.Path.Section == effect.AtTopLevel {
		path = path[1:]
	}
	if value == nil {
		unstructured.RemoveNestedField(object.Object, path...)
		return nil
	}
	return unstructured.SetNestedField(object.Object, value, path...)
}

// finishUnstructuredPatch undoes the changes that the patch's subresource may not make, and advances the generation.
func finishUnstructuredPatch(verb effect.Verb, old, object *unstructured.Unstructured) {
	protected := "status"
	if verb == effect.VerbPatchStatus {
		protected = "spec"
	}
	delete(object.Object, protected)
	if value, found := old.Object[protected]; found {
		object.Object[protected] = value
	}
	if !equality.Semantic.DeepEqual(old.Object["spec"], object.Object["spec"]) {
		object.SetGeneration(old.GetGeneration() + 1)
	}
}
