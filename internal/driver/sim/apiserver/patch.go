package apiserver

import (
	"encoding/json"
	"reflect"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

func (s *Server) patch(w *effect.Write, old cluster.APIObject) (cluster.APIObject, error) {
	if status, alone := statusPatch(w, old.GetUID()); alone {
		object, err := patchStatus(old, w.PatchType, status)
		if err != nil {
			return nil, invalid(w.Ref, "patch", err.Error())
		}
		if equality.Semantic.DeepEqual(fieldOf("Status", old).Addr().Interface(), fieldOf("Status", object).Addr().Interface()) {
			return old, nil
		}
		s.store(old, object)
		return object, nil
	}
	object := w.Ref.Kind.New()
	data, err := patchJSON(old, w.PatchType, w.Patch)
	if err == nil {
		err = json.Unmarshal(data, object)
	}
	switch {
	case err != nil:
		return nil, invalid(w.Ref, "patch", err.Error())
	case object.GetResourceVersion() != old.GetResourceVersion():
		return nil, conflict(w.Ref, "the object has been modified")
	case object.GetUID() != old.GetUID():
		return nil, invalid(w.Ref, "metadata.uid", "field is immutable")
	case controllers(object) > 1:
		return nil, invalid(w.Ref, "metadata.ownerReferences", "only one reference can have Controller set to true")
	}
	if w.Verb == effect.VerbPatchStatus {
		keepField("Spec", old, object)
	} else {
		keepField("Status", old, object)
		SetDefaults(object)
		advanceGeneration(old, object)
	}
	if equality.Semantic.DeepEqual(old, object) {
		return old, nil
	}
	s.store(old, object)
	return object, nil
}

// patchJSON returns the JSON of an API type, patched.
func patchJSON(value any, patchType types.PatchType, patch []byte) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	switch patchType {
	case types.StrategicMergePatchType:
		return strategicpatch.StrategicMergePatch(data, patch, value)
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

func controllers(object cluster.APIObject) (count int) {
	for _, owner := range object.GetOwnerReferences() {
		if owner.Controller != nil && *owner.Controller {
			count++
		}
	}
	return count
}

func fieldOf(name string, object cluster.APIObject) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}

// keepField undoes a patch's change to the half of an object that it may not write.
func keepField(name string, old, object cluster.APIObject) {
	if value := fieldOf(name, old); value.IsValid() {
		fieldOf(name, object).Set(value)
	}
}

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
