package install

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/traffic"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// readRoutes lists Muster's Services, and the routes that they may belong to. A user who may not list routes can still
// hand back a workload that has none. The namespace may be "" for all of them.
func (c *Cluster) readRoutes(ctx context.Context, namespace string) (*cluster.View, error) {
	view := cluster.NewView()
	labelled := live.Scope{Namespace: namespace, Labels: cluster.SplitLabel}
	if err := c.client.Load(ctx, view, labelled, cluster.KindService); err != nil {
		return nil, fmt.Errorf("listing the Services of split routes: %w", err)
	}
	needed := traffic.LoadManager(view).RouteKinds()
	for _, kind := range []cluster.Kind{cluster.KindHTTPRoute, cluster.KindGRPCRoute} {
		err := c.client.Load(ctx, view, live.Scope{Namespace: namespace}, kind)
		if err != nil && (!apierrors.IsForbidden(err) || slices.Contains(needed, kind)) {
			return nil, fmt.Errorf("listing the %s: %w", kind.Resource(), err)
		}
	}
	return view, nil
}

// splitRoutesOf returns the routes that are split for a workload.
func (c *Cluster) splitRoutesOf(ctx context.Context, ref cluster.Ref) ([]traffic.RouteName, error) {
	view, err := c.readRoutes(ctx, ref.Namespace)
	if err != nil {
		return nil, err
	}
	return traffic.LoadManager(view).Recorded(ref).Routes, nil
}

func (c *Cluster) hasSplitRoutes(ctx context.Context, ref cluster.Ref) bool {
	routes, _ := c.splitRoutesOf(ctx, ref) // The caller has a better error than this one.
	return len(routes) > 0
}

func (c *Cluster) restoreRoutesOf(ctx context.Context, ref cluster.Ref) error {
	if ref.Kind != cluster.KindDeployment {
		return nil
	}
	return c.restoreRoutes(ctx, ref.Namespace, func(key cluster.Ref) bool { return key == ref })
}

// restoreRoutes puts back the routes of the Deployments that match, and deletes Muster's Services. It returns once the
// gateways have had their time, because stock then empties pods to which a split route still leads.
func (c *Cluster) restoreRoutes(ctx context.Context, namespace string, matches func(cluster.Ref) bool) error {
	manager := traffic.NewManager(cluster.NewView())
	began := time.Now()
	announced := false
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (isDone bool, _ error) {
		view, err := c.readRoutes(ctx, namespace)
		if err != nil {
			return false, err
		}
		manager = manager.Continue(view)
		keys := slices.DeleteFunc(manager.KeysWithTraces(), func(key cluster.Ref) bool { return !matches(key) })
		if len(keys) > 0 && !announced {
			c.note("Putting back the routes of %s", text.Count(len(keys), "Deployment"))
			announced = true
		}
		return c.continueRestoring(ctx, manager, keys, time.Since(began))
	})
}

// continueRestoring sends the next writes, and reports whether nothing is left to wait for.
func (c *Cluster) continueRestoring(
	ctx context.Context, manager *traffic.Manager, keys []cluster.Ref, elapsed time.Duration,
) (isDone bool, _ error) {
	isDone = true
	var warnings []string
	for _, key := range keys {
		plan := manager.Restore(key, controller.Input{Now: time.Now()})
		err := c.send(ctx, plan.Writes)
		if err != nil && !apierrors.IsConflict(err) {
			return false, fmt.Errorf("putting back the routes of %s: %w", key.RelativeTo(""), err)
		}
		if len(plan.Writes) > 0 && elapsed > removalTimeout+manager.Recorded(key).DrainDelay {
			return false, fmt.Errorf("putting back the routes of %s: %w", key.RelativeTo(""), errNotDone)
		}
		if len(plan.Writes) > 0 || plan.KeepAll || plan.Waiting == "" {
			isDone = false
		}
		warnings = append(warnings, fmt.Sprintf("%s: %s; once that is over, delete its Services with the label %s",
			key.RelativeTo(""), plan.Waiting, cluster.SplitLabel))
	}
	for _, warning := range warnings {
		if isDone {
			c.note("Warning: %s", warning)
		}
	}
	return isDone, nil
}
