package apply

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// dryRun has the server judge every object in a dry run.
func (a *applier) dryRun(ctx context.Context, items []item) error {
	comingNamespaces := map[string]bool{}
	for _, i := range items {
		if i.GroupVersionKind().GroupKind() == namespaceKind {
			comingNamespaces[i.GetName()] = true
		}
		if i.awaitsCRD {
			continue
		}
		_, err := a.patch(ctx, i, metav1.DryRunAll)
		if apierrors.IsNotFound(err) && comingNamespaces[i.GetNamespace()] {
			err = a.dryRunInDefaultNamespace(ctx, i)
		}
		if err != nil && !isMissingDependency(err) {
			return fmt.Errorf("%w\nNothing was applied", i.Explain(err))
		}
	}
	return nil
}

// dryRunInDefaultNamespace validates an object whose namespace does not exist yet, in one that does.
func (a *applier) dryRunInDefaultNamespace(ctx context.Context, i item) error {
	stray := i.DeepCopy()
	stray.SetNamespace(metav1.NamespaceDefault)
	_, err := a.client.Resource(i.resource).Namespace(metav1.NamespaceDefault).Create(ctx, stray, metav1.CreateOptions{
		DryRun: []string{metav1.DryRunAll}, FieldManager: FieldManager, FieldValidation: metav1.FieldValidationStrict,
	})
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return err
	}
	return nil
}

// isMissingDependency reports whether a refusal may be for want of something earlier in
// the input, such as a pod's service account or a binding's role.
func isMissingDependency(err error) bool {
	if apierrors.IsForbidden(err) {
		return strings.Contains(err.Error(), "not found") || strings.Contains(err.Error(), "was found")
	}
	return apierrors.IsNotFound(err) && !strings.HasPrefix(err.Error(), "namespaces ")
}
