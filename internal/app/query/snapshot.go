package query

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// TakeSnapshot reads a live cluster. It skips the kinds that it may not list, except for
// nodes and pods, which every plan needs. It calls progress after each object.
func TakeSnapshot(ctx context.Context, client *live.Client, progress func(objects int) error) (*snapshot.Snapshot, error) {
	builder := snapshot.NewBuilder(time.Now())
	add := func(object cluster.APIObject) error { return cmp.Or(builder.Add(object), progress(builder.Len())) }
	// Pods are listed last, so that a workload created during the listing is not seen without its pods.
	for _, kind := range append(cluster.AllKinds()[1:], cluster.KindPod) {
		var scope live.Scope
		if kind == cluster.KindLease {
			scope = live.Scope{Namespace: registry.LeaseRef.Namespace, Fields: "metadata.name=" + registry.LeaseRef.Name}
		}
		err := client.Each(ctx, kind, scope, add)
		builder.SetListed(kind, err == nil)
		required := kind == cluster.KindNode || kind == cluster.KindPod
		unavailable := apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
		if err != nil && (required || !unavailable) {
			return nil, fmt.Errorf("listing %s: %w", kind.Resource(), err)
		}
	}
	taken, err := builder.Finish()
	if err != nil {
		return nil, fmt.Errorf("the cluster cannot be planned on: %w", err)
	}
	return taken, nil
}
