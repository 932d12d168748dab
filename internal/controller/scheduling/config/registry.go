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

// registeredPlugin is a plugin that a profile can have.
type registeredPlugin struct {
	name      string
	weight    int32
	factory   pluginFactory
	wholePods bool
}

type pluginFactory func(view *cluster.View, args pluginArgs) (scheduler.Plugin, error)

// builtIn stands in a profile for a plugin that is part of the scheduler.
type builtIn string

func (b builtIn) Name() string { return string(b) }

func withoutArgs[P scheduler.Plugin](build func(*cluster.View) P) pluginFactory {
	return func(view *cluster.View, args pluginArgs) (scheduler.Plugin, error) {
		if args.json != nil {
			return nil, fieldError(args.path, "the plugin takes no args")
		}
		return build(view), nil
	}
}

func stateless(plugin scheduler.Plugin) registeredPlugin {
	return registeredPlugin{name: plugin.Name(), factory: withoutArgs(func(*cluster.View) scheduler.Plugin { return plugin })}
}

func (r registeredPlugin) withWeight(weight int32) registeredPlugin {
	r.weight = weight
	return r
}

// newRegistry lists the plugins of the default profile, in stock's order, and then those from outside.
func newRegistry(outside []scheduler.Registration) ([]registeredPlugin, error) {
	registry := []registeredPlugin{
		stateless(builtIn(schedulingGates)),
		stateless(builtIn(prioritySort)),
		stateless(plugins.NodeName{}),
		stateless(plugins.NodeUnschedulable{}),
		stateless(plugins.TaintToleration{}).withWeight(3),
		{name: "NodeAffinity", weight: 2, factory: makeNodeAffinity},
		stateless(plugins.NodePorts{}),
		{name: "NodeResourcesFit", factory: makeFit},
		{name: "VolumeRestrictions", factory: withoutArgs(plugins.NewVolumeRestrictions)},
		{name: "NodeVolumeLimits", factory: withoutArgs(plugins.NewNodeVolumeLimits)},
		{name: volumeBinding, factory: makeVolumeBinding},
		{name: "VolumeZone", factory: withoutArgs(plugins.NewVolumeZone)},
		{name: "PodTopologySpread", weight: 2, factory: makeSpread},
		{name: "InterPodAffinity", weight: 2, factory: makePodAffinity},
		{name: defaultPreemption, factory: makePreemption},
		{name: "NodeResourcesBalancedAllocation", factory: makeBalancedAllocation},
		{name: "ImageLocality", factory: withoutArgs(func(*cluster.View) *plugins.ImageLocality { return plugins.NewImageLocality() })},
		stateless(builtIn(defaultBinder)),
		stateless(plugins.NodeDeclaredFeatures{}),
	}
	for _, r := range outside {
		if r.Name == "" || r.New == nil || r.Weight < 0 || r.Weight > maxWeight || slices.ContainsFunc(registry, func(other registeredPlugin) bool { return other.name == r.Name }) {
			return nil, fmt.Errorf("the plugin registered as %q needs a name of its own, a New function, and a weight from 0 to %d", r.Name, maxWeight)
		}
		registry = append(registry, registeredPlugin{r.Name, r.Weight, outOfTreeFactory(r), r.WholePods})
	}
	return registry, nil
}

func outOfTreeFactory(r scheduler.Registration) pluginFactory {
	return func(_ *cluster.View, args pluginArgs) (scheduler.Plugin, error) {
		plugin, err := r.New(args.json)
		switch {
		case err != nil:
			return nil, fieldError(args.path, "plugin %s: %v", r.Name, err)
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
