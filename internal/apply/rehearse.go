package apply

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// rehearse has the server judge every object in a dry run.
func (a *applier) rehearse(ctx context.Context, items []item) error {
	comingNamespaces := map[string]bool{}
	for _, i := range items {
		if i.GroupVersionKind().GroupKind() == namespaceKind {
			comingNamespaces[i.GetName()] = true
		}
		if i.undefined {
			continue
		}
		_, err := a.patch(ctx, i, metav1.DryRunAll)
		if apierrors.IsNotFound(err) && comingNamespaces[i.GetNamespace()] {
			err = a.rehearseElsewhere(ctx, i)
		}
		if err != nil && !dependsOnOthers(err) {
			return fmt.Errorf("%w\nNothing was applied", i.explain(err))
		}
	}
	return nil
}

// rehearseElsewhere validates an object whose namespace does not exist yet, in one that does.
func (a *applier) rehearseElsewhere(ctx context.Context, i item) error {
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

// dependsOnOthers reports whether a refusal may be for want of something earlier in
// the input, such as a pod's service account or a binding's role.
func dependsOnOthers(err error) bool {
	if apierrors.IsForbidden(err) {
		return strings.Contains(err.Error(), "not found") || strings.Contains(err.Error(), "was found")
	}
	return apierrors.IsNotFound(err) && !strings.HasPrefix(err.Error(), "namespaces ")
}

var undeclaredField = regexp.MustCompile(`\.(\S+): field not declared in schema`)

// explain ties the server's refusal to a line of the file.
func (i item) explain(err error) error {
	status, fromServer := errors.AsType[*apierrors.StatusError](err)
	if !fromServer {
		return i.Mistake("", err)
	}
	// The server has the last word, since it may be newer, but these messages are clearer.
	if !apierrors.IsForbidden(err) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		if mistake := i.Check(); mistake != nil {
			return mistake
		}
	}
	var causes []metav1.StatusCause
	if details := status.ErrStatus.Details; details != nil {
		causes = details.Causes
	}
	switch undeclared := undeclaredField.FindStringSubmatch(err.Error()); {
	case undeclared != nil:
		return i.Mistake(undeclared[1], fmt.Errorf("unknown field %q", undeclared[1]))
	case apierrors.IsNotFound(err) && strings.HasPrefix(err.Error(), "namespaces "):
		return i.Mistake("metadata.namespace", fmt.Errorf("there is no namespace %s, on the cluster or in the input", i.GetNamespace()))
	case apierrors.IsConflict(err) && len(causes) > 0:
		return i.Mistake(strings.TrimPrefix(causes[0].Field, "."), fmt.Errorf("%s; --force-conflicts takes the fields over", joinCauses(causes)))
	case apierrors.IsInvalid(err) && len(causes) > 0:
		return i.Mistake(causes[0].Field, errors.New(joinCauses(causes)))
	}
	return i.Mistake("", err)
}

func joinCauses(causes []metav1.StatusCause) string {
	parts := make([]string, len(causes))
	for i, cause := range causes {
		parts[i] = strings.TrimLeft(cause.Field+": "+cause.Message, ".: ")
	}
	return strings.Join(parts, "; ")
}
