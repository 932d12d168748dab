package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/manifest"
)

// edit is an object as it will be after its manifest is applied.
type edit struct {
	cluster.APIObject
	source manifest.Object
	// live is the object in the snapshot, or nil if the manifest creates it.
	live cluster.APIObject
	// dryRunPassed is set if the cluster's own API server accepted the object in a dry run.
	dryRunPassed bool
}

// changesBehavior reports whether the edit creates the object, or changes its spec or its rollout annotations.
func (e edit) changesBehavior() bool {
	return e.live == nil ||
		!equality.Semantic.DeepEqual(specOf(e.live), specOf(e.APIObject)) ||
		!maps.Equal(rolloutAnnotations(e.live), rolloutAnnotations(e.APIObject))
}

// specOf returns an object's spec, or the whole object if its kind has no spec.
func specOf(object cluster.APIObject) any {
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
	positions := map[cluster.Ref]int{}
	for _, source := range c.scenario.Manifests {
		if err := source.CheckWithoutCluster(); err != nil {
			return err
		}
		kind, known := source.Kind()
		if !known || kind == cluster.KindLease {
			c.recordOtherKind(source)
			continue
		}
		if err := source.PrepareForApply(kind.Namespaced(), b.namespace, b.enforceNamespace); err != nil {
			return err
		}
		ref := cluster.Ref{Kind: kind, Namespace: source.GetNamespace(), Name: source.GetName()}
		// Edits to existing objects of these kinds are not simulated. The report mentions pods and nodes.
		exists := b.start.Get(ref) != nil
		switch {
		case exists && (kind == cluster.KindPod || kind == cluster.KindNode):
			c.ignored = append(c.ignored, ref.String())
			continue
		case exists && (kind == cluster.KindClaim || kind == cluster.KindVolume):
			continue
		}
		e, err := c.newEdit(b, ref, source)
		if item := b.start.Unread[kind]; err != nil && item != nil && !exists {
			return fmt.Errorf("%w; it is taken to be a new object, because %s", err, item.Message)
		}
		if err != nil {
			return err
		}
		// If several manifests have the same object, the last one wins.
		if i, repeated := positions[ref]; repeated {
			c.edits[i] = e
			continue
		}
		positions[ref] = len(c.edits)
		c.edits = append(c.edits, e)
	}
	slices.SortStableFunc(c.edits, func(x, y edit) int { return x.applyOrder() - y.applyOrder() })
	return c.checkNamespacesAndPodLimit(b.start)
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

// newEdit merges one manifest with its live object as "kubectl apply" would, and validates the result.
func (c *change) newEdit(b *Baseline, ref cluster.Ref, source manifest.Object) (edit, error) {
	live := b.start.Get(ref)
	wanted := source.DeepCopy().Object
	unstructured.RemoveNestedField(wanted, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	// The manifest is redacted as the snapshot was, so that an unchanged value still compares as equal.
	b.start.Redact(wanted)
	dropTypeAndStatus(wanted)

	lastApplied := b.start.LastApplied(ref)
	manifest.DropServerFields(lastApplied)
	dropTypeAndStatus(lastApplied)
	if hasReplicas(lastApplied) && !hasReplicas(wanted) && ptr.Deref(cluster.Replicas(live), 1) != 1 {
		c.warnFieldsKept(ref,
			"the manifest of %s no longer has replicas; the plan keeps the live count, but an apply may reset it to 1")
	}
	// The merge must not remove spec.replicas, because an autoscaler may have taken it over since the last apply.
	unstructured.RemoveNestedField(lastApplied, "spec", "replicas")

	merged, err := mergeFields(ref.Kind, live, lastApplied, wanted)
	if err != nil {
		return edit{}, source.FieldError("", err)
	}
	e := edit{APIObject: merged, source: source, live: live}
	if !slices.Contains(workloadKinds, ref.Kind) && ref.Kind != cluster.KindPod {
		return e, e.check()
	}
	if live != nil && lastApplied == nil && keepsUnlistedFields(merged, wanted) {
		c.warnFieldsKept(ref, "%s has no record of its last apply, so the fields that the manifest leaves out are kept")
	}
	return c.validate(b, e)
}

// warnFieldsKept adds a warning whose format has one verb, for the object.
func (c *change) warnFieldsKept(ref cluster.Ref, format string) {
	c.warnings = append(c.warnings, Remark{FieldsKept, fmt.Sprintf(format, ref)})
}

// check returns an error if the simulated API server's rules refuse the edit.
func (e edit) check() error {
	if problem := cmp.Or(apiserver.Validate(e.live, e.APIObject), apiserver.CheckStored(e.APIObject)); problem != nil {
		return e.source.FieldError(problem.Field, problem)
	}
	return nil
}

func dropTypeAndStatus(fields map[string]any) {
	delete(fields, "apiVersion")
	delete(fields, "kind")
	delete(fields, "status")
}

func hasReplicas(fields map[string]any) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(fields, "spec", "replicas")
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

// namesOfKind lists the manifests of one kind that is not simulated.
type namesOfKind struct {
	kind  string
	names []string
}

// recordOtherKind adds a manifest that is not simulated to otherKinds, if it could lead to pods.
func (c *change) recordOtherKind(source manifest.Object) {
	if !mayLeadToPods(source) {
		return
	}
	kind := source.GroupVersionKind().Kind
	i := slices.IndexFunc(c.otherKinds, func(other namesOfKind) bool { return other.kind == kind })
	if i < 0 {
		i = len(c.otherKinds)
		c.otherKinds = append(c.otherKinds, namesOfKind{kind: kind})
	}
	c.otherKinds[i].names = append(c.otherKinds[i].names, source.GetName())
}

// mayLeadToPods is true for Jobs, CronJobs, autoscalers and custom resources, and false for other built-in kinds.
func mayLeadToPods(source manifest.Object) bool {
	kind := source.GroupVersionKind()
	switch kind.Group {
	case "batch", "autoscaling":
		return true
	case "apiextensions.k8s.io", "apiregistration.k8s.io":
		// These groups are built in, although client-go's scheme does not have them.
		return false
	}
	return !scheme.Scheme.Recognizes(kind)
}

// checkNamespacesAndPodLimit fails on the first edit whose namespace will not exist, or whose replicas take the
// cluster past snapshot.MaxPods.
func (c *change) checkNamespacesAndPodLimit(start *snapshot.Snapshot) error {
	inManifests := map[cluster.Ref]bool{}
	for _, e := range c.edits {
		inManifests[cluster.RefOf(e.APIObject)] = true
	}
	pods := len(start.Of(cluster.KindPod))
	for _, e := range c.edits {
		namespace := cluster.Ref{Kind: cluster.KindNamespace, Name: e.GetNamespace()}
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
