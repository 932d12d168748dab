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

// unlistedObjects are the manifests of one kind in one namespace, of which the snapshot cannot say whether they exist.
type unlistedObjects struct {
	namespace string
	kind      schema.GroupVersionKind
	// names has each name once, and last is the last of the manifests.
	names map[string]bool
	last  manifest.Object
}

// checkObjectCounts holds the manifests of kinds that the snapshot lacks, such as ConfigMaps and Secrets, to the quotas
// on their number. The simulated API server does that for the other kinds. It fails if a quota must refuse one of
// them, and warns if that depends on which of them exist already.
func (c *change) checkObjectCounts(b *Baseline) error {
	for _, objects := range c.unlistedManifests(b) {
		for _, quota := range c.quotasIn(b, objects.namespace) {
			for _, key := range countKeysOf(objects.kind) {
				if err := c.checkObjectCount(objects, quota, key); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// quotaVersions is a quota before and after the change. before is empty if the change creates the quota.
type quotaVersions struct{ before, after *corev1.ResourceQuota }

func (c *change) checkObjectCount(objects *unlistedObjects, quota quotaVersions, key corev1.ResourceName) error {
	hard, limited := quota.after.Spec.Hard[key]
	used := quota.before.Status.Used[key]
	applied := int64(len(objects.names))
	if !limited || used.Value()+applied <= hard.Value() {
		return nil
	}
	counted := text.Count(len(objects.names), objects.kind.Kind)
	usage := fmt.Sprintf("the quota %s in %s has %s=%s in use of %s", quota.after.Name, objects.namespace, key, &used, &hard)
	// A limit that the change itself sets may come into force only after the objects have been created.
	hardBefore, limitedBefore := quota.before.Spec.Hard[key]
	if limitedBefore && applied > max(hard.Value(), hardBefore.Value(), used.Value()) {
		return objects.last.FieldError("", fmt.Errorf("exceeded quota: the manifests have %s, and %s", counted, usage))
	}
	room := max(hard.Value()-used.Value(), 0)
	condition := fmt.Sprintf("more than %d of the %s in the manifests %s new", room, counted, text.Plural(int(room), "is", "are"))
	if room == 0 {
		condition = fmt.Sprintf("%s %s is new", objects.kind.Kind, strings.Join(slices.Sorted(maps.Keys(objects.names)), " or "))
	}
	message := fmt.Sprintf("%s, so the apply fails if %s, which the plan cannot tell", usage, condition)
	c.warnings = append(c.warnings, Remark{Quota, message})
	return nil
}

// unlistedManifests groups the manifests of the kinds that the snapshot lacks, in the order of their first appearance.
func (c *change) unlistedManifests(b *Baseline) (groups []*unlistedObjects) {
	for _, source := range c.scenario.Manifests {
		// A snapshot keeps only one Lease, so it does not show which others exist.
		if kind, known := source.Kind(); known && b.start.Has[kind] && kind != cluster.KindLease {
			continue
		}
		namespace := cmp.Or(source.GetNamespace(), b.namespace)
		kind := source.GroupVersionKind()
		i := slices.IndexFunc(groups, func(g *unlistedObjects) bool { return g.namespace == namespace && g.kind == kind })
		if i < 0 {
			i = len(groups)
			groups = append(groups, &unlistedObjects{namespace: namespace, kind: kind, names: map[string]bool{}})
		}
		groups[i].names[source.GetName()] = true
		groups[i].last = source
	}
	return groups
}

// quotasIn returns the quotas of a namespace that have no scopes, which only those on pods and claims may have.
func (c *change) quotasIn(b *Baseline, namespace string) (quotas []quotaVersions) {
	byName := map[string]quotaVersions{}
	for _, object := range b.start.Of(cluster.KindResourceQuota) {
		if quota := object.(*corev1.ResourceQuota); quota.Namespace == namespace {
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
