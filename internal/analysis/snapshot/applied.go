package snapshot

import (
	"bytes"
	"cmp"
	"encoding/json"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// appliedAnnotation has, in a snapshot file, the redacted fields that an object's manifest last gave it.
const appliedAnnotation = "snapshot.muster.dev/applied"

// applyRecord is what an object says about how it was last applied.
type applyRecord struct {
	lastApplied string
	managers    []metav1.ManagedFieldsEntry
}

// mayComeFromManifest reports whether a manifest is likely to be merged into the object.
func mayComeFromManifest(object cluster.APIObject) bool {
	kind := cluster.KindOf(object)
	return kind != cluster.KindPod && kind != cluster.KindNode && kind != cluster.KindVolume && kind != cluster.KindControllerRevision &&
		!cluster.KindDeployment.MatchesOwner(cluster.ControllerOf(object))
}

// extractApplyRecord takes it off the object.
func extractApplyRecord(object cluster.APIObject) applyRecord {
	annotations := object.GetAnnotations()
	p := applyRecord{cmp.Or(annotations[appliedAnnotation], annotations[corev1.LastAppliedConfigAnnotation]), object.GetManagedFields()}
	delete(annotations, appliedAnnotation)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	object.SetManagedFields(nil)
	return p
}

var typeConverter = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

// fields returns those that the object's manifest last gave it, or nil if there is no record.
func (p applyRecord) fields(object cluster.APIObject) (fields map[string]any) {
	if json.Unmarshal([]byte(p.lastApplied), &fields) == nil {
		return fields
	}
	// Whoever applies on the server side or, like Helm 3, owns the selector, has the manifest.
	// What others have set, such as the annotation of "kubectl rollout restart", outlasts an apply.
	owned, withDefaults := &fieldpath.Set{}, false
	for _, entry := range p.managers {
		if entry.Subresource != "" || entry.FieldsV1 == nil {
			continue
		}
		var set fieldpath.Set
		hasSelector := bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:selector"`))
		if (hasSelector || entry.Operation == metav1.ManagedFieldsOperationApply && !workload.HasRollouts(cluster.KindOf(object))) &&
			set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil {
			owned, withDefaults = owned.Union(&set), withDefaults || entry.Operation != metav1.ManagedFieldsOperationApply
		}
	}
	if owned.Empty() {
		return nil
	}
	value, err := typeConverter().ObjectToTyped(cluster.WithKind(object), typed.AllowDuplicates)
	if err != nil {
		return nil
	}
	fields, _ = value.ExtractItems(owned.Leaves(), typed.WithAppendKeyFields()).AsValue().Unstructured().(map[string]any)
	if withDefaults {
		// Unlike the other defaults, this one would not come back the same if the image has changed since.
		for _, list := range []string{"containers", "initContainers"} {
			found, _, _ := unstructured.NestedFieldNoCopy(fields, "spec", "template", "spec", list)
			containers, _ := found.([]any)
			for _, container := range containers {
				delete(container.(map[string]any), "imagePullPolicy")
			}
		}
	}
	return fields
}

// LastApplied returns the fields that an object's manifest last gave it, or nil if there is no record.
func (s *Snapshot) LastApplied(ref cluster.Ref) map[string]any {
	if object := s.Get(ref); object != nil {
		return s.applyRecords[ref].fields(object)
	}
	return nil
}
