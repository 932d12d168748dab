package apiserver

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

func invalid(ref cluster.Ref, path, detail string) error {
	kind := schema.GroupKind{Group: ref.Kind.GroupVersion().Group, Kind: ref.Kind.String()}
	return apierrors.NewInvalid(kind, ref.Name, field.ErrorList{field.Forbidden(field.NewPath(path), detail)})
}

// patch applies a patch to an object or to its status subresource, and stores the result if it differs.
func (s *Server) patch(w *effect.Write, old cluster.APIObject) (cluster.APIObject, error) {
	object, err := patched(w, old)
	switch {
	case err != nil:
		return nil, invalid(w.Ref, "patch", err.Error())
	case object.GetResourceVersion() != old.GetResourceVersion():
		return nil, conflict(w.Ref, "the object has been modified")
	case object.GetUID() != old.GetUID():
		return nil, invalid(w.Ref, "metadata.uid", "field is immutable")
	case countControllers(object) > 1:
		return nil, invalid(w.Ref, "metadata.ownerReferences", "only one reference can have Controller set to true")
	}
	switch {
	case w.Ref.Kind.Unstructured():
		finishUnstructuredPatch(w.Verb, old.(*unstructured.Unstructured), object.(*unstructured.Unstructured))
	case w.Verb == effect.VerbPatchStatus:
		if mayChangeSpec(w.Changes) {
			restoreField("Spec", old, object)
		}
	default:
		restoreField("Status", old, object)
		SetDefaults(object)
		advanceGeneration(old, object)
	}
	if isUnchanged(w, old, object) {
		return old, nil
	}
	s.store(old, object)
	return object, nil
}

func mayChangeSpec(changes *effect.Changes) bool {
	isInSpec := func(field effect.Assignment) bool { return field.Path.Section != effect.InStatus }
	return changes.Raw != nil || len(changes.ServiceSelector) > 0 || slices.ContainsFunc(changes.Fields, isInSpec)
}

// patched returns a copy of the object with the patch applied. As with a patch in JSON, the copy gets the UID
// and the resourceVersion that the write expects, and the caller checks them against the stored object's.
func patched(w *effect.Write, old cluster.APIObject) (cluster.APIObject, error) {
	if raw := w.Changes.Raw; raw != nil {
		data, err := patchJSON(old, raw.Type, raw.Data)
		if err != nil {
			return nil, err
		}
		object := w.Ref.Kind.New()
		return object, json.Unmarshal(data, object)
	}
	if w.Precondition == effect.SameGeneration {
		if err := checkJSONPatch(w, old); err != nil {
			return nil, err
		}
	}
	var object cluster.APIObject
	if w.Verb == effect.VerbPatchStatus && !w.Ref.Kind.Unstructured() {
		// Most writes change only a status, so the versions of an object share the memory of their spec.
		object = shallowCopy(old)
	} else {
		object = old.DeepCopyObject().(cluster.APIObject)
	}
	if w.UID != "" {
		object.SetUID(w.UID)
	}
	if w.Precondition == effect.SameResourceVersion {
		object.SetResourceVersion(w.ResourceVersion)
	}
	return object, applyChanges(object, w.Changes)
}

func shallowCopy(object cluster.APIObject) cluster.APIObject {
	copied := reflect.New(reflect.TypeOf(object).Elem())
	copied.Elem().Set(reflect.ValueOf(object).Elem())
	return copied.Interface().(cluster.APIObject)
}

// isUnchanged reports whether a patch changed nothing, in which case the API server stores no new version.
func isUnchanged(w *effect.Write, old, object cluster.APIObject) bool {
	if w.Verb == effect.VerbPatchStatus {
		// Nearly every status patch changes the status, so comparing that first avoids comparing the spec.
		if changesCountOrCondition(w.Changes, old, object) {
			return false
		}
		before := fieldOf("Status", old)
		if before.IsValid() && !equality.Semantic.DeepEqual(before.Addr().Interface(), fieldOf("Status", object).Addr().Interface()) {
			return false
		}
	}
	return equality.Semantic.DeepEqual(old, object)
}

// changesCountOrCondition is a quick test that finds most changes to a status.
func changesCountOrCondition(changes *effect.Changes, old, object cluster.APIObject) bool {
	if before, isPod := old.(*corev1.Pod); isPod {
		isSame := func(a, b corev1.PodCondition) bool { return a.Status == b.Status }
		return !slices.EqualFunc(before.Status.Conditions, object.(*corev1.Pod).Status.Conditions, isSame)
	}
	return slices.ContainsFunc(changes.Fields, func(field effect.Assignment) bool {
		count, isCount := field.Value.(int32)
		before, found := findField(old, field.Path)
		return isCount && found && field.Path.Section == effect.InStatus && before.Int() != int64(count)
	})
}

// patchJSON encodes an object as JSON, and returns that JSON with the patch applied.
func patchJSON(object cluster.APIObject, patchType types.PatchType, patch []byte) ([]byte, error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	switch patchType {
	case types.StrategicMergePatchType:
		return strategicpatch.StrategicMergePatch(data, patch, object)
	case types.JSONPatchType:
		operations, err := jsonpatch.DecodePatch(patch)
		if err != nil {
			return nil, err
		}
		return operations.Apply(data)
	default:
		return jsonpatch.MergePatch(data, patch)
	}
}

func countControllers(object cluster.APIObject) int {
	count := 0
	for _, owner := range object.GetOwnerReferences() {
		if owner.Controller != nil && *owner.Controller {
			count++
		}
	}
	return count
}

// fieldOf returns a top-level field by its Go name. The value is invalid if the kind has no such field.
func fieldOf(name string, object cluster.APIObject) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}

// restoreField copies Spec or Status back from the old version. A write to the status subresource cannot
// change the spec, and any other write cannot change the status.
func restoreField(name string, old, object cluster.APIObject) {
	if value := fieldOf(name, old); value.IsValid() {
		fieldOf(name, object).Set(value)
	}
}

// advanceGeneration increments metadata.generation if the spec has changed or, for a Deployment, the
// annotations. It also increments a DaemonSet's template generation if the pod template has changed.
func advanceGeneration(old, object cluster.APIObject) {
	spec := fieldOf("Spec", old)
	changed := spec.IsValid() && !equality.Semantic.DeepEqual(spec.Interface(), fieldOf("Spec", object).Interface())
	switch object := object.(type) {
	case *appsv1.Deployment:
		changed = changed || !equality.Semantic.DeepEqual(old.GetAnnotations(), object.Annotations)
	case *appsv1.DaemonSet:
		generation, _ := strconv.Atoi(old.GetAnnotations()[appsv1.DeprecatedTemplateGeneration])
		if !equality.Semantic.DeepEqual(old.(*appsv1.DaemonSet).Spec.Template, object.Spec.Template) {
			generation++
		}
		metav1.SetMetaDataAnnotation(&object.ObjectMeta, appsv1.DeprecatedTemplateGeneration, strconv.Itoa(generation))
	}
	if changed {
		object.SetGeneration(old.GetGeneration() + 1)
	}
}
