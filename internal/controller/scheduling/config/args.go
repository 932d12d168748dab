package config

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"
	strictjson "sigs.k8s.io/json"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/controller/scheduling/plugins"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// pluginArgs are a plugin's args, which may be absent, and where they were written.
type pluginArgs struct {
	path string
	json []byte
}

func decode[Args any](a pluginArgs) (args Args, err error) {
	if a.json == nil {
		return args, nil
	}
	unknown, err := strictjson.UnmarshalStrict(a.json, &args)
	if err = cmp.Or(append(unknown, err)...); err != nil {
		return args, fieldError(a.path, "%v", err)
	}
	return args, nil
}

func makeNodeAffinity(_ *cluster.View, a pluginArgs) (scheduler.Plugin, error) {
	args, err := decode[configv1.NodeAffinityArgs](a)
	if err != nil {
		return nil, err
	}
	plugin, err := plugins.NewNodeAffinity(ptr.Deref(args.AddedAffinity, corev1.NodeAffinity{}))
	if err != nil {
		return nil, fieldError(a.path+".addedAffinity", "%v", err)
	}
	return plugin, nil
}

func makeFit(_ *cluster.View, a pluginArgs) (scheduler.Plugin, error) {
	args, err := decode[configv1.NodeResourcesFitArgs](a)
	fit := plugins.FitArgs{IgnoredResources: args.IgnoredResources, IgnoredResourceGroups: args.IgnoredResourceGroups}
	if err != nil || args.ScoringStrategy == nil {
		return plugins.NewFit(fit), err
	}
	path, strategy := a.path+".scoringStrategy", args.ScoringStrategy
	for i, resource := range strategy.Resources {
		err = cmp.Or(err, checkRange(fmt.Sprintf("%s.resources[%d].weight", path, i), &resource.Weight, 0, 100))
		fit.Resources = append(fit.Resources, plugins.WeightedResource{Name: corev1.ResourceName(resource.Name), Weight: max(resource.Weight, 1)})
	}
	var problem error
	switch ratio := strategy.RequestedToCapacityRatio; {
	case (strategy.Type == configv1.RequestedToCapacityRatio) != (ratio != nil && len(ratio.Shape) > 0):
		problem = fieldError(path, "the type RequestedToCapacityRatio, and no other, takes a requestedToCapacityRatio.shape")
	case strategy.Type == configv1.RequestedToCapacityRatio:
		fit.Strategy = plugins.RequestedToCapacityRatio
		fit.Curve, problem = parseShape(path+".requestedToCapacityRatio.shape", ratio.Shape)
	case strategy.Type == configv1.MostAllocated:
		fit.Strategy = plugins.MostAllocated
	case strategy.Type != configv1.LeastAllocated:
		problem = fieldError(path+".type", "must be LeastAllocated, MostAllocated or RequestedToCapacityRatio")
	}
	return plugins.NewFit(fit), cmp.Or(err, problem)
}

func parseShape(path string, shape []configv1.UtilizationShapePoint) ([]plugins.CurvePoint, error) {
	const outOf = 10
	var points []plugins.CurvePoint
	lowest := int32(0)
	for i, point := range shape {
		at := fmt.Sprintf("%s[%d]", path, i)
		if err := cmp.Or(checkRange(at+".utilization", &point.Utilization, lowest, 100), checkRange(at+".score", &point.Score, 0, outOf)); err != nil {
			return nil, err
		}
		points = append(points, plugins.CurvePoint{Utilization: int64(point.Utilization), Score: int64(point.Score) * scheduler.MaxScore / outOf})
		lowest = point.Utilization + 1
	}
	return points, nil
}

func makeBalancedAllocation(_ *cluster.View, a pluginArgs) (scheduler.Plugin, error) {
	args, err := decode[configv1.NodeResourcesBalancedAllocationArgs](a)
	var names []corev1.ResourceName
	for i, resource := range args.Resources {
		if name := corev1.ResourceName(resource.Name); slices.Contains(names, name) || resource.Weight > 1 || resource.Weight < 0 {
			err = cmp.Or(err, fieldError(fmt.Sprintf("%s.resources[%d]", a.path, i), "each resource may be named once, with the weight 1"))
		}
		names = append(names, corev1.ResourceName(resource.Name))
	}
	return plugins.NewBalancedAllocation(names), err
}

func makeVolumeBinding(view *cluster.View, a pluginArgs) (scheduler.Plugin, error) {
	args, err := decode[configv1.VolumeBindingArgs](a)
	points, curveErr := parseShape(a.path+".shape", args.Shape)
	plugin := plugins.NewVolumeBinding(view, plugins.VolumeBindingArgs{Timeout: time.Duration(ptr.Deref(args.BindTimeoutSeconds, 0)) * time.Second, Curve: points})
	return plugin, cmp.Or(err, curveErr, checkRange(a.path+".bindTimeoutSeconds", args.BindTimeoutSeconds, 1, math.MaxInt32))
}

func makeSpread(view *cluster.View, a pluginArgs) (scheduler.Plugin, error) {
	args, err := decode[configv1.PodTopologySpreadArgs](a)
	switch kind := cmp.Or(args.DefaultingType, configv1.SystemDefaulting); {
	case err != nil:
		return nil, err
	case kind == configv1.SystemDefaulting && len(args.DefaultConstraints) == 0:
		return plugins.NewPodTopologySpread(view, nil), nil
	case kind != configv1.ListDefaulting:
		return nil, fieldError(a.path+".defaultingType", "must be List, or System with no defaultConstraints")
	}
	for i, c := range args.DefaultConstraints {
		if c.MaxSkew < 1 || c.TopologyKey == "" || c.LabelSelector != nil || c.WhenUnsatisfiable != corev1.DoNotSchedule && c.WhenUnsatisfiable != corev1.ScheduleAnyway {
			return nil, fieldError(fmt.Sprintf("%s.defaultConstraints[%d]", a.path, i), "needs a maxSkew above zero, a topologyKey and whenUnsatisfiable, and no labelSelector")
		}
	}
	return plugins.NewPodTopologySpread(view, append([]corev1.TopologySpreadConstraint{}, args.DefaultConstraints...)), nil
}

func makePodAffinity(view *cluster.View, a pluginArgs) (scheduler.Plugin, error) {
	args, err := decode[configv1.InterPodAffinityArgs](a)
	plugin := plugins.NewInterPodAffinity(view, plugins.InterPodAffinityArgs{
		HardPodAffinityWeight: ptr.Deref(args.HardPodAffinityWeight, 1), IgnorePreferredTermsOfExistingPods: args.IgnorePreferredTermsOfExistingPods,
	})
	return plugin, cmp.Or(err, checkRange(a.path+".hardPodAffinityWeight", args.HardPodAffinityWeight, 0, 100))
}

// preemptionPlugin carries DefaultPreemption's args to the profile.
type preemptionPlugin struct {
	builtIn
	*scheduling.Preemption
}

func makePreemption(_ *cluster.View, a pluginArgs) (scheduler.Plugin, error) {
	args, err := decode[configv1.DefaultPreemptionArgs](a)
	limits := &scheduling.Preemption{Percent: int(ptr.Deref(args.MinCandidateNodesPercentage, 10)), AtLeast: int(ptr.Deref(args.MinCandidateNodesAbsolute, 100))}
	return preemptionPlugin{defaultPreemption, limits}, cmp.Or(err,
		checkRange(a.path+".minCandidateNodesPercentage", args.MinCandidateNodesPercentage, 0, 100),
		checkRange(a.path+".minCandidateNodesAbsolute", args.MinCandidateNodesAbsolute, 0, math.MaxInt32))
}
