package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/manifest"
)

// unlistedObjects are the manifests of one kind in one namespace, if a snapshot does not have every object of that kind.
type unlistedObjects struct {
	namespace string
	kind      schema.GroupVersionKind
	byName    map[string]manifest.Object
}

// checkObjectCounts holds the manifests of kinds that the snapshot lacks, such as ConfigMaps and Secrets, to the quotas
// on their number. The simulated API server does that for the other kinds. It fails if a quota must refuse one of
// them, and warns if that depends on objects that may or may not exist already.
func (c *change) checkObjectCounts(b *Baseline) error {
	for _, objects := range c.unlistedManifests(b) {
		for _, quota := range c.quotasIn(b, objects.namespace) {
			for _, key := range countKeysOf(objects.kind) {
				if err := c.checkObjectCount(b, objects, quota, key); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// quotaVersions is a quota before and after the change. before is empty if the change creates the quota.
type quotaVersions struct{ before, after *corev1.ResourceQuota }

func (c *change) checkObjectCount(b *Baseline, objects *unlistedObjects, quota quotaVersions, key corev1.ResourceName) error {
	hard, limited := quota.after.Spec.Hard[key]
	used := quota.before.Status.Used[key]
	room := int(max(hard.Value()-used.Value(), 0))
	if !limited || len(objects.byName) <= room {
		return nil
	}
	created, unknown := c.findNewObjects(b, objects)
	mayBeNew := slices.Concat(created, unknown)
	if len(mayBeNew) <= room {
		return nil
	}
	usage := fmt.Sprintf("the quota %s in %s has %s=%s in use of %s", quota.after.Name, objects.namespace, key, &used, &hard)
	// No more of the objects can exist than the quota has counted.
	surelyNew := max(len(created), len(objects.byName)-int(used.Value()))
	// A limit that the change itself sets may come into force only after the objects have been created.
	hardBefore, limitedBefore := quota.before.Spec.Hard[key]
	if limitedBefore && surelyNew > max(room, int(hardBefore.Value()-used.Value())) {
		err := fmt.Errorf("exceeded quota: %s, and the manifests add %s", usage, text.Count(surelyNew, objects.kind.Kind))
		return objects.byName[mayBeNew[room]].FieldError("", err)
	}
	c.warn(Quota, "%s, and may refuse the apply: it has room for %d more, and %s %s may be new",
		usage, room, objects.kind.Kind, text.List(mayBeNew))
	return nil
}

// findNewObjects returns the sorted names of the objects that do not exist, and of those that could not be looked up.
func (c *change) findNewObjects(b *Baseline, objects *unlistedObjects) (created, unknown []string) {
	for _, name := range slices.Sorted(maps.Keys(objects.byName)) {
		live := c.getOther(b, otherRefOf(b, objects.byName[name]), objects.kind.Version)
		switch {
		case live.err != nil:
			unknown = append(unknown, name)
		case live.object == nil:
			created = append(created, name)
		}
	}
	return created, unknown
}

// unlistedManifests groups the manifests of the kinds that the snapshot lacks, in the order of their first appearance.
func (c *change) unlistedManifests(b *Baseline) (groups []*unlistedObjects) {
	sources := slices.Clone(c.otherManifests)
	for _, e := range c.edits {
		if e.live == nil && !b.start.Has[cluster.KindOf(e.APIObject)] {
			sources = append(sources, e.source)
		}
	}
	for _, source := range sources {
		namespace := otherRefOf(b, source).Namespace
		kind := source.GroupVersionKind()
		i := slices.IndexFunc(groups, func(g *unlistedObjects) bool { return g.namespace == namespace && g.kind == kind })
		if i < 0 {
			i = len(groups)
			groups = append(groups, &unlistedObjects{namespace: namespace, kind: kind, byName: map[string]manifest.Object{}})
		}
		groups[i].byName[source.GetName()] = source
	}
	return groups
}

// quotasIn returns the quotas that a namespace has after the change, without those that have scopes. Only pods and
// claims are ever in a scope.
func (c *change) quotasIn(b *Baseline, namespace string) (quotas []quotaVersions) {
	byName := map[string]quotaVersions{}
	for _, object := range b.start.Of(cluster.KindResourceQuota) {
		if quota := object.(*corev1.ResourceQuota); quota.Namespace == namespace && !c.deleted[cluster.RefOf(quota)] {
			byName[quota.Name] = quotaVersions{quota, quota}
		}
	}
	for _, e := range c.edits {
		if quota, isQuota := e.APIObject.(*corev1.ResourceQuota); isQuota && quota.Namespace == namespace {
			byName[quota.Name] = quotaVersions{cmp.Or(byName[quota.Name].before, &corev1.ResourceQuota{}), quota}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if spec := byName[name].after.Spec; len(spec.Scopes) == 0 && spec.ScopeSelector == nil {
			quotas = append(quotas, byName[name])
		}
	}
	return quotas
}

// countKeysOf returns the keys that a quota may have for a kind. Only the API server knows the plural of a kind, so
// there are keys for both "networkpolicies" and "gateways".
func countKeysOf(kind schema.GroupVersionKind) []corev1.ResourceName {
	guessed, _ := meta.UnsafeGuessKindToResource(kind)
	keys := apiserver.CountKeys(guessed.GroupResource())
	if plain := strings.ToLower(kind.Kind) + "s"; plain != guessed.Resource {
		keys = append(keys, apiserver.CountKeys(schema.GroupResource{Group: kind.Group, Resource: plain})...)
	}
	return keys
}
