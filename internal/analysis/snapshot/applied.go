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

// appliedAnnotation holds an object's last applied fields, redacted, in a snapshot file. It replaces kubectl's
// last-applied-configuration annotation and metadata.managedFields.
const appliedAnnotation = "snapshot.muster.dev/applied"

// applyRecord is what an object records about how it was last applied. A plan needs it to tell which fields a
// new manifest would remove.
type applyRecord struct {
	// lastApplied is the JSON from appliedAnnotation or from kubectl's annotation, or "" if there is neither.
	lastApplied string
	managers    []metav1.ManagedFieldsEntry
}

// mayComeFromManifest reports whether a plan is likely to apply a manifest to the object. It is false for the
// objects that controllers and kubelets normally create.
func mayComeFromManifest(object cluster.APIObject) bool {
	switch cluster.KindOf(object) {
	case cluster.KindPod, cluster.KindNode, cluster.KindVolume, cluster.KindControllerRevision:
		return false
	default:
		return !cluster.KindDeployment.MatchesOwner(cluster.ControllerOf(object))
	}
}

// extractApplyRecord removes the record from the object, and returns it.
func extractApplyRecord(object cluster.APIObject) applyRecord {
	annotations := object.GetAnnotations()
	record := applyRecord{
		lastApplied: cmp.Or(annotations[appliedAnnotation], annotations[corev1.LastAppliedConfigAnnotation]),
		managers:    object.GetManagedFields(),
	}
	delete(annotations, appliedAnnotation)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	object.SetManagedFields(nil)
	return record
}

var typeConverter = sync.OnceValue(func() managedfields.TypeConverter {
	return applyconfigurations.NewTypeConverter(scheme.Scheme)
})

// fields returns the fields that the object's manifest last set, or nil if the record does not say.
func (r applyRecord) fields(object cluster.APIObject) map[string]any {
	var fields map[string]any
	if err := json.Unmarshal([]byte(r.lastApplied), &fields); err == nil {
		return fields
	}
	owned, includesDefaults := r.manifestFieldSet(cluster.KindOf(object))
	if owned.Empty() {
		return nil
	}
	value, err := typeConverter().ObjectToTyped(cluster.WithKind(object), typed.AllowDuplicates)
	if err != nil {
		return nil
	}
	fields, _ = value.ExtractItems(owned.Leaves(), typed.WithAppendKeyFields()).AsValue().Unstructured().(map[string]any)
	if includesDefaults {
		dropImagePullPolicy(fields)
	}
	return fields
}

// manifestFieldSet returns the managedFields of the managers that wrote the object's manifest. One sign of such
// a manager is that it owns the selector, as Helm 3 does. For kinds without rollouts, another is that it uses
// server-side apply. Fields of other managers, such as the annotation of "kubectl rollout restart", survive an
// apply, and are left out.
//
// includesDefaults is true if one of the managers did not use server-side apply, because it then also owns the
// fields that the API server defaulted.
func (r applyRecord) manifestFieldSet(kind cluster.Kind) (owned *fieldpath.Set, includesDefaults bool) {
	owned = &fieldpath.Set{}
	for _, entry := range r.managers {
		if entry.Subresource != "" || entry.FieldsV1 == nil {
			continue
		}
		isApply := entry.Operation == metav1.ManagedFieldsOperationApply
		ownsSelector := bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:selector"`))
		wroteManifest := ownsSelector || isApply && !workload.HasRollouts(kind)
		if !wroteManifest {
			continue
		}
		var set fieldpath.Set
		if err := set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
			continue
		}
		owned = owned.Union(&set)
		includesDefaults = includesDefaults || !isApply
	}
	return owned, includesDefaults
}

// dropImagePullPolicy removes imagePullPolicy from a pod template, so that an apply leaves it as it is. Other
// defaults come back unchanged if an apply removes them, but this one depends on the image's current tag.
func dropImagePullPolicy(fields map[string]any) {
	for _, list := range []string{"containers", "initContainers"} {
		found, _, _ := unstructured.NestedFieldNoCopy(fields, "spec", "template", "spec", list)
		containers, _ := found.([]any)
		for _, container := range containers {
			delete(container.(map[string]any), "imagePullPolicy")
		}
	}
}

// LastApplied returns the fields that an object's manifest last set, or nil if that is not known. The caller
// may change the result.
func (s *Snapshot) LastApplied(ref cluster.Ref) map[string]any {
	if object := s.Get(ref); object != nil {
		return s.applyRecords[ref].fields(object)
	}
	return nil
}
