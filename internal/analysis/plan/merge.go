package plan

import (
	"encoding/json"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/manifest"
)

// Helm, Argo CD, Flux and the API server add these labels and annotations at every apply. They are recorded as
// applied, although no manifest has them.
var addedAtEveryApply = []string{
	"app.kubernetes.io/managed-by", snapshot.HelmReleaseName, snapshot.HelmReleaseNamespace,
	"argocd.argoproj.io/tracking-id",
	"helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
	"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace",
	appsv1.DeprecatedTemplateGeneration,
}

// newEdit merges one manifest with its live object as "kubectl apply" would, and validates the result. live is nil
// if the manifest creates the object.
func (c *change) newEdit(b *Baseline, ref cluster.Ref, live cluster.APIObject, source manifest.Object) (edit, error) {
	wanted := source.DeepCopy().Object
	unstructured.RemoveNestedField(wanted, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	// The manifest is redacted as the snapshot was, so that an unchanged value still compares as equal.
	b.start.Redact(wanted)
	dropTypeAndStatus(wanted)
	// A template often renders an empty field as null. A client-side apply then clears the field, whoever set it, except
	// in the metadata, to which Helm and kubectl add entries of their own.
	dropNulls(wanted["metadata"])
	if !b.start.WasAppliedClientSide(ref) {
		dropNulls(wanted)
	}

	var lastApplied map[string]any
	if live != nil {
		lastApplied = c.removableFields(b, live, wanted)
	}
	merged, err := mergeFields(ref.Kind, live, lastApplied, wanted)
	if err == nil && live != nil && lastApplied == nil {
		merged, err = c.mergeWithoutRecord(b, live, merged, wanted)
	}
	if err != nil {
		return edit{}, source.FieldError("", err)
	}
	e := edit{APIObject: merged, source: source, live: live}
	// A dry run cannot create an object that is still there, although the change deletes it first.
	isReplacement := live == nil && b.start.Get(ref) != nil
	if isReplacement || !slices.Contains(workloadKinds, ref.Kind) && !runsToCompletion(ref.Kind) {
		return e, e.check()
	}
	return c.validate(b, e)
}

// removableFields returns the fields that an apply removes unless the manifest has them. It returns nil if the
// object has no record of its last apply.
func (c *change) removableFields(b *Baseline, live cluster.APIObject, wanted map[string]any) map[string]any {
	ref := cluster.RefOf(live)
	lastApplied := b.start.LastApplied(ref)
	manifest.DropServerFields(lastApplied)
	dropTypeAndStatus(lastApplied)
	for _, key := range addedAtEveryApply {
		unstructured.RemoveNestedField(lastApplied, "metadata", "labels", key)
		unstructured.RemoveNestedField(lastApplied, "metadata", "annotations", key)
	}
	dropsReplicas := hasField(lastApplied, "spec", "replicas") && !hasField(wanted, "spec", "replicas")
	if dropsReplicas && ptr.Deref(cluster.Replicas(live), 1) != 1 {
		c.warnAbout(ref.RelativeTo(b.namespace), FieldsRemoved, "the manifest of %s no longer has replicas, which resets them to 1")
	}
	return lastApplied
}

// mergeWithoutRecord returns the result for an object that has no record of its last apply. kept is the result if no
// field is removed. The fields with which the object was created come from a manifest, so those are removed, as far
// as they are known. Any later field may be another manager's.
func (c *change) mergeWithoutRecord(b *Baseline, live, kept cluster.APIObject, wanted map[string]any) (cluster.APIObject, error) {
	ref := cluster.RefOf(live)
	merged := kept
	// A manifest without a selector is a patch, which says nothing about the fields that it leaves out.
	if hasField(wanted, "spec", "selector") {
		original, err := c.originalFields(b, live)
		if err != nil {
			return nil, err
		}
		merged, err = mergeFields(ref.Kind, live, original, wanted)
		if err != nil {
			return nil, err
		}
	}
	name := ref.RelativeTo(b.namespace)
	switch {
	case keepsUnlistedFields(merged, wanted):
		c.warnAbout(name, FieldsKept, "%s has no record of its last apply, so the fields that the manifest leaves out are kept")
	case len(changedFields(kept, merged)) > 0:
		c.warnAbout(name, FieldsRemoved, "%s has no record of its last apply, so the fields that it was created with, "+
			"and that the manifest leaves out, are taken to be removed")
	}
	return merged, nil
}

// originalFields returns the fields with which an object was created: its spec if that has never changed, or else
// the template of its first revision. It returns nil if that revision is gone.
func (c *change) originalFields(b *Baseline, live cluster.APIObject) (map[string]any, error) {
	if live.GetGeneration() == 1 {
		spec, err := fieldsOf(specOf(live))
		delete(spec, "replicas")
		snapshot.DropImagePullPolicy(map[string]any{"spec": spec})
		return map[string]any{"spec": spec}, err
	}
	for _, revision := range c.revisionsOf(b, live) {
		if revision.Number == 1 && revision.Template != nil {
			template, err := fieldsOf(revision.Template)
			original := map[string]any{"spec": map[string]any{"template": template}}
			snapshot.DropImagePullPolicy(original)
			return original, err
		}
	}
	return nil, nil
}

// fieldsOf returns a value of the API as decoded JSON.
func fieldsOf[Value any](value Value) (fields map[string]any, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &fields)
	return fields, err
}

func dropTypeAndStatus(fields map[string]any) {
	maps.DeleteFunc(fields, func(name string, _ any) bool { return name == "apiVersion" || name == "kind" || name == "status" })
}

// dropNulls removes the fields that are null from decoded JSON, at any depth.
func dropNulls(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return field == nil })
		for _, field := range value {
			dropNulls(field)
		}
	}
}

func hasField(fields map[string]any, path ...string) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(fields, path...)
	return found
}

// keepsUnlistedFields reports whether a merged workload's pod template has fields that its manifest does not set.
func keepsUnlistedFields(merged cluster.APIObject, wanted map[string]any) bool {
	kind := cluster.KindOf(merged)
	if !workload.HasRollouts(kind) {
		return false
	}
	fromManifest, err := mergeFields(kind, nil, nil, wanted)
	if err != nil {
		return false
	}
	template := registry.SpecOf(merged).Template.DeepCopy()
	// "kubectl rollout restart" sets this annotation, and a real apply keeps it too.
	delete(template.Annotations, "kubectl.kubernetes.io/restartedAt")
	return !workload.SameTemplate(template, registry.SpecOf(fromManifest).Template)
}

// mergeFields does the three-way merge of "kubectl apply". live and lastApplied may be nil.
func mergeFields(kind cluster.Kind, live cluster.APIObject, lastApplied, wanted map[string]any) (cluster.APIObject, error) {
	wantedJSON, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	var lastAppliedJSON []byte
	if lastApplied != nil {
		lastAppliedJSON, err = json.Marshal(lastApplied)
		if err != nil {
			return nil, err
		}
	}
	return apiserver.Merge(kind, live, lastAppliedJSON, wantedJSON)
}
