package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var undeclaredField = regexp.MustCompile(`\.(\S+): field not declared in schema`)

// Explain ties the server's refusal to a line of the file.
func (o Object) Explain(err error) error {
	status, fromServer := errors.AsType[*apierrors.StatusError](err)
	if !fromServer {
		return o.FieldError("", err)
	}
	// The server has the last word, since it may be newer, but these messages are clearer.
	if !apierrors.IsForbidden(err) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		if mistake := o.Check(); mistake != nil {
			return mistake
		}
	}
	var causes []metav1.StatusCause
	if details := status.ErrStatus.Details; details != nil {
		causes = details.Causes
	}
	switch undeclared := undeclaredField.FindStringSubmatch(err.Error()); {
	case undeclared != nil:
		return o.FieldError(undeclared[1], fmt.Errorf("unknown field %q", undeclared[1]))
	case apierrors.IsNotFound(err) && strings.HasPrefix(err.Error(), "namespaces "):
		return o.FieldError("metadata.namespace", fmt.Errorf("there is no namespace %s, on the cluster or in the input", o.GetNamespace()))
	case apierrors.IsConflict(err) && len(causes) > 0:
		return o.FieldError(strings.TrimPrefix(causes[0].Field, "."), fmt.Errorf("%s; --force-conflicts takes the fields over", joinCauses(causes)))
	case apierrors.IsInvalid(err) && len(causes) > 0:
		return o.FieldError(causes[0].Field, errors.New(joinCauses(causes)))
	}
	return o.FieldError("", err)
}

func joinCauses(causes []metav1.StatusCause) string {
	parts := make([]string, len(causes))
	for i, cause := range causes {
		parts[i] = strings.TrimLeft(cause.Field+": "+cause.Message, ".: ")
	}
	return strings.Join(parts, "; ")
}
