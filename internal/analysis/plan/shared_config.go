package plan

import (
	"maps"
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/manifest"
)

// configReader is a workload whose running pods read a ConfigMap or a Secret.
type configReader struct {
	ref cluster.Ref
	// key is the entry that they read, or "" if they read all.
	key string
	// isReleased is set if the change gives the workload a new template.
	isReleased bool
}

// warnSharedConfig warns of each ConfigMap and Secret that the change edits or deletes under running pods. An abort
// or an undo returns to the stable template, which then reads the new data.
func (c *change) warnSharedConfig(b *Baseline) {
	sources := map[snapshot.OtherRef]manifest.Object{}
	namespaces := map[string]bool{}
	for _, source := range c.otherManifests {
		if ref := otherRefOf(b, source); ref.Kind == snapshot.ConfigMapKind || ref.Kind == snapshot.SecretKind {
			sources[ref] = source
			namespaces[ref.Namespace] = true
		}
	}
	readers := c.configReaders(b, namespaces)
	for _, ref := range slices.SortedFunc(maps.Keys(sources), snapshot.OtherRef.Compare) {
		if len(readers[ref]) > 0 {
			c.warnIfEdited(b, ref, sources[ref], readers[ref])
		}
	}
	if c.scenario.HelmRelease != "" {
		c.findPrunedConfig(b, sources)
	}
}

// configReaders finds the readers of each ConfigMap and Secret in some namespaces.
func (c *change) configReaders(b *Baseline, namespaces map[string]bool) map[snapshot.OtherRef][]configReader {
	if len(namespaces) == 0 {
		return nil
	}
	released := map[cluster.Ref]bool{}
	for _, e := range c.edits {
		released[cluster.RefOf(e.APIObject)] = e.changesTemplate()
	}
	readers := map[snapshot.OtherRef][]configReader{}
	for _, kind := range workloadKinds {
		for _, object := range slices.SortedFunc(slices.Values(b.start.Of(kind)), cluster.ByName) {
			ref := cluster.RefOf(object)
			if !namespaces[ref.Namespace] || ownerKind(object) == cluster.KindDeployment || c.deleted[ref] {
				continue
			}
			for _, use := range c.runningConfigUses(b, object) {
				readers[use.Ref] = append(readers[use.Ref], configReader{ref: ref, key: use.Key, isReleased: released[ref]})
			}
		}
	}
	return readers
}

// runningConfigUses lists what a workload's pods read, whichever revision they run.
func (c *change) runningConfigUses(b *Baseline, object cluster.APIObject) (uses []snapshot.ConfigUse) {
	adapter := registry.AdapterFor(cluster.KindOf(object))
	if adapter == nil || adapter.Counts(object).Total == 0 {
		return nil
	}
	counts := adapter.Counts(object)
	if template := adapter.Spec(object).Template; template != nil {
		uses = snapshot.ConfigUses(object.GetNamespace(), &template.Spec)
	}
	if counts.Updated == counts.Total {
		return uses
	}
	for _, revision := range c.revisionsOf(b, object) {
		if revision.Pods > 0 && revision.Template != nil {
			uses = append(uses, snapshot.ConfigUses(object.GetNamespace(), &revision.Template.Spec)...)
		}
	}
	return uses
}

// changesTemplate reports whether the edit starts a release of a workload that exists.
func (e edit) changesTemplate() bool {
	return e.live != nil && workload.HasRollouts(cluster.KindOf(e.live)) &&
		!workload.SameTemplate(registry.SpecOf(e.live).Template, registry.SpecOf(e.APIObject).Template)
}

func (c *change) warnIfEdited(b *Baseline, ref snapshot.OtherRef, source manifest.Object, readers []configReader) {
	live := c.getOther(b, ref, "v1")
	if live.object == nil {
		// Without the live data, the warning would come with every plan. It is kept for the releases.
		if released, _ := namesOfReaders(b, readers); live.err != nil && released != "" {
			const format = "the manifests may change %s, which the stable pods of %s read, and an abort would not undo that; " +
				"it could not be compared, because %v"
			c.warnAbout(nameOfOther(b, ref), ConfigMayChange, format, released, live.err)
		}
		return
	}
	var keys []string
	for _, path := range live.object.ChangedBy(source.Object) {
		isRead := func(reader configReader) bool { return reader.key == "" || reader.key == path[1] }
		if len(path) == 2 && slices.ContainsFunc(readers, isRead) {
			keys = append(keys, path[1])
		}
	}
	isUnaffected := func(reader configReader) bool {
		return len(keys) == 0 || reader.key != "" && !slices.Contains(keys, reader.key)
	}
	released, others := namesOfReaders(b, slices.DeleteFunc(slices.Clone(readers), isUnaffected))
	if released != "" {
		c.warn(ConfigChanged, "the manifests change %s in %s, which the stable pods of %s read; an abort will not undo that",
			text.List(keys), nameOfOther(b, ref), released)
	}
	if others != "" {
		c.warn(ConfigChanged, "the manifests change %s in %s, which the running pods of %s read; no rollout restarts them",
			text.List(keys), nameOfOther(b, ref), others)
	}
}

// namesOfReaders lists the readers that the change releases, and the others. Each list is "" if it is empty.
func namesOfReaders(b *Baseline, readers []configReader) (released, others string) {
	names := map[bool][]string{}
	for _, reader := range readers {
		names[reader.isReleased] = append(names[reader.isReleased], reader.ref.RelativeTo(b.namespace))
	}
	return text.List(slices.Compact(names[true])), text.List(slices.Compact(names[false]))
}
