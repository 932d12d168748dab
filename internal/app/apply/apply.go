// Package apply writes manifests to a cluster with server-side apply. It first sends all of them as a dry run,
// so that an invalid object leaves the cluster unchanged. Start with Apply.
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

	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/manifest"
)

// FieldManager is the name under which server-side apply records the fields that Muster sets.
const FieldManager = "muster"

// establishTimeout limits the wait for a CustomResourceDefinition's Established condition.
const establishTimeout = time.Minute

var (
	namespaceKind = schema.GroupKind{Kind: "Namespace"}
	crdKind       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	// neededByPods are kinds that are applied before workloads. Otherwise a controller could create pods first,
	// and those would be rejected or would start without them.
	neededByPods = []string{
		"ServiceAccount", "ConfigMap", "Secret", "PriorityClass", "RuntimeClass", "StorageClass", "LimitRange", "ResourceQuota",
	}
)

// Options configure Apply.
type Options struct {
	// Namespace is given to namespaced objects that name none.
	Namespace string
	// EnforceNamespace makes it an error for an object to name any other namespace.
	EnforceNamespace bool
	// Force takes over fields that another field manager owns, as kubectl's --force-conflicts does.
	Force bool
	// CreateNamespaces creates the namespaces that the objects need, and that neither the cluster nor the input has.
	CreateNamespaces bool
	// OnApplied is called for each object after it is written. It must not be nil.
	OnApplied func(Result)
}

// Change is what applying did to an object.
type Change string

// These are the words that "kubectl apply" prints.
const (
	Created    Change = "created"
	Configured Change = "configured"
	Unchanged  Change = "unchanged"
)

// Result is the outcome of applying one object.
type Result struct {
	// Object is the API server's response to the apply.
	Object *unstructured.Unstructured
	Change Change
}

// String returns the line that kubectl would print, such as "deployment.apps/web created".
func (r Result) String() string {
	kind := strings.ToLower(r.Object.GroupVersionKind().GroupKind().String())
	return fmt.Sprintf("%s/%s %s", kind, r.Object.GetName(), r.Change)
}

// item is an object together with the API resource that serves it.
type item struct {
	manifest.Object
	resource schema.GroupVersionResource
	// awaitsCRD is true if the object's CustomResourceDefinition is in the input, but not yet on the cluster.
	awaitsCRD bool
}

type applier struct {
	Options
	client dynamic.Interface
}

// Apply applies the objects, dependencies first and otherwise in the given order. It stops at the first error,
// which says how many objects were applied. It sets the objects' namespaces in place.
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
	missing, err := a.missingNamespaces(ctx, items)
	if err == nil {
		err = a.dryRun(ctx, items, missing)
	}
	if err != nil {
		return text.AddLines(err, "Nothing was applied")
	}
	if err := a.createNamespaces(ctx, missing); err != nil {
		return err
	}
	for i, item := range items {
		if err := a.write(ctx, item); err != nil {
			return text.AddLines(item.Explain(err), fmt.Sprintf("%d of %d objects were applied before this one", i, len(items)))
		}
	}
	return nil
}

// applyOrder ranks an item by its kind. Lower ranks are applied first.
func (i item) applyOrder() int {
	switch kind := i.GroupVersionKind().GroupKind(); {
	case kind == namespaceKind:
		return 0
	case kind == crdKind:
		return 1
	case slices.Contains(neededByPods, kind.Kind):
		return 2
	case kind.Group == "admissionregistration.k8s.io":
		// Webhooks go last, because one whose server is not running yet would reject the remaining objects.
		return 4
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
	result := Result{Object: after, Change: Configured}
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

// equalIgnoringStatus compares an object before and after an apply. A controller may write the status between
// the read and the apply, so a new resourceVersion does not show that the apply changed anything.
func equalIgnoringStatus(a, b *unstructured.Unstructured) bool {
	withoutStatus := func(object *unstructured.Unstructured) map[string]any {
		object = object.DeepCopy()
		object.SetResourceVersion("")
		object.SetManagedFields(nil)
		delete(object.Object, "status")
		return object.Object
	}
	return equality.Semantic.DeepEqual(withoutStatus(a), withoutStatus(b))
}

// awaitEstablished waits until the API server serves a CustomResourceDefinition's kind. A custom resource that
// was applied sooner would be rejected as not found.
func (a *applier) awaitEstablished(ctx context.Context, crd item) error {
	isEstablished := func(ctx context.Context) (bool, error) {
		object, err := a.clientFor(crd).Get(ctx, crd.GetName(), metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		var parsed customResourceDefinition
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &parsed); err != nil {
			return false, err
		}
		return meta.IsStatusConditionTrue(parsed.Status.Conditions, "Established"), nil
	}
	if err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, establishTimeout, true, isEstablished); err != nil {
		return fmt.Errorf("waiting for it to be established: %w", err)
	}
	return nil
}
