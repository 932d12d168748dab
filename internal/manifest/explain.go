package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// undeclaredField matches the error that server-side apply gives for an unknown field, and captures its path.
var undeclaredField = regexp.MustCompile(`\.(\S+): field not declared in schema`)

// Explain turns the error with which the API server rejected the object into an *Error at the line of the
// field that caused it. Any other error is reported at the object's first line.
func (o Object) Explain(err error) error {
	status, fromServer := errors.AsType[*apierrors.StatusError](err)
	if !fromServer {
		return o.FieldError("", err)
	}
	// Only the server decides whether an object is valid, since it may know fields that this build does not.
	// Once it has rejected the object's content, Check usually gives the clearer message.
	mayBeInvalid := !apierrors.IsForbidden(err) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err)
	if mayBeInvalid {
		if checkErr := o.Check(); checkErr != nil {
			return checkErr
		}
	}
	var causes []metav1.StatusCause
	if details := status.ErrStatus.Details; details != nil {
		causes = details.Causes
	}
	undeclared := undeclaredField.FindStringSubmatch(err.Error())
	switch {
	case undeclared != nil:
		return o.FieldError(undeclared[1], fmt.Errorf("unknown field %q", undeclared[1]))
	case apierrors.IsNotFound(err) && strings.HasPrefix(err.Error(), "namespaces "):
		missing := fmt.Errorf("there is no namespace %s, on the cluster or in the input", o.GetNamespace())
		return o.FieldError("metadata.namespace", missing)
	case apierrors.IsConflict(err) && len(causes) > 0:
		conflict := fmt.Errorf("%s; --force-conflicts takes the fields over", joinCauses(causes))
		return o.FieldError(strings.TrimPrefix(causes[0].Field, "."), conflict)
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
