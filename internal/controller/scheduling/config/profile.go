package config

import (
	"cmp"
	"fmt"
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/controller/scheduling/plugins"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// maxWeight keeps the sum of all weighted scores within 32 bits.
const maxWeight = 100_000

// profilePlugin is a plugin as part of a profile.
type profilePlugin struct {
	scheduler.Plugin
	weight    int32
	wholePods bool
}

func named(name string) func(profilePlugin) bool {
	return func(m profilePlugin) bool { return m.Name() == name }
}

func is[Interface any](m profilePlugin) bool {
	_, ok := m.Plugin.(Interface)
	return ok
}

// profileBuilder works out one profile. It keeps the first mistake, and carries on.
type profileBuilder struct {
	path string
	// known has every plugin, and enabled those that multiPoint leaves on.
	known, enabled []profilePlugin
	err            error
}

func (b *profileBuilder) fail(err error) { b.err = cmp.Or(b.err, err) }

func buildProfile(path string, spec *configv1.KubeSchedulerProfile, registry []registeredPlugin, view *cluster.View) (*scheduling.Profile, error) {
	b := &profileBuilder{path: path + ".plugins."}
	if err := cmp.Or(checkRange(path+".percentageOfNodesToScore", spec.PercentageOfNodesToScore, 0, 100), b.makePlugins(path, spec, registry, view)); err != nil {
		return nil, err
	}
	sets := ptr.Deref(spec.Plugins, configv1.Plugins{})
	b.enabled = b.apply("multiPoint", sets.MultiPoint, b.known, func(profilePlugin) bool { return true })

	filters := b.pluginsAt("filter", sets.Filter, is[scheduler.FilterPlugin])
	scorers := b.pluginsAt("score", sets.Score, is[scheduler.ScorePlugin])
	reservers := b.pluginsAt("reserve", sets.Reserve, func(m profilePlugin) bool { return is[scheduler.ReservePlugin](m) || m.Name() == volumeBinding })
	preBinders := b.pluginsAt("preBind", sets.PreBind, func(m profilePlugin) bool { return is[scheduler.PreBindPlugin](m) || m.Name() == volumeBinding })
	permitters := b.pluginsAt("permit", sets.Permit, is[scheduler.PermitPlugin])
	preemptors := b.pluginsAt("postFilter", sets.PostFilter, named(defaultPreemption))
	b.checkSupported(&sets, filters, scorers, reservers, preBinders)

	profile := &scheduling.Profile{
		Filters:    append([]scheduler.FilterPlugin{plugins.Unsupported{}}, as[scheduler.FilterPlugin](filters)...),
		Reservers:  as[scheduler.ReservePlugin](reservers),
		Permitters: as[scheduler.PermitPlugin](permitters),
		PreBinders: as[scheduler.PreBindPlugin](preBinders),
		WholePods:  slices.ContainsFunc(slices.Concat(filters, scorers, reservers, permitters, preBinders), func(m profilePlugin) bool { return m.wholePods }),
	}
	for _, m := range scorers {
		profile.Scorers = append(profile.Scorers, scheduling.WeightedPlugin{ScorePlugin: m.Plugin.(scheduler.ScorePlugin), Weight: int64(max(m.weight, 1))})
	}
	if len(preemptors) > 0 {
		profile.Preemption = preemptors[0].Plugin.(preemptionPlugin).Preemption
	}
	return profile, b.err
}

func as[Interface any](members []profilePlugin) []Interface {
	var converted []Interface
	for _, m := range members {
		if plugin, ok := m.Plugin.(Interface); ok {
			converted = append(converted, plugin)
		}
	}
	return converted
}

func (b *profileBuilder) makePlugins(path string, spec *configv1.KubeSchedulerProfile, registry []registeredPlugin, view *cluster.View) error {
	args := map[string]pluginArgs{}
	for i, config := range spec.PluginConfig {
		at := fmt.Sprintf("%s.pluginConfig[%d]", path, i)
		if _, twice := args[config.Name]; twice {
			return fieldError(at, "%s is configured twice", config.Name)
		}
		if !slices.ContainsFunc(registry, func(r registeredPlugin) bool { return r.name == config.Name }) {
			return unknownPlugin(at, config.Name)
		}
		args[config.Name] = pluginArgs{at + ".args", config.Args.Raw}
	}
	for _, r := range registry {
		own := args[r.name]
		own.path = cmp.Or(own.path, path)
		plugin, err := r.factory(view, own)
		if err != nil {
			return err
		}
		b.known = append(b.known, profilePlugin{plugin, r.weight, r.wholePods})
	}
	return nil
}

func unknownPlugin(path, name string) error {
	if slices.Contains(unsupportedPlugins, name) {
		return fieldError(path, "the plugin %s is not supported by Muster", name)
	}
	return fieldError(path, "there is no plugin %q", name)
}

// pluginsAt returns the plugins of one extension point.
func (b *profileBuilder) pluginsAt(point string, set configv1.PluginSet, serves func(profilePlugin) bool) []profilePlugin {
	return b.apply(point, set, slices.DeleteFunc(slices.Clone(b.enabled), func(m profilePlugin) bool { return !serves(m) }), serves)
}

// apply takes away the plugins that a set disables, and adds or reweighs those that it enables.
func (b *profileBuilder) apply(point string, set configv1.PluginSet, members []profilePlugin, serves func(profilePlugin) bool) []profilePlugin {
	members = slices.Clone(members)
	for i, disabled := range set.Disabled {
		if disabled.Name == "*" {
			members = nil
		} else if !slices.ContainsFunc(b.known, named(disabled.Name)) && !slices.Contains(unsupportedPlugins, disabled.Name) {
			b.fail(unknownPlugin(fmt.Sprintf("%s%s.disabled[%d]", b.path, point, i), disabled.Name))
		}
		members = slices.DeleteFunc(members, named(disabled.Name))
	}
	for i, enabled := range set.Enabled {
		path := fmt.Sprintf("%s%s.enabled[%d]", b.path, point, i)
		known := slices.IndexFunc(b.known, named(enabled.Name))
		if known < 0 {
			b.fail(unknownPlugin(path, enabled.Name))
			continue
		}
		m := b.known[known]
		if !serves(m) {
			b.fail(fieldError(path, "%s is not a %s plugin", enabled.Name, point))
			continue
		}
		// As in stock, naming a plugin without a weight gives it the weight one.
		b.fail(checkRange(path+".weight", enabled.Weight, 0, maxWeight))
		m.weight = ptr.Deref(enabled.Weight, 1)
		if present := slices.IndexFunc(members, named(enabled.Name)); present >= 0 {
			members[present] = m
		} else {
			members = append(members, m)
		}
	}
	return members
}

// checkSupported refuses a profile that takes apart what is one thing in Muster.
func (b *profileBuilder) checkSupported(sets *configv1.Plugins, filters, scorers, reservers, preBinders []profilePlugin) {
	require := func(point, name string, members []profilePlugin, why string) {
		if !slices.ContainsFunc(members, named(name)) {
			b.fail(fieldError(b.path+point, "%s cannot be disabled %s", name, why))
		}
	}
	const always = "in Muster"
	require("preEnqueue", schedulingGates, b.pluginsAt("preEnqueue", sets.PreEnqueue, func(m profilePlugin) bool { return m.Name() == schedulingGates || m.Name() == defaultPreemption }), always)
	require("queueSort", prioritySort, b.pluginsAt("queueSort", sets.QueueSort, named(prioritySort)), always)
	require("bind", defaultBinder, b.pluginsAt("bind", sets.Bind, named(defaultBinder)), always)

	// A plugin's preparation comes with it, unless it is disabled in so many words.
	preFilters := b.apply("preFilter", sets.PreFilter, filters, is[scheduler.FilterPlugin])
	for _, m := range filters {
		require("preFilter", m.Name(), preFilters, "here while it filters")
	}
	preScorers := b.apply("preScore", sets.PreScore, scorers, is[scheduler.ScorePlugin])
	for _, m := range scorers {
		require("preScore", m.Name(), preScorers, "here while it scores")
	}
	if slices.ContainsFunc(filters, named(volumeBinding)) {
		require("reserve", volumeBinding, reservers, "here while it filters")
		require("preBind", volumeBinding, preBinders, "here while it filters")
	}
	nobody := func(profilePlugin) bool { return false }
	b.pluginsAt("postBind", sets.PostBind, nobody)
	b.pluginsAt("placementGenerate", sets.PlacementGenerate, nobody)
	b.pluginsAt("placementScore", sets.PlacementScore, nobody)
	b.pluginsAt("podGroupPostFilter", sets.PodGroupPostFilter, nobody)
}
