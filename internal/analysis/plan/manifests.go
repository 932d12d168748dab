package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/manifest"
)

// edit is an object as it will be after its manifest is applied.
type edit struct {
	cluster.APIObject
	// source is the zero value if a flag such as --scale makes the edit, and no manifest has the object.
	source manifest.Object
	// live is the object in the snapshot, or nil if the manifest creates it.
	live cluster.APIObject
	// dryRunPassed is set if the cluster's own API server accepted the object in a dry run.
	dryRunPassed bool
	// changed lists the fields that the manifest alters in the live object.
	changed []FieldChange
	// hook is nil unless the object is a hook of a Helm release.
	hook *hook
}

// changesBehavior reports whether the edit creates the object, or changes its spec or its rollout annotations.
func (e edit) changesBehavior() bool {
	return e.live == nil ||
		!equality.Semantic.DeepEqual(specOf(e.live), specOf(e.APIObject)) ||
		!maps.Equal(rolloutAnnotations(e.live), rolloutAnnotations(e.APIObject))
}

// specOf returns an object's spec, or the whole object if its kind has no spec.
func specOf(object cluster.APIObject) any {
	if custom, isCustom := object.(*unstructured.Unstructured); isCustom {
		return custom.Object["spec"]
	}
	if spec := reflect.ValueOf(object).Elem().FieldByName("Spec"); spec.IsValid() {
		return spec.Interface()
	}
	return object
}

func rolloutAnnotations(object cluster.APIObject) map[string]string {
	annotations := maps.Clone(object.GetAnnotations())
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !rollout.IsPolicyKey(key) })
	return annotations
}

// mergeManifests turns the scenario's manifests into edits. It fails on any that the API server would reject.
func (c *change) mergeManifests(b *Baseline) error {
	// A chart may have an object twice, as a hook and as part of the release, so that another hook can use it.
	type identity struct {
		ref    cluster.Ref
		isHook bool
	}
	positions := map[identity]int{}
	for _, source := range c.scenario.Manifests {
		e, err := c.editFor(b, source)
		if err != nil {
			return err
		}
		if e.APIObject == nil {
			continue
		}
		// If several manifests have the same object, the last one wins.
		key := identity{cluster.RefOf(e.APIObject), e.hook != nil}
		if i, repeated := positions[key]; repeated {
			c.edits[i] = e
			continue
		}
		positions[key] = len(c.edits)
		c.edits = append(c.edits, e)
	}
	slices.SortStableFunc(c.edits, func(x, y edit) int { return x.applyOrder() - y.applyOrder() })
	return c.checkNamespacesAndPodLimit(b)
}

// editFor returns the edit that a manifest makes. It has no object if the plan does not simulate one.
func (c *change) editFor(b *Baseline, source manifest.Object) (edit, error) {
	if err := source.CheckWithoutCluster(); err != nil {
		return edit{}, err
	}
	hook := c.hookOf(source)
	if hook != nil && !hook.before && !hook.after {
		return edit{}, nil
	}
	c.applied++
	if hook != nil && source.GetName() == "" {
		// Helm creates a hook, and so can have its name generated. The number keeps the names apart.
		source.Unstructured = source.DeepCopy()
		source.SetName(fmt.Sprint(source.GetGenerateName(), c.applied))
	}
	source = source.InReadVersion()
	kind, known := source.Kind()
	if !known || snapshot.SaysWhatMusterRuns(kind) || kind == cluster.KindEndpointSlice {
		c.otherManifests = append(c.otherManifests, source)
		return edit{}, nil
	}
	if err := source.PrepareForApply(kind.Namespaced(), b.namespace, false); err != nil {
		return edit{}, err
	}
	ref := cluster.Ref{Kind: kind, Namespace: source.GetNamespace(), Name: source.GetName()}
	live, err := c.targetOf(b, ref, source, hook)
	switch {
	case err != nil:
		return edit{}, err
	case live != nil && kind == cluster.KindPod:
		return edit{}, c.listPodEdit(b, live.(*corev1.Pod), source)
	case live != nil && isStorage(kind):
		// The little that an update may change of a claim or a volume does not move a pod.
		return edit{}, nil
	}
	newEdit := c.newEdit
	if kind == cluster.KindJob {
		newEdit = c.newJobEdit
	} else if kind.Unstructured() {
		newEdit = c.newCustomEdit
	}
	e, err := newEdit(b, ref, live, source)
	if item := b.start.Unread[kind]; err != nil && item != nil && live == nil {
		return edit{}, fmt.Errorf("%w; it is taken to be a new object, because %s", err, item.Message)
	}
	e.hook = hook
	if err == nil && e.live != nil {
		e.changed = changedFields(e.live, e.APIObject)
	}
	return e, err
}

