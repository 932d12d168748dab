package query

import (
	"context"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// Rollout reads a Deployment, StatefulSet or DaemonSet, and reports on its rollout. Its error is a
// *ReadError.
func Rollout(ctx context.Context, client *live.Client, ref cluster.Ref) (status.Report, error) {
	object, failure := get(ctx, client, ref)
	if failure != nil {
		return status.Report{}, failure
	}
	report, failure := readRevisions(ctx, client, object)
	if failure != nil {
		return status.Report{}, failure
	}
	return report, nil
}

// readRevisions lists the objects of the adapter's RevisionKinds that match the workload's selector, and
// builds the workload's report from them.
func readRevisions(ctx context.Context, client *live.Client, object cluster.APIObject) (status.Report, *ReadError) {
	view := cluster.NewView()
	adapter := registry.AdapterFor(cluster.KindOf(object))
	selector := workload.Selector(adapter.Spec(object).Selector)
	scope := live.Scope{Namespace: object.GetNamespace(), Labels: selector.String()}
	if failure := load(ctx, client, view, scope, adapter.RevisionKinds()...); failure != nil {
		return status.Report{}, failure
	}
	return status.Of(view, object, time.Now()), nil
}

// Rollouts reports on every Deployment, StatefulSet and DaemonSet in a namespace, or in all namespaces if it
// is "".
func Rollouts(ctx context.Context, client *live.Client, namespace string) ([]status.Report, error) {
	view := cluster.NewView()
	if failure := load(ctx, client, view, live.Scope{Namespace: namespace}, reportKinds()...); failure != nil {
		return nil, failure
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
