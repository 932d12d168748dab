package query

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// ManagedBy reads from Muster's Lease which controllers Muster runs on the cluster. A missing Lease means none. The
// item is nil unless the Lease cannot be read.
func ManagedBy(ctx context.Context, client *live.Client) (registry.ManagedBy, *unread.Item) {
	object, failure := get(ctx, client, registry.LeaseRef)
	if failure != nil && !IsMissing(failure) {
		return registry.ManagedBy{}, &failure.Item
	}
	lease, _ := object.(*coordinationv1.Lease)
	return registry.ManagedByFromLease(lease, time.Now()), nil
}

// guessManagedBy is for users who may not read Muster's Lease. It assumes that Muster runs every controller if
// any workload has rollout progress recorded, and otherwise that the cluster is stock.
func guessManagedBy(view *cluster.View) registry.ManagedBy {
	for _, object := range workload.ListWithRollouts(view) {
		if report := status.Of(view, object, time.Now()); report.Status.Tracked() {
			return registry.ManagedByMusterDefaults()
		}
	}
	return registry.ManagedBy{}
}
