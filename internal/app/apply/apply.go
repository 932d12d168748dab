// Package apply puts manifests on a cluster by server-side apply. It checks all of
// them first, so that a mistake in one leaves the cluster as it was.
package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/manifest"
)

// FieldManager is the name under which manifests are applied.
const FieldManager = "muster"

const establishTimeout = time.Minute

var (
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	crdKind       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	// neededByPods go before workloads, whose pods would otherwise be refused or start without them.
	neededByPods = []string{"ServiceAccount", "ConfigMap", "Secret", "PriorityClass", "RuntimeClass", "StorageClass", "LimitRange", "ResourceQuota"}
)

// Options configure Apply.
type Options struct {
	// Namespace is for objects that name none. If it is Enforced, they may name no other.
	Namespace string
	Enforced  bool
	// Force takes over fields that another manager has set.
	Force bool
	// OnApplied is told of each object once it is written.
	OnApplied func(Result)
}

// Change is what applying did to an object.
type Change string

// The changes, in kubectl's words.
const (
	Created    Change = "created"
	Configured Change = "configured"
	Unchanged  Change = "unchanged"
)

// Result is an object as the server has it after it was applied.
type Result struct {
	Object *unstructured.Unstructured
	Change Change
}

// String is the line that kubectl would print: deployment.apps/web created.
func (r Result) String() string {
	return fmt.Sprintf("%s/%s %s", strings.ToLower(r.Object.GroupVersionKind().GroupKind().String()), r.Object.GetName(), r.Change)
}

// item is an object and where it goes.
type item struct {
	manifest.Object
	resource schema.GroupVersionResource
	// awaitsCRD is set if its kind's definition is in the input, and not yet on the cluster.
	awaitsCRD bool
}

type applier struct {
	Options
	client dynamic.Interface
}

// Apply applies the objects: namespaces and custom resource definitions first.
func Apply(ctx context.Context, config *rest.Config, objects []manifest.Object, options Options) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	a := &applier{Options: options, client: client}
	items, err := a.mapToResources(config, objects)
	if err != nil {
		return err
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(a.applyOrder(), b.applyOrder()) })
	if err := a.dryRun(ctx, items); err != nil {
		return err
	}
	for i, item := range items {
		if err := a.write(ctx, item); err != nil {
			return fmt.Errorf("%w\n%d of %d objects were applied before this one", item.Explain(err), i, len(items))
		}
	}
	return nil
}

func (i item) applyOrder() int {
	switch kind := i.GroupVersionKind().GroupKind(); {
	case kind == namespaceKind:
		return 0
	case kind == crdKind:
		return 1
	case slices.Contains(neededByPods, kind.Kind):
		return 2
	case kind.Group == "admissionregistration.k8s.io":
		return 4 // a webhook whose server is not up yet would refuse the rest
	}
	return 3
}

func (a *applier) clientFor(i item) dynamic.ResourceInterface {
	return a.client.Resource(i.resource).Namespace(i.GetNamespace())
}

func (a *applier) patch(ctx context.Context, i item, dryRun ...string) (*unstructured.Unstructured, error) {
	data, err := i.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return a.clientFor(i).Patch(ctx, i.GetName(), types.ApplyPatchType, data, metav1.PatchOptions{
		FieldManager: FieldManager, Force: &a.Force, FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun,
	})
}

func (a *applier) write(ctx context.Context, i item) error {
	before, err := a.clientFor(i).Get(ctx, i.GetName(), metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	after, err := a.patch(ctx, i)
	if err != nil {
		return err
	}
	result := Result{after, Configured}
	if before == nil {
		result.Change = Created
	} else if equalIgnoringStatus(before, after) {
		result.Change = Unchanged
	}
	a.OnApplied(result)
	if i.GroupVersionKind().GroupKind() == crdKind {
		return a.awaitEstablished(ctx, i)
	}
	return nil
}

// equalIgnoringStatus looks past the writes that a controller may have made in between.
func equalIgnoringStatus(a, b *unstructured.Unstructured) bool {
	intent := func(object *unstructured.Unstructured) map[string]any {
		object = object.DeepCopy()
		object.SetResourceVersion("")
		object.SetManagedFields(nil)
		delete(object.Object, "status")
		return object.Object
	}
	return equality.Semantic.DeepEqual(intent(a), intent(b))
}

func (a *applier) awaitEstablished(ctx context.Context, definition item) error {
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, establishTimeout, true, func(ctx context.Context) (bool, error) {
		object, err := a.clientFor(definition).Get(ctx, definition.GetName(), metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		var parsed customResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &parsed); err != nil {
			return false, err
		}
		return meta.IsStatusConditionTrue(parsed.Status.Conditions, "Established"), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for it to be established: %w", err)
	}
	return nil
}
