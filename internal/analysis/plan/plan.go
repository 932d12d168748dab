package plan

import (
	"context"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/autoscaling"
	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// DefaultHorizon is how far ahead a plan looks, unless --horizon says otherwise.
const DefaultHorizon = 7 * 24 * time.Hour

// DefaultNodeReadyAfter is how long a new node takes, unless --node-ready-after says otherwise.
const DefaultNodeReadyAfter = 2 * time.Minute

// Request is everything that one plan needs: a cluster, a change to it, and how to run the simulation.
type Request struct {
	// Start is the cluster before the change. It must not be nil.
	Start *snapshot.Snapshot
	// ManagedBy says which controllers Muster runs on that cluster. The others behave as stock's do.
	ManagedBy registry.ManagedBy
	// ManagedByIsGiven is set if ManagedBy comes from the user, so that the plan does not need the cluster's Lease.
	ManagedByIsGiven bool
	// Config has the scheduler's configuration. Its Seed is replaced in each try.
	Config registry.Config

	Cloud

	// Scenario is the change.
	Scenario

	// Namespace is the default for manifests that name none. Reports leave it out of the names that they print.
	Namespace string
	// DryRun, if not nil, is asked about each changed workload, and about a pod of each changed template.
	DryRun DryRunFunc
	// GetOther, if not nil, reads an object of a kind that is not simulated from the live cluster, in an API version.
	// It returns nil if there is no such object. Without it, the plan looks in Start.
	GetOther func(ref snapshot.OtherRef, version string) (*snapshot.Other, error)

	// Seed is the random seed of the first try. Each later try uses the next number.
	Seed uint64
	// Tries is how many times the simulation runs. If it is zero, that depends on the size of the plan, and on whether the
	// first try leaves anything to chance.
	Tries int
	// Horizon limits the simulated time after the change.
	Horizon time.Duration
	// Flags returns the flags to append to a command that a report suggests for an object. It must not be nil.
	Flags func(cluster.Ref) string
	// Progress is called very often with the current try, counting from 1, and the simulated time since the
	// change. It must not be nil. No two calls overlap.
	Progress func(try int, elapsed time.Duration)
}

// Cloud says what happens to the cluster's nodes that no object shows.
type Cloud struct {
	// NodeGroups are those of cluster-autoscaler.
	NodeGroups []autoscaling.Group
	// NodeReadyAfter is how long a node takes to join once it is ordered, or to come back from an upgrade.
	NodeReadyAfter time.Duration
	// NodeRemovedAfter is when a lost node is deleted. It is nil if that never happens.
	NodeRemovedAfter *time.Duration
}

// Run makes one plan. To plan several scenarios on the same cluster, call NewBaseline once instead.
func Run(ctx context.Context, request Request) (*Report, error) {
	return NewBaseline(request).Run(ctx, request.Scenario)
}
