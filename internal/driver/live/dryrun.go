package live

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// DryRun returns the object as the API server would store it, and stores nothing. It returns nil
// if the user may not ask, or the server cannot tell: the namespace may be yet to come, or a webhook down.
func (c *Client) DryRun(ctx context.Context, object cluster.APIObject, exists bool) (cluster.APIObject, error) {
	ref, draft := cluster.RefOf(object), object.DeepCopyObject().(cluster.APIObject)
	draft.SetResourceVersion("")
	request := c.request("POST", ref.Kind, ref.Namespace)
	if exists {
		request = c.request("PUT", ref.Kind, ref.Namespace).Name(ref.Name)
	}
	answer, err := request.Param("dryRun", metav1.DryRunAll).Body(draft).Timeout(requestTimeout).Do(ctx).Get()
	switch {
	case err == nil:
		judged := answer.(cluster.APIObject)
		judged.SetManagedFields(nil)
		return judged, nil
	case apierrors.IsNotFound(err), apierrors.IsAlreadyExists(err), apierrors.IsConflict(err), apierrors.IsInternalError(err),
		apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot ") && strings.Contains(err.Error(), " resource "),
		apierrors.IsBadRequest(err) && strings.Contains(err.Error(), "dry run"):
		return nil, nil
	}
	return nil, err
}
