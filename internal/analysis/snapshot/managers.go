package snapshot

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// clientSideApply is the field manager of "kubectl apply" without --server-side.
const clientSideApply = "kubectl-client-side-apply"

// manifestTools are the field managers of the common tools that write whole manifests.
var manifestTools = []string{
	"kubectl", clientSideApply, "kubectl-create", "kubectl-replace", "muster",
	"helm", "helm-controller", "kustomize-controller", "argocd-controller",
}

func isManifestTool(entry metav1.ManagedFieldsEntry) bool {
	return slices.Contains(manifestTools, entry.Manager)
}

func isApply(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationApply
}

// ownsSelector ignores the status, in which an operator may keep a selector for the scale subresource.
func ownsSelector(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:selector"`))
}

// wroteManifest returns a test for the managers that wrote the object's manifest. It uses the surest sign that any
// of them shows. Every whole manifest of a workload has its selector, and no patch does. Client-side apply comes to
// own only the fields that it changes, so its name is enough.
func (r applyRecord) wroteManifest() func(metav1.ManagedFieldsEntry) bool {
	switch {
	case slices.ContainsFunc(r.managers, ownsSelector):
		return func(entry metav1.ManagedFieldsEntry) bool {
			return ownsSelector(entry) || entry.Manager == clientSideApply
		}
	case slices.ContainsFunc(r.managers, isManifestTool):
		return isManifestTool
	default:
		return isApply
	}
}

// wasAppliedServerSide reports whether a manifest has been written with server-side apply. kubectl's
// last-applied-configuration may then be out of date.
func (r applyRecord) wasAppliedServerSide() bool {
	wroteManifest := r.wroteManifest()
	return slices.ContainsFunc(r.managers, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && isApply(entry) && wroteManifest(entry) && (ownsSelector(entry) || isManifestTool(entry))
	})
}

// manifestFieldSet returns the fields that only the writers of the object's manifest own. Those of other managers,
// such as the annotation of "kubectl rollout restart", survive an apply.
//
// includesDefaults is true if one of the writers did not use server-side apply, because it then also owns the
// fields that the API server defaulted.
func (r applyRecord) manifestFieldSet() (owned *fieldpath.Set, includesDefaults bool) {
	owned = &fieldpath.Set{}
	others := &fieldpath.Set{}
	wroteManifest := r.wroteManifest()
	for _, entry := range r.managers {
		if entry.Subresource != "" || entry.FieldsV1 == nil {
			continue
		}
		var set fieldpath.Set
		if err := set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
			continue
		}
		if !wroteManifest(entry) {
			others = others.Union(&set)
			continue
		}
		owned = owned.Union(&set)
		includesDefaults = includesDefaults || !isApply(entry)
	}
	return owned.Leaves().Difference(others), includesDefaults
}
