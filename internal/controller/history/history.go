// Package history keeps the ControllerRevisions of StatefulSets and DaemonSets, in
// the format that "kubectl rollout" and the stock controllers read.
package history

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Revision is a ControllerRevision and what is in it.
type Revision struct {
	*appsv1.ControllerRevision
	// Template is nil if the data cannot be read.
	Template *corev1.PodTemplateSpec
	// PodLabel is what the revision's pods have as their controller-revision-hash.
	PodLabel string
}

// History is the revisions of one workload.
type History struct {
	// All are in the order of their numbers.
	All []*Revision
	// Latest has the workload's template. It is nil until that has been recorded.
	Latest *Revision
}

// Owner is a workload with revisions.
type Owner struct {
	Object         cluster.APIObject
	Selector       labels.Selector
	Spec           workload.Spec
	CollisionCount *int32
}

// Keeper serves the workloads of one kind.
type Keeper struct {
	view   *cluster.View
	gates  controller.Gates
	format format
	// templates spares decoding a revision twice. Its data never changes.
	templates map[types.UID]*corev1.PodTemplateSpec
}

// NewKeeper returns the keeper for KindStatefulSet or KindDaemonSet.
func NewKeeper(kind cluster.Kind, view *cluster.View, gates controller.Gates) *Keeper {
	return &Keeper{view: view, gates: gates, format: formats[kind], templates: map[types.UID]*corev1.PodTemplateSpec{}}
}

// Observe is to be told of each change to a ControllerRevision.
func (k *Keeper) Observe(change cluster.Change) {
	if change.New == nil {
		delete(k.templates, change.Old.GetUID())
	}
}

// decodeRevision reads a stored revision.
func (k *Keeper) decodeRevision(object *appsv1.ControllerRevision) *Revision {
	template, known := k.templates[object.UID]
	if !known {
		template = decodeTemplate(object.Data.Raw)
		k.templates[object.UID] = template
	}
	return &Revision{object, template, k.format.podLabel(object)}
}

// Sync returns the owner's history, and adds the writes that it needs next. The
// history can be acted on only if it added none, and Latest is set. An owner that is
// being deleted gets no writes.
func (k *Keeper) Sync(d *effect.Decision, owner Owner) History {
	stages := len(d.Stages)
	var h History
	for _, object := range workload.Claim(d, owner.Object, &k.view.ControllerRevisions, workload.Selects[*appsv1.ControllerRevision](owner.Selector)) {
		h.All = append(h.All, k.decodeRevision(object))
	}
	slices.SortFunc(h.All, func(a, b *Revision) int { return cmp.Or(cmp.Compare(a.Revision, b.Revision), cluster.ByAge(a, b)) })
	var twins []*Revision
	next := int64(1)
	for _, revision := range h.All {
		if revision.Template != nil && revision.DeletionTimestamp == nil && sameTemplate(revision.Template, owner.Spec.Template) {
			twins, h.Latest = append(twins, revision), revision
		} else {
			next = revision.Revision + 1
		}
	}
	if owner.Object.GetDeletionTimestamp() != nil || len(d.Stages) > stages {
		return h
	}

	switch unlabelled := k.addMissingHashLabels(h.All); {
	case len(unlabelled) > 0:
		d.Then(unlabelled...)
	case h.Latest == nil:
		draft := k.format.newRevision(owner, next, k.gates.NullTimestamps)
		if k.view.ControllerRevisions.Get(draft.Namespace, draft.Name) != nil {
			// A higher collisionCount changes the hash, which gives the revision another name.
			collisions := effect.CollisionCount.To(new(ptr.Deref(owner.CollisionCount, 0) + 1))
			d.Then(effect.PatchStatus(owner.Object, effect.Changes{Fields: []effect.Assignment{collisions}}))
		} else {
			d.Then(effect.Create(draft).WithEvents(nil, effect.Warning(owner.Object, "FailedCreate", "Error creating a revision: ")))
		}
	case len(twins) > 1:
		k.mergeDuplicates(d, owner, twins[:len(twins)-1], h.Latest)
	case h.Latest.Revision < next:
		d.Then(effect.SetFields(h.Latest.ControllerRevision, effect.RevisionNumber.To(next)))
	}
	return h
}

func setLabel(object cluster.Object, key, value string) effect.Write {
	return effect.Patch(object, effect.Changes{Labels: effect.MapChanges{key: &value}})
}

// addMissingHashLabels gives each revision without a hash its name for one, if that fits in a label.
func (k *Keeper) addMissingHashLabels(revisions []*Revision) []effect.Write {
	var writes []effect.Write
	for _, revision := range revisions {
		if _, found := revision.Labels[k.format.hashLabel]; found {
			continue
		}
		hash := revision.Name
		if len(validation.IsValidLabelValue(hash)) > 0 {
			hash = hashOfData(revision.Data.Raw, nil)
		}
		writes = append(writes, setLabel(revision.ControllerRevision, k.format.hashLabel, hash))
	}
	return writes
}

// mergeDuplicates hands the pods of duplicates to the revision that stays, and then drops them.
func (k *Keeper) mergeDuplicates(d *effect.Decision, owner Owner, duplicates []*Revision, kept *Revision) {
	var relabels, deletes []effect.Write
	for _, pod := range slices.SortedFunc(slices.Values(k.view.Pods.ControlledBy(owner.Object)), cluster.ByName) {
		if label := RevisionOf(pod); label != kept.PodLabel && slices.ContainsFunc(duplicates, func(r *Revision) bool { return r.PodLabel == label }) {
			relabels = append(relabels, setLabel(pod, appsv1.ControllerRevisionHashLabelKey, kept.PodLabel))
		}
	}
	for _, duplicate := range duplicates {
		deletes = append(deletes, effect.Delete(duplicate.ControllerRevision))
	}
	d.Then(relabels...)
	d.Then(deletes...)
}

// RevisionOf returns the PodLabel of the pod's revision.
func RevisionOf(pod *cluster.Pod) string {
	return pod.GetLabels()[appsv1.ControllerRevisionHashLabelKey]
}

// Named returns the revision with that name, or nil.
func (h History) Named(name string) *Revision {
	if i := slices.IndexFunc(h.All, func(r *Revision) bool { return r.Name == name }); i >= 0 {
		return h.All[i]
	}
	return nil
}

// Prune deletes the oldest revisions that are not in use, until keep of those are left.
func (h History) Prune(keep int, inUse func(*Revision) bool) []effect.Write {
	unused := slices.DeleteFunc(slices.Clone(h.All), func(r *Revision) bool {
		return r == h.Latest || r.DeletionTimestamp != nil || inUse(r)
	})
	var deletes []effect.Write
	for _, revision := range unused[:max(len(unused)-max(keep, 0), 0)] {
		deletes = append(deletes, effect.Delete(revision.ControllerRevision))
	}
	return deletes
}
