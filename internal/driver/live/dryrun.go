package live

import (
	"context"
	"errors"
	"reflect"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// DryRun returns the object as the API server would store it, and stores nothing. It also returns the server's
// warnings, which may come with an error too.
func (c *Client) DryRun(ctx context.Context, object cluster.APIObject, exists bool) (cluster.APIObject, []string, error) {
	ref := cluster.RefOf(object)
	draft := object.DeepCopyObject().(cluster.APIObject)
	draft.SetResourceVersion("")
	request := c.request("POST", ref.Kind, ref.Namespace)
	if exists {
		request = c.request("PUT", ref.Kind, ref.Namespace).Name(ref.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	result := request.Param("dryRun", metav1.DryRunAll).Body(draft).Do(ctx)
	var warnings []string
	for _, warning := range result.Warnings() {
		warnings = append(warnings, warning.Text)
	}
	judged, err := decodeResponse(result)
	if err != nil {
		return nil, warnings, err
	}
	if reflect.TypeOf(judged) != reflect.TypeOf(object) {
		return nil, nil, errors.New("the answer to its dry run is not a " + ref.Kind.String())
	}
	judged.SetManagedFields(nil)
	return judged, warnings, nil
}

// denial matches the start of a refusal by a webhook, which may have any status code and go on with any text.
var denial = regexp.MustCompile(`^admission webhook "[^"]*" denied the request`)

// lacksPermission matches the refusal by an authorizer, which can be told from admission's only by its wording.
var lacksPermission = regexp.MustCompile(`(?i)\buser ("[^"]*" )?cannot \w+ (this )?resource `)

// IsRefusal reports whether the error of a dry run says that validation or admission refuses the object.
func IsRefusal(err error) bool {
	isRefused := apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
	return denial.MatchString(err.Error()) || isRefused && !IsInconclusive(err)
}

// IsInconclusive reports whether the error of a dry run says nothing about the object itself.
func IsInconclusive(err error) bool {
	message := err.Error()
	switch {
	case denial.MatchString(message):
		return false
	case apierrors.IsForbidden(err):
		return lacksPermission.MatchString(message)
	case apierrors.IsBadRequest(err):
		// A webhook with side effects does not support dry runs.
		return strings.Contains(message, "dry run")
	default:
		// The namespace may not exist yet, the object may have just changed, or a webhook may be down.
		return apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) ||
			apierrors.IsInternalError(err)
	}
}