func isStorage(kind cluster.Kind) bool {
	return kind == cluster.KindClaim || kind == cluster.KindVolume
}

// targetOf returns the object to which a manifest is applied, or nil if there is none or it is deleted first. hook
// may be nil.
func (c *change) targetOf(b *Baseline, ref cluster.Ref, source manifest.Object, hook *hook) (cluster.APIObject, error) {
	live := b.start.Get(ref)
	switch {
	case c.deleted[ref] && isStorage(ref.Kind):
		return nil, source.FieldError("", errors.New("the change also deletes it, and a plan cannot replace storage"))
	case c.deleted[ref], hook != nil && hook.replaces && !isStorage(ref.Kind):
		return nil, nil
	case hook != nil:
		return live, nil
	}
	return live, c.checkHelmOwnership(b, live, source)
}

// applyOrder puts claims and then pods last. Their admission reads other objects, such as StorageClasses,
// PriorityClasses and LimitRanges, which must exist by then.
func (e edit) applyOrder() int {
	switch cluster.KindOf(e.APIObject) {
	case cluster.KindClaim:
		return 1
	case cluster.KindPod:
		return 2
	default:
		return 0
	}
}

// check returns an error if the simulated API server's rules refuse the edit.
func (e edit) check() error {
	if problem := cmp.Or(apiserver.Validate(e.live, e.APIObject), apiserver.CheckStored(e.APIObject)); problem != nil {
		return e.source.FieldError(problem.Field, problem)
	}
	return nil
}

// checkNamespacesAndPodLimit fails on the first edit whose namespace will not exist, or whose replicas take the
// cluster past snapshot.MaxPods.
func (c *change) checkNamespacesAndPodLimit(b *Baseline) error {
	start := b.start
	inManifests := map[cluster.Ref]bool{}
	for _, e := range c.edits {
		inManifests[cluster.RefOf(e.APIObject)] = true
	}
	own := cluster.Ref{Kind: cluster.KindNamespace, Name: b.namespace}
	if c.scenario.HelmRelease != "" && start.Has[cluster.KindNamespace] && start.Get(own) == nil && !inManifests[own] {
		c.warn(NoNamespace, "there is no namespace %s, so Helm needs --create-namespace", own.Name)
		inManifests[own] = true
	}
	pods := len(start.Of(cluster.KindPod))
	for _, e := range c.edits {
		namespace := cluster.Ref{Kind: cluster.KindNamespace, Name: e.GetNamespace()}
		if c.deleted[namespace] && !inManifests[namespace] {
			return e.source.FieldError("metadata.namespace", fmt.Errorf("the change deletes its namespace, %s", namespace.Name))
		}
		canCheck := namespace.Name != "" && start.Has[cluster.KindNamespace]
		if canCheck && start.Get(namespace) == nil && !inManifests[namespace] {
			err := fmt.Errorf("there is no namespace %s, on the cluster or in the input", namespace.Name)
			return e.source.FieldError("metadata.namespace", err)
		}
		pods += int(ptr.Deref(cluster.Replicas(e.APIObject), 0) - ptr.Deref(cluster.Replicas(e.live), 0))
		if pods > snapshot.MaxPods {
			return e.source.FieldError("spec.replicas", snapshot.ErrTooManyPods)
		}
	}
	return nil
}
