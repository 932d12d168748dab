package cli

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// dryRunOn returns the function with which a plan asks a live cluster for dry runs.
func dryRunOn(ctx context.Context, client *live.Client) func(cluster.APIObject, bool) (cluster.APIObject, error) {
	return func(object cluster.APIObject, exists bool) (cluster.APIObject, error) {
		admitted, err := client.DryRun(ctx, object, exists)
		return admitted, describeDryRunError(err)
	}
}

// describeDryRunError tells a refusal of the object, which it leaves as it is, from a dry run that gave no verdict.
func describeDryRunError(err error) error {
	switch {
	case err == nil:
		return nil
	case live.IsInconclusive(err):
		return &plan.NoVerdictError{Cause: err}
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err):
		return err
	default:
		return fmt.Errorf("its dry run failed: %w", err)
	}
}
