package plan

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/muster-k8s/muster/internal/analysis/autoscaling"
)

// AddCommonFlags adds the flags of every command that simulates a cluster: those that change its objects, apart from
// the manifests, those that describe its cloud, and those for the tries.
func (r *Request) AddCommonFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&r.Delete, "delete", nil, "an object to delete, as KIND/NAME or NAMESPACE/KIND/NAME; repeatable")
	flags.StringVar(&r.HelmRelease, "helm-release", "",
		"take the manifests for the next version of this Helm release: run its hooks, and delete what they lack")
	flags.StringSliceVar(&r.Scale, "scale", nil, "a workload to resize, as KIND/NAME=N or NAMESPACE/KIND/NAME=N; repeatable")
	flags.IntSliceVar(&r.AddNodes, "add-nodes", nil, "how many nodes to add first; repeatable, each with its own --like")
	flags.StringArrayVar(&r.Like, "like", nil, "the node, in the cluster or in -f, whose size, labels and taints they have")

	flags.Func("node-group", "a node group of cluster-autoscaler and its most nodes, as `SELECTOR:MAX`; repeatable", r.addNodeGroup)
	flags.DurationVar(&r.NodeReadyAfter, "node-ready-after", DefaultNodeReadyAfter,
		"how long a new node takes to join, or an upgraded one to come back")

	flags.Uint64Var(&r.Seed, "seed", 1, "decides the tie-breaks")
	flags.IntVar(&r.Tries, "tries", 0,
		"how many seeds to try; the worst is reported (default 3 to 48, or 1 if chance plays no part)")
	flags.DurationVar(&r.Horizon, "horizon", DefaultHorizon, "how far ahead to look")
}

// AddHarmFlags adds the flags of the commands that judge what disruptions do.
func (r *Request) AddHarmFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&r.AllowDowntime, "allow-downtime", nil,
		"a workload that --fail-on downtime passes over, as KIND/NAME or NAMESPACE/KIND/NAME; repeatable")
	flags.Func("node-removed-after", "delete a lost node after this `duration`, as a cloud does (default never)",
		r.setNodeRemovedAfter)
}

// AddFlags adds every flag of "muster plan" that fills in the request.
func (r *Request) AddFlags(flags *pflag.FlagSet) {
	r.AddCommonFlags(flags)
	r.AddHarmFlags(flags)
	flags.StringSliceVar(&r.Restart, "restart", nil, "a workload to restart, as KIND/NAME or NAMESPACE/KIND/NAME; repeatable")
	flags.BoolVar(&r.HPAMax, "hpa-max", false, "take the target of every HorizontalPodAutoscaler to its maximum")
	flags.StringSliceVar(&r.LoseNodes, "lose-node", nil, "a node that goes silent; repeatable")
	flags.StringSliceVar(&r.LoseZones, "lose-zone", nil, "a zone whose nodes all do; repeatable")
	flags.StringSliceVar(&r.Drain, "drain", nil, "a node to drain; repeatable")
	flags.StringVar(&r.DrainSelector, "drain-selector", "", "drain the nodes with these labels")
	flags.StringVar(&r.Upgrade, "upgrade", "", "make a rolling upgrade of the nodes with these labels")
	flags.IntVar(&r.MaxSurge, "max-surge", 0, "how many extra nodes an upgrade may have (default none, so it is made in place)")
	flags.IntVar(&r.MaxParallel, "max-parallel", 0, "how many nodes are drained at a time (default 1, or --max-surge)")
}

func (r *Request) addNodeGroup(value string) error {
	group, err := autoscaling.ParseGroup(value)
	if err == nil {
		r.NodeGroups = append(r.NodeGroups, group)
	}
	return err
}

func (r *Request) setNodeRemovedAfter(value string) error {
	delay, err := time.ParseDuration(value)
	if err == nil && delay < 0 {
		return errors.New("it must not be negative")
	}
	r.NodeRemovedAfter = &delay
	return err
}
