package live

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// DryRun returns the object as the API server would store it, and stores nothing.
func (c *Client) DryRun(ctx context.Context, object cluster.APIObject, exists bool) (cluster.APIObject, error) {
	ref := cluster.RefOf(object)
	draft := object.DeepCopyObject().(cluster.APIObject)
	draft.SetResourceVersion("")
	request := c.request("POST", ref.Kind, ref.Namespace)
	if exists {
		request = c.request("PUT", ref.Kind, ref.Namespace).Name(ref.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	judged, err := decodeResponse(request.Param("dryRun", metav1.DryRunAll).Body(draft).Do(ctx))
	if err != nil {
		return nil, err
	}
	if judged == nil {
		return nil, errors.New("the answer to its dry run is not a " + ref.Kind.String())
	}
	judged.SetManagedFields(nil)
	return judged, nil
}

// IsInconclusive reports whether the error of a dry run says nothing about the object itself.
func IsInconclusive(err error) bool {
	message := err.Error()
	switch {
	case apierrors.IsForbidden(err):
		// RBAC's refusal can be told from admission's only by its wording.
		return strings.Contains(message, " cannot ") && strings.Contains(message, " resource ")
	case apierrors.IsBadRequest(err):
		// A webhook with side effects does not support dry runs.
		return strings.Contains(message, "dry run")
	default:
		// The namespace may not exist yet, the object may have just changed, or a webhook may be down.
		return apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) ||
			apierrors.IsInternalError(err)
	}
}
