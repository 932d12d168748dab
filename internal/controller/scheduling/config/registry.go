package config

import (
	"fmt"
	"slices"

	"github.com/muster-k8s/muster/internal/controller/scheduling/plugins"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// Stock's plugins whose work is part of Muster's scheduler itself.
const (
	schedulingGates   = "SchedulingGates"
	prioritySort      = "PrioritySort"
	defaultBinder     = "DefaultBinder"
	defaultPreemption = "DefaultPreemption"
	volumeBinding     = "VolumeBinding"
)

// unsupportedPlugins are stock's that Muster lacks. Disabling one is no mistake.
var unsupportedPlugins = []string{"DynamicResources", "GangScheduling", "TopologyPlacementGenerator", "PodGroupPodsCount", "DeferredPodScheduling"}

// registered is a plugin that a profile can have.
type registered struct {
	name      string
	weight    int32
	make      maker
	wholePods bool
}

type maker func(view *cluster.View, args arguments) (scheduler.Plugin, error)

// builtIn stands in a profile for a plugin that is part of the scheduler.
type builtIn string

func (b builtIn) Name() string { return string(b) }

func withoutArgs[P scheduler.Plugin](build func(*cluster.View) P) maker {
	return func(view *cluster.View, args arguments) (scheduler.Plugin, error) {
		if args.json != nil {
			return nil, mistake(args.path, "the plugin takes no args")
		}
		return build(view), nil
	}
}

func constant(plugin scheduler.Plugin) registered {
	return registered{name: plugin.Name(), make: withoutArgs(func(*cluster.View) scheduler.Plugin { return plugin })}
}

func (r registered) weighing(weight int32) registered {
	r.weight = weight
	return r
}

// newRegistry lists the plugins of the default profile, in stock's order, and then those from outside.
func newRegistry(outside []scheduler.Registration) ([]registered, error) {
	registry := []registered{
		constant(builtIn(schedulingGates)),
		constant(builtIn(prioritySort)),
		constant(plugins.NodeName{}),
		constant(plugins.NodeUnschedulable{}),
		constant(plugins.TaintToleration{}).weighing(3),
		{name: "NodeAffinity", weight: 2, make: makeNodeAffinity},
		constant(plugins.NodePorts{}),
		{name: "NodeResourcesFit", make: makeFit},
		{name: "VolumeRestrictions", make: withoutArgs(plugins.NewVolumeRestrictions)},
		{name: "NodeVolumeLimits", make: withoutArgs(plugins.NewVolumeLimits)},
		{name: volumeBinding, make: makeVolumeBinding},
		{name: "VolumeZone", make: withoutArgs(plugins.NewVolumeZone)},
		{name: "PodTopologySpread", weight: 2, make: makeSpread},
		{name: "InterPodAffinity", weight: 2, make: makePodAffinity},
		{name: defaultPreemption, make: makePreemption},
		{name: "NodeResourcesBalancedAllocation", make: makeBalancedAllocation},
		{name: "ImageLocality", make: withoutArgs(func(*cluster.View) *plugins.ImageLocality { return plugins.NewImageLocality() })},
		constant(builtIn(defaultBinder)),
		constant(plugins.DeclaredFeatures{}),
	}
	for _, r := range outside {
		if r.Name == "" || r.New == nil || r.Weight < 0 || r.Weight > maxWeight || slices.ContainsFunc(registry, func(other registered) bool { return other.name == r.Name }) {
			return nil, fmt.Errorf("the plugin registered as %q needs a name of its own, a New function, and a weight from 0 to %d", r.Name, maxWeight)
		}
		registry = append(registry, registered{r.Name, r.Weight, makeOutside(r), r.WholePods})
	}
	return registry, nil
}

func makeOutside(r scheduler.Registration) maker {
	return func(_ *cluster.View, args arguments) (scheduler.Plugin, error) {
		plugin, err := r.New(args.json)
		switch {
		case err != nil:
			return nil, mistake(args.path, "plugin %s: %v", r.Name, err)
		case plugin == nil || plugin.Name() != r.Name:
			return nil, fmt.Errorf("the plugin registered as %s does not have that name", r.Name)
		}
		switch plugin.(type) {
		case scheduler.FilterPlugin, scheduler.ScorePlugin, scheduler.ReservePlugin, scheduler.PermitPlugin, scheduler.PreBindPlugin:
			return plugin, nil
		}
		return nil, fmt.Errorf("the plugin %s would never be called: %T has the methods of no extension point", r.Name, plugin)
	}
}
