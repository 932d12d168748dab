package query

import (
	"context"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// Rollout reads a Deployment, StatefulSet or DaemonSet, and reports on its rollout. It returns the API server's
// errors as they are, so the caller can test for NotFound.
func Rollout(ctx context.Context, client *live.Client, ref cluster.Ref) (status.Report, error) {
	object, err := client.Do(ctx, new(effect.Read(ref)))
	if err != nil {
		return status.Report{}, err
	}
	return readRevisions(ctx, client, object)
}

// readRevisions lists the objects of the adapter's RevisionKinds that match the workload's selector, and
// builds the workload's report from them.
func readRevisions(ctx context.Context, client *live.Client, object cluster.APIObject) (status.Report, error) {
	view := cluster.NewView()
	adapter := registry.AdapterFor(cluster.KindOf(object))
	selector := workload.Selector(adapter.Spec(object).Selector)
	scope := live.Scope{Namespace: object.GetNamespace(), Labels: selector.String()}
	if err := client.Load(ctx, view, scope, adapter.RevisionKinds()...); err != nil {
		return status.Report{}, err
	}
	return status.Of(view, object, time.Now()), nil
}

// Rollouts reports on every Deployment, StatefulSet and DaemonSet in a namespace, or in all namespaces if it
// is "".
func Rollouts(ctx context.Context, client *live.Client, namespace string) ([]status.Report, error) {
	view := cluster.NewView()
	if err := client.Load(ctx, view, live.Scope{Namespace: namespace}, reportKinds()...); err != nil {
		return nil, err
	}
	var reports []status.Report
	for _, object := range workload.ListWithRollouts(view) {
		reports = append(reports, status.Of(view, object, time.Now()))
	}
	return reports, nil
}

// reportKinds lists the kinds that Rollouts reads: first the workloads, and then their adapters' RevisionKinds.
func reportKinds() []cluster.Kind {
	kinds := workload.RolloutKinds()
	for _, owner := range workload.RolloutKinds() {
		for _, kind := range registry.AdapterFor(owner).RevisionKinds() {
			if !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}
