package plan

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// DefaultHorizon is how far ahead a plan looks, unless --horizon says otherwise.
const DefaultHorizon = 7 * 24 * time.Hour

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

// AddFlags adds the flags that set the scenario, apart from its manifests, and the tries and the horizon.
func (r *Request) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&r.Delete, "delete", nil, "an object to delete, as KIND/NAME or NAMESPACE/KIND/NAME; repeatable")
	flags.StringVar(&r.HelmRelease, "helm-release", "",
		"take the manifests for the next version of this Helm release: run its hooks, and delete what they lack")
	flags.StringSliceVar(&r.AllowDowntime, "allow-downtime", nil,
		"a workload that --fail-on downtime passes over, as KIND/NAME or NAMESPACE/KIND/NAME; repeatable")
	flags.StringSliceVar(&r.LoseNodes, "lose-node", nil, "a node that goes silent; repeatable")
	flags.StringSliceVar(&r.LoseZones, "lose-zone", nil, "a zone whose nodes all do; repeatable")
	flags.StringSliceVar(&r.Drain, "drain", nil, "a node to drain; repeatable")
	flags.StringVar(&r.DrainSelector, "drain-selector", "", "drain the nodes with these labels")
	flags.IntVar(&r.MaxParallel, "max-parallel", 1, "how many nodes are drained at a time")
	flags.IntSliceVar(&r.AddNodes, "add-nodes", nil, "how many nodes to add first; repeatable, each with its own --like")
	flags.StringArrayVar(&r.Like, "like", nil, "the node, in the cluster or in -f, whose size, labels and taints they have")
	flags.Uint64Var(&r.Seed, "seed", 1, "decides the tie-breaks")
	flags.IntVar(&r.Tries, "tries", 0,
		"how many seeds to try; the worst is reported (default 3 to 48, or 1 if chance plays no part)")
	flags.DurationVar(&r.Horizon, "horizon", DefaultHorizon, "how far ahead to look")
}

// Run makes one plan. To plan several scenarios on the same cluster, call NewBaseline once instead.
func Run(ctx context.Context, request Request) (*Report, error) {
	return NewBaseline(request).Run(ctx, request.Scenario)
}
