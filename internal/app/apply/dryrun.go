package apply

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// dryRun has the API server validate the items without storing them. A dry run creates nothing, so an item
// that depends on an earlier one is checked only as far as is possible without it.
func (a *applier) dryRun(ctx context.Context, items []item, missingNamespaces []string) error {
	expectedNamespaces := namespacesDefinedBy(items).Insert(missingNamespaces...)
	for _, i := range items {
		if i.awaitsCRD {
			continue
		}
		_, err := a.patch(ctx, i, metav1.DryRunAll)
		if apierrors.IsNotFound(err) && expectedNamespaces.Has(i.GetNamespace()) {
			err = a.dryRunInDefaultNamespace(ctx, i)
		}
		if err != nil && !isMissingDependency(err) {
			return i.Explain(err)
		}
	}
	return nil
}

// dryRunInDefaultNamespace validates an object whose own namespace does not exist yet. Only validation errors
// count: any other rejection, such as a quota or a name in use, may be particular to the default namespace.
func (a *applier) dryRunInDefaultNamespace(ctx context.Context, i item) error {
	moved := i.DeepCopy()
	moved.SetNamespace(metav1.NamespaceDefault)
	_, err := a.client.Resource(i.resource).Namespace(metav1.NamespaceDefault).Create(ctx, moved, metav1.CreateOptions{
		DryRun: []string{metav1.DryRunAll}, FieldManager: FieldManager, FieldValidation: metav1.FieldValidationStrict,
	})
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return err
	}
	return nil
}

// isMissingDependency reports whether a dry run may have failed only because an earlier object in the input
// does not exist yet, such as a pod's ServiceAccount or a RoleBinding's Role.
func isMissingDependency(err error) bool {
	if apierrors.IsForbidden(err) {
		// The admission plugin for priority says "no PriorityClass with name ... was found".
		return strings.Contains(err.Error(), "not found") || strings.Contains(err.Error(), "was found")
	}
	return apierrors.IsNotFound(err) && !strings.HasPrefix(err.Error(), "namespaces ")
}
