// Package scheduling is the scheduler: it picks a node for each pod, and keeps the
// work that it did for one pod for the next of the same shape.
package scheduling

import (
	"github.com/muster-k8s/muster/scheduler"
)

// Profile is the set of plugins that serves one schedulerName.
type Profile struct {
	SchedulerName string
	// Filters run in order, and the first to reject a node gives the reason.
	Filters []scheduler.FilterPlugin
	Scorers []WeightedPlugin
	// Percentage is the share of nodes to score: 100 for all, or 0 for a share that falls as the cluster grows.
	Percentage int
	// Preemption is nil if the profile does not preempt.
	Preemption *Preemption

	Reservers  []scheduler.ReservePlugin
	Permitters []scheduler.PermitPlugin
	PreBinders []scheduler.PreBindPlugin
	// WholePods is set if a plugin needs more of pods than their shapes.
	WholePods bool
}

// sampleSize is after how many feasible nodes the search may stop.
func (p *Profile) sampleSize(nodes int) int {
	const minNodes, minPercent = 100, 5
	percent := p.Percentage
	if percent == 0 {
		percent = max(50-nodes/125, minPercent)
	}
	return max(nodes*percent/100, minNodes)
}

// WeightedPlugin is a score plugin and what its scores are multiplied by.
type WeightedPlugin struct {
	scheduler.ScorePlugin
	Weight int64
}

// filtersAndScorers lists each plugin of the profile once.
func (p *Profile) filtersAndScorers() []scheduler.Plugin {
	var all []scheduler.Plugin
	seen := map[string]bool{}
	add := func(plugin scheduler.Plugin) {
		if !seen[plugin.Name()] {
			seen[plugin.Name()] = true
			all = append(all, plugin)
		}
	}
	for _, plugin := range p.Filters {
		add(plugin)
	}
	for _, plugin := range p.Scorers {
		add(plugin.ScorePlugin)
	}
	return all
}

func implementing[Interface any, P scheduler.Plugin](plugins []P) []Interface {
	var matching []Interface
	for _, plugin := range plugins {
		if match, ok := scheduler.Plugin(plugin).(Interface); ok {
			matching = append(matching, match)
		}
	}
	return matching
}

func scopeOf(plugin scheduler.Plugin) scheduler.Scope {
	if scoped, ok := plugin.(scheduler.Scoped); ok {
		return scoped.Scope()
	}
	return scheduler.ClusterScope
}
