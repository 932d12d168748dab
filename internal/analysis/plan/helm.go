package plan

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

// helmOwns reports whether Helm has marked an object as part of the scenario's release. Controllers copy the
// annotations of a workload or a custom resource to what they make, so an object with an owner does not count.
func (c *change) helmOwns(b *Baseline, object metav1.Object) bool {
	return len(object.GetOwnerReferences()) == 0 && c.hasReleaseAnnotations(b, object)
}

func (c *change) hasReleaseAnnotations(b *Baseline, object metav1.Object) bool {
	return b.start.HasAnnotation(object, snapshot.HelmReleaseName, c.scenario.HelmRelease) &&
		b.start.HasAnnotation(object, snapshot.HelmReleaseNamespace, b.namespace)
}

// helmWouldDelete reports whether an upgrade deletes an object that its manifests lack.
func (c *change) helmWouldDelete(b *Baseline, object metav1.Object) bool {
	_, isHook := object.GetAnnotations()[hookAnnotation]
	return c.helmOwns(b, object) && !isHook && !b.start.HasAnnotation(object, snapshot.HelmResourcePolicy, "keep")
}

// resolveHelmRelease tells an upgrade from an install, and deletes what the release owns and the manifests lack.
func (c *change) resolveHelmRelease(b *Baseline) {
	if c.scenario.HelmRelease == "" {
		return
	}
	// Kinds are compared without their version, which a new version of a chart may change.
	inManifests := map[snapshot.OtherRef]bool{}
	for _, source := range c.scenario.Manifests {
		if _, isHook := source.GetAnnotations()[hookAnnotation]; !isHook {
			ref := otherRefOf(b, source)
			inManifests[ref] = true
			inManifests[snapshot.OtherRef{Kind: ref.Kind, Name: ref.Name}] = true
		}
	}
	var pruned []cluster.Ref
	for _, object := range b.objects {
		if object.GetAnnotations()[snapshot.HelmReleaseName] == "" || !c.helmOwns(b, object) {
			continue
		}
		c.isUpgrade = true
		ref := cluster.RefOf(object)
		kind := ref.Kind.GroupVersion().WithKind(ref.Kind.String()).GroupKind()
		if !inManifests[snapshot.OtherRef{Kind: kind, Namespace: ref.Namespace, Name: ref.Name}] && c.helmWouldDelete(b, object) {
			pruned = append(pruned, ref)
		}
	}
	slices.SortFunc(pruned, cluster.Ref.Compare)
	for _, ref := range pruned {
		c.markDeleted(b, ref)
	}
	c.listPrunedOwners(b, inManifests)
}

// listPrunedOwners records the custom resources and CronJobs that own pods, and that the upgrade deletes.
func (c *change) listPrunedOwners(b *Baseline, inManifests map[snapshot.OtherRef]bool) {
	isInRelease := func(ref snapshot.OtherRef) bool { return ref.Namespace == b.namespace || ref.Namespace == "" }
	for _, ref := range c.followOwners(b, isInRelease) {
		owner := c.others[ref].object
		if owner == nil || !c.helmOwns(b, owner) {
			continue
		}
		c.isUpgrade = true
		if !inManifests[owner.Ref()] && c.helmWouldDelete(b, owner) {
			c.notModelled("the deletion of %s, which owns pods: they are taken to stay", nameOfOther(b, owner.Ref()))
		}
	}
}

// checkHelmOwnership returns the error with which Helm refuses to take over an object that exists.
func (c *change) checkHelmOwnership(b *Baseline, live cluster.APIObject, source manifest.Object) error {
	if c.scenario.HelmRelease == "" || live == nil || c.hasReleaseAnnotations(b, live) {
		return nil
	}
	name := live.GetAnnotations()[snapshot.HelmReleaseName]
	var owner string
	switch {
	case name == "" && cluster.KindOf(live) == cluster.KindPod:
		return nil // An older snapshot has none of a pod's Helm annotations.
	case name == "":
		owner = "no release"
	case snapshot.IsRedacted(name):
		owner = "another release, whose name this snapshot is too old to have"
	default:
		owner = fmt.Sprintf("the release %s in namespace %s", name, live.GetAnnotations()[snapshot.HelmReleaseNamespace])
	}
	const format = "it exists and belongs to %s, so Helm refuses to make it part of the release %s in namespace %s"
	return source.FieldError("metadata.name", fmt.Errorf(format, owner, c.scenario.HelmRelease, b.namespace))
}
