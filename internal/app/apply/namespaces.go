package apply

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-k8s/muster/internal/core/text"
)

var namespaceResource = corev1.SchemeGroupVersion.WithResource("namespaces")

// namespacesDefinedBy returns the names of the Namespace objects among the items.
func namespacesDefinedBy(items []item) sets.Set[string] {
	names := sets.New[string]()
	for _, i := range items {
		if i.GroupVersionKind().GroupKind() == namespaceKind {
			names.Insert(i.GetName())
		}
	}
	return names
}

// missingNamespaces returns the namespaces that must be created before the items can be applied. Without
// CreateNamespaces, the first of them is an error instead.
func (a *applier) missingNamespaces(ctx context.Context, items []item) ([]string, error) {
	var missing []string
	checked := namespacesDefinedBy(items).Insert(metav1.NamespaceNone)
	for _, i := range items {
		name := i.GetNamespace()
		if checked.Has(name) {
			continue
		}
		checked.Insert(name)
		isMissing, err := a.checkNamespace(ctx, name)
		if err != nil {
			return nil, i.FieldError("metadata.namespace", err)
		}
		if isMissing {
			missing = append(missing, name)
		}
	}
	// Helm creates the namespace that -n names even if no object is in it.
	if a.CreateNamespaces && a.EnforceNamespace && !checked.Has(a.Namespace) {
		isMissing, err := a.checkNamespace(ctx, a.Namespace)
		if err != nil {
			return nil, err
		}
		if isMissing {
			missing = append(missing, a.Namespace)
		}
	}
	return missing, nil
}

// checkNamespace reports whether a namespace is missing. It fails if the namespace is missing and cannot be created.
func (a *applier) checkNamespace(ctx context.Context, name string) (isMissing bool, err error) {
	_, err = a.client.Resource(namespaceResource).Get(ctx, name, metav1.GetOptions{})
	switch {
	case err == nil || apierrors.IsForbidden(err):
		// A user may have rights in a namespace without the right to read it. The dry run then shows if it is missing.
		return false, nil
	case !apierrors.IsNotFound(err):
		return false, fmt.Errorf("reading the namespace %s: %w", name, err)
	case !a.CreateNamespaces:
		return true, fmt.Errorf("there is no namespace %s, on the cluster or in the input; --create-namespace creates it", name)
	}
	_, err = a.createNamespace(ctx, name, metav1.DryRunAll)
	return true, err
}

func (a *applier) createNamespaces(ctx context.Context, names []string) error {
	for _, name := range names {
		created, err := a.createNamespace(ctx, name)
		if err != nil {
			return text.AddLines(err, "No object of the input was applied")
		}
		if created != nil {
			a.OnApplied(Result{Object: created, Change: Created})
		}
	}
	return nil
}

// createNamespace returns nil and no error if another client has created the namespace first. It does not use
// server-side apply, which would then remove the labels that a concurrent "muster apply" has set.
func (a *applier) createNamespace(ctx context.Context, name string, dryRun ...string) (*unstructured.Unstructured, error) {
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(namespaceKind.WithVersion(namespaceResource.Version))
	namespace.SetName(name)
	options := metav1.CreateOptions{FieldManager: FieldManager, DryRun: dryRun}
	created, err := a.client.Resource(namespaceResource).Create(ctx, namespace, options)
	if apierrors.IsAlreadyExists(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("creating the namespace %s: %w", name, err)
	}
	return created, nil
}
