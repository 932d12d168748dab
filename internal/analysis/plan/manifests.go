package plan

import (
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

// edit is an object as a manifest would leave it.
type edit struct {
	cluster.APIObject
	source manifest.Object
	// live is nil for a new object.
	live cluster.APIObject
	// dryRunPassed is set if the cluster's own API server has admitted it.
	dryRunPassed bool
}

func specOf(object cluster.APIObject) any {
	if spec := reflect.ValueOf(object).Elem().FieldByName("Spec"); spec.IsValid() {
		return spec.Interface()
	}
	return object
}

// changesBehavior reports whether the edit changes more than labels and idle annotations.
func (e edit) changesBehavior() bool {
	if e.live == nil {
		return true
	}
	policy := func(object cluster.APIObject) map[string]string {
		annotations := maps.Clone(object.GetAnnotations())
		maps.DeleteFunc(annotations, func(key, _ string) bool { return !rollout.IsPolicyKey(key) })
		return annotations
	}
	return !equality.Semantic.DeepEqual(specOf(e.live), specOf(e.APIObject)) || !maps.Equal(policy(e.live), policy(e.APIObject))
}

// merge turns the manifests into edits, and refuses those that the API server would.
func (c *change) mergeManifests(b *Baseline) error {
	place := map[cluster.Ref]int{}
	for _, source := range c.scenario.Manifests {
		if err := source.CheckWithoutCluster(); err != nil {
			return err
		}
		kind, known := source.Kind()
		if !known || kind == cluster.KindLease {
			c.noteOtherKind(source)
			continue
		}
		if err := source.PrepareForApply(kind.Namespaced(), b.namespace, b.enforceNamespace); err != nil {
			return err
		}
		ref := cluster.Ref{Kind: kind, Namespace: source.GetNamespace(), Name: source.GetName()}
		e := edit{source: source, live: b.start.Get(ref)}
		if e.live != nil && (kind == cluster.KindPod || kind == cluster.KindClaim || kind == cluster.KindVolume || kind == cluster.KindNode) {
			if kind == cluster.KindPod || kind == cluster.KindNode {
				c.ignored = append(c.ignored, ref.String())
			}
			continue
		}
		if err := c.mergeOne(b, ref, &e); err != nil {
			return err
		}
		if i, twice := place[ref]; twice {
			c.edits[i] = e
		} else {
			place[ref], c.edits = len(c.edits), append(c.edits, e)
		}
	}
	// What admits pods and claims must be there before they are.
	admitted := func(e edit) int {
		return slices.Index([]cluster.Kind{cluster.KindClaim, cluster.KindPod}, cluster.KindOf(e.APIObject))
	}
	slices.SortStableFunc(c.edits, func(a, b edit) int { return admitted(a) - admitted(b) })
	return c.checkTotals(b.start, place)
}

func (c *change) mergeOne(b *Baseline, ref cluster.Ref, e *edit) (err error) {
	wanted, before := e.source.DeepCopy().Object, b.start.LastApplied(ref)
	unstructured.RemoveNestedField(wanted, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	b.start.Redact(wanted)
	manifest.DropServerFields(before)
	if hasReplicas(before) && !hasReplicas(wanted) && ptr.Deref(cluster.Replicas(e.live), 1) != 1 {
		c.warnings = append(c.warnings, Remark{FieldsKept, fmt.Sprintf("the manifest of %s no longer has replicas; the plan keeps the live count, but an apply may reset it to 1", ref)})
	}
	unstructured.RemoveNestedField(before, "spec", "replicas") // an autoscaler may own the count by now
	for _, fields := range []map[string]any{wanted, before} {
		for _, name := range []string{"apiVersion", "kind", "status"} {
			delete(fields, name)
		}
	}
	if e.APIObject, err = mergeFields(ref.Kind, e.live, before, wanted); err != nil {
		return e.source.FieldError("", err)
	}
	if !slices.Contains(workloadKinds, ref.Kind) && ref.Kind != cluster.KindPod {
		return nil
	}
	if e.live != nil && before == nil && keepsUnlistedFields(e.APIObject, wanted) {
		c.warnings = append(c.warnings, Remark{FieldsKept, fmt.Sprintf("%s has no record of its last apply, so the fields that the manifest leaves out are kept", ref)})
	}
	if problem := apiserver.Validate(e.live, e.APIObject); problem != nil {
		return e.source.FieldError(problem.Field, problem)
	}
	if b.dryRun == nil || ref.Kind == cluster.KindPod || !e.changesBehavior() {
		return nil
	}
	judged, err := b.dryRun(e.APIObject, e.live != nil)
	if err != nil {
		return e.source.Explain(err)
	}
	if judged != nil {
		e.APIObject, e.dryRunPassed = judged, true
	}
	return nil
}

func hasReplicas(fields map[string]any) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(fields, "spec", "replicas")
	return found
}

// keepsUnlistedFields reports whether a merged workload's template has more than its manifest gives it.
func keepsUnlistedFields(merged cluster.APIObject, manifest map[string]any) bool {
	kind := cluster.KindOf(merged)
	alone, err := mergeFields(kind, nil, nil, manifest)
	if err != nil || !workload.HasRollouts(kind) {
		return false
	}
	kept := registry.SpecOf(merged).Template.DeepCopy()
	delete(kept.Annotations, "kubectl.kubernetes.io/restartedAt")
	return !workload.SameTemplate(kept, registry.SpecOf(alone).Template)
}

func mergeFields(kind cluster.Kind, live cluster.APIObject, before, wanted map[string]any) (cluster.APIObject, error) {
	var lastApplied []byte
	data, err := json.Marshal(wanted)
	if before != nil && err == nil {
		lastApplied, err = json.Marshal(before)
	}
	if err != nil {
		return nil, err
	}
	return apiserver.Merge(kind, live, lastApplied, data)
}

// noteOtherKind lists an object that may run pods in ways that are not known here.
func (c *change) noteOtherKind(source manifest.Object) {
	kind := source.GroupVersionKind()
	inert := scheme.Scheme.Recognizes(kind) && kind.Group != "batch" && kind.Group != "autoscaling" ||
		kind.Group == "apiextensions.k8s.io" || kind.Group == "apiregistration.k8s.io"
	if inert {
		return
	}
	i := slices.IndexFunc(c.otherKinds, func(other namesOfKind) bool { return other.kind == kind.Kind })
	if i < 0 {
		i, c.otherKinds = len(c.otherKinds), append(c.otherKinds, namesOfKind{kind: kind.Kind})
	}
	c.otherKinds[i].names = append(c.otherKinds[i].names, source.GetName())
}

type namesOfKind struct {
	kind  string
	names []string
}

func (c *change) checkTotals(s *snapshot.Snapshot, inInput map[cluster.Ref]int) error {
	pods := len(s.Of(cluster.KindPod))
	for _, e := range c.edits {
		namespace := cluster.Ref{Kind: cluster.KindNamespace, Name: e.GetNamespace()}
		if _, coming := inInput[namespace]; namespace.Name != "" && s.Has[cluster.KindNamespace] && s.Get(namespace) == nil && !coming {
			return e.source.FieldError("metadata.namespace", fmt.Errorf("there is no namespace %s, on the cluster or in the input", namespace.Name))
		}
		pods += int(ptr.Deref(cluster.Replicas(e.APIObject), 0) - ptr.Deref(cluster.Replicas(e.live), 0))
		if pods > snapshot.MaxPods {
			return e.source.FieldError("spec.replicas", snapshot.ErrTooManyPods)
		}
	}
	return nil
}
