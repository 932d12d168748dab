package apiserver

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// sharedMappings are the fields whose entries are valid one without the other, so that several field managers may
// each set some. A probe is not among them: its timeout means nothing without its handler.
var sharedMappings = []string{
	"metadata", "labels", "annotations", "nodeSelector", "affinity", "securityContext",
	"resources", "requests", "limits", "strategy", "updateStrategy", "rollingUpdate",
}

// protectOtherManagers changes a manifest so that a three-way merge keeps what other field managers have set. The
// merge removes the whole of a mapping or a list that the manifest no longer has. If the manifest has it empty, the
// merge removes only the entries that were last applied. A field that the manifest sets to null is still removed whole.
func protectOtherManagers(live, lastApplied, manifest map[string]any, schema strategicpatch.LookupPatchMeta) {
	for name, value := range live {
		_, isInManifest := manifest[name]
		switch value := value.(type) {
		case map[string]any:
			applied, _ := lastApplied[name].(map[string]any)
			if !isInManifest && isShared(name, manifest) && hasOtherFields(value, applied) {
				manifest[name] = map[string]any{}
			}
			wanted, isMapping := manifest[name].(map[string]any)
			inner, _, err := schema.LookupPatchMetadataForStruct(name)
			if isMapping && err == nil {
				protectOtherManagers(value, applied, wanted, inner)
			}
		case []any:
			inner, patchMeta, err := schema.LookupPatchMetadataForSlice(name)
			if err != nil || patchMeta.GetPatchMergeKey() == "" {
				continue
			}
			if !isInManifest {
				manifest[name] = []any{}
			}
			protectItems(value, lastApplied[name], manifest[name], patchMeta.GetPatchMergeKey(), inner)
		}
	}
}

// isShared reports whether a field of the parent may keep the entries of other managers.
func isShared(name string, parent map[string]any) bool {
	if name == "rollingUpdate" {
		// The API server refuses this field beside any other type of strategy.
		return parent["type"] == nil || parent["type"] == "RollingUpdate"
	}
	return slices.Contains(sharedMappings, name)
}

// hasOtherFields reports whether a live mapping has a field, at any depth, that was not last applied.
func hasOtherFields(live, lastApplied map[string]any) bool {
	for name, value := range live {
		applied, found := lastApplied[name]
		mapping, _ := value.(map[string]any)
		appliedMapping, _ := applied.(map[string]any)
		if !found || hasOtherFields(mapping, appliedMapping) {
			return true
		}
	}
	return false
}

// protectItems calls protectOtherManagers for each item that both the live list and the manifest's have.
func protectItems(live []any, lastApplied, manifest any, mergeKey string, schema strategicpatch.LookupPatchMeta) {
	for _, item := range live {
		fields, _ := item.(map[string]any)
		if wanted := findItem(manifest, mergeKey, fields[mergeKey]); wanted != nil {
			protectOtherManagers(fields, findItem(lastApplied, mergeKey, fields[mergeKey]), wanted, schema)
		}
	}
}

// findItem returns the item of a list that has the given value, which must be a scalar, under its merge key.
func findItem(list any, mergeKey string, value any) map[string]any {
	items, _ := list.([]any)
	for _, item := range items {
		if fields, _ := item.(map[string]any); fields[mergeKey] == value {
			return fields
		}
	}
	return nil
}
