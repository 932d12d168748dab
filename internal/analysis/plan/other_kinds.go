package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/manifest"
)

// maxOwnersRead limits how many owners of one kind a plan reads to find what owns them in turn. A kind with more,
// such as the runs of a pipeline, does not come from manifests.
const maxOwnersRead = 100

var errNotInSnapshot = errors.New("the snapshot does not have it")

// otherResult is the answer to a request for an object of another kind. It has no object and no error if there is none.
type otherResult struct {
	object *snapshot.Other
	err    error
	// version is the API version that was asked for. The fields of a custom resource may differ between versions.
	version string
}

// getOther returns an object of a kind that is not simulated, from the live cluster or else from the snapshot.
func (c *change) getOther(b *Baseline, ref snapshot.OtherRef, version string) otherResult {
	if known, cached := c.others[ref]; cached && known.version == version {
		return known
	}
	result := otherResult{version: version}
	switch {
	case b.getOther != nil:
		result.object, result.err = b.getOther(ref, version)
	case b.start.Other(ref) != nil:
		result.object = b.start.Other(ref)
	default:
		result.err = errNotInSnapshot
	}
	c.others[ref] = result
	return result
}

// otherRefOf names the object of a manifest, as if its kind were namespaced.
func otherRefOf(b *Baseline, source manifest.Object) snapshot.OtherRef {
	namespace := cmp.Or(source.GetNamespace(), b.namespace)
	return snapshot.OtherRef{Kind: source.GroupVersionKind().GroupKind(), Namespace: namespace, Name: source.GetName()}
}

// nameOfOther leaves out the namespace that reports take for granted.
func nameOfOther(b *Baseline, ref snapshot.OtherRef) string {
	if ref.Namespace == "" || ref.Namespace == b.namespace {
		return ref.String()
	}
	return ref.String() + " in " + ref.Namespace
}

// listOtherKinds records the manifests that are not simulated, and that may add, change or remove pods.
func (c *change) listOtherKinds(b *Baseline) {
	var created []string
	for _, source := range c.otherManifests {
		if !snapshot.MayLeadToPods(source.GroupVersionKind()) {
			continue
		}
		ref := otherRefOf(b, source)
		owners := c.podOwnersFor(b, ref)
		kindOwnsPods := slices.ContainsFunc(owners, func(owner snapshot.OtherRef) bool { return owner.Kind == ref.Kind })
		if !kindOwnsPods && !describesPods(source) {
			continue
		}
		live := c.getOther(b, ref, source.GroupVersionKind().Version)
		switch {
		case live.object != nil:
			if paths := live.object.ChangedBy(source.Object); len(paths) > 0 {
				c.notModelled("the change to %s of %s: what its controller then does is left out",
					listPaths(paths), nameOfOther(b, live.object.Ref()))
			}
		case live.err != nil && slices.ContainsFunc(owners, func(owner snapshot.OtherRef) bool { return isOwner(source, ref, owner) }):
			c.notModelled("any change to %s, which owns pods: it could not be compared, because %v", nameOfOther(b, ref), live.err)
		default:
			created = append(created, nameOfOther(b, ref))
		}
	}
	if len(created) > 0 {
		c.notModelled("%s: any pods that come of %s are left out", text.List(created), text.Plural(len(created), "it", "them"))
	}
}

// isOwner reports whether a manifest is for an owner. One without a namespace may be of a cluster-scoped kind.
func isOwner(source manifest.Object, ref, owner snapshot.OtherRef) bool {
	return owner == ref || source.GetNamespace() == "" && owner.Kind == ref.Kind && owner.Name == ref.Name
}

func (c *change) notModelled(format string, args ...any) {
	c.unmodelled = append(c.unmodelled, Remark{Code: OtherKind, Message: fmt.Sprintf(format, args...)})
}

func listPaths(paths [][]string) string {
	var names []string
	for _, path := range paths {
		names = append(names, strings.Join(path, "."))
	}
	return text.List(names)
}

// podOwnersFor returns the owners of pods that could be of the kind of ref. An operator may put a resource of its own
// between the one in the manifest and the pods, so the owners of the same vendor are followed upwards.
func (c *change) podOwnersFor(b *Baseline, ref snapshot.OtherRef) []snapshot.OtherRef {
	vendor := vendorOf(ref.Kind)
	owners, cached := c.ownersByVendor[vendor]
	if !cached {
		owners = c.followOwners(b, func(owner snapshot.OtherRef) bool { return vendorOf(owner.Kind) == vendor })
		c.ownersByVendor[vendor] = owners
	}
	return owners
}

// vendorOf returns the last two labels of an API group, such as strimzi.io.
func vendorOf(kind schema.GroupKind) string {
	labels := strings.Split(kind.Group, ".")
	return strings.Join(labels[max(len(labels)-2, 0):], ".")
}

// followOwners returns the owners of pods that match, and their owners in turn, as far as those can be read.
func (c *change) followOwners(b *Baseline, matches func(snapshot.OtherRef) bool) (found []snapshot.OtherRef) {
	seen := map[snapshot.OtherRef]bool{}
	reads := map[schema.GroupKind]int{}
	for owners := b.podOwners(); len(owners) > 0; {
		next := snapshot.Owners{}
		for _, ref := range slices.SortedFunc(maps.Keys(owners), snapshot.OtherRef.Compare) {
			if seen[ref] || !matches(ref) {
				continue
			}
			seen[ref] = true
			found = append(found, ref)
			reads[ref.Kind]++
			if reads[ref.Kind] > maxOwnersRead {
				continue
			}
			owner := c.getOther(b, ref, owners[ref]).object
			if owner != nil {
				next.AddOwnersOf(owner)
			}
		}
		owners = next
	}
	return found
}

// podFields are the fields of a spec by which a resource shows that its controller makes or scales pods.
var podFields = [][]string{
	{"replicas"}, {"instances"}, {"image"}, {"nodeSets"}, {"scaleTargetRef"},
	{"containers"}, {"podTemplate"}, {"jobTemplate"}, {"template", "spec", "containers"},
}

// describesPods guesses whether a manifest leads to pods, for a kind of which the cluster has no owner of pods.
func describesPods(source manifest.Object) bool {
	return slices.ContainsFunc(podFields, func(path []string) bool {
		_, found, _ := unstructured.NestedFieldNoCopy(source.Object, append([]string{"spec"}, path...)...)
		return found
	})
}
