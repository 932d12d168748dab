package scheduling

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/scheduler"
)

// This file runs the plugins that act between the choice of a node and the bind.

// anyOtherPod is what pods that wait for a permit await: any other being placed or given up on.
var anyOtherPod = cluster.Ref{}

func (a assumedPod) placement() scheduler.Placement {
	return scheduler.Placement{
		Namespace: a.pod.GetNamespace(),
		Name:      a.pod.Name,
		UID:       a.pod.UID,
		Shape:     a.pod.Shape,
		Node:      a.node,
	}
}

func (p *Profile) reserve(a assumedPod) error {
	for _, plugin := range p.Reservers {
		if err := controller.CatchPanic(func() error { return plugin.Reserve(a.placement()) }); err != nil {
			return fmt.Errorf("running Reserve plugin %q: %w", plugin.Name(), err)
		}
	}
	return nil
}

func (p *Profile) unreserve(a assumedPod) {
	for _, plugin := range slices.Backward(p.Reservers) {
		// The pod has been given up on already, and the other plugins must still hear of it.
		_ = controller.CatchPanic(func() error {
			plugin.Unreserve(a.placement())
			return nil
		})
	}
}

// permit returns until when the pod is to wait, or zero if every plugin lets it go on.
func (p *Profile) permit(a assumedPod, now time.Time) (until time.Time, err error) {
	for _, plugin := range p.Permitters {
		var wait time.Duration
		err := controller.CatchPanic(func() (err error) {
			wait, err = plugin.Permit(a.placement())
			return err
		})
		if err == nil && wait > 0 && !now.Before(a.since.Add(wait)) {
			err = fmt.Errorf("no permit after %s", wait)
		}
		if err != nil {
			return until, fmt.Errorf("running Permit plugin %q: %w", plugin.Name(), err)
		}
		if wait > 0 {
			until = effect.Earliest(until, a.since.Add(wait))
		}
	}
	return until, nil
}

func (p *Profile) preBind(d *effect.Decision, a assumedPod) {
	for _, plugin := range p.PreBinders {
		refused := schedulerWarning(a.pod, fmt.Sprintf("running PreBind plugin %q: ", plugin.Name()))
		d.Then(effect.PreBind(a.pod, plugin, a.placement()).WithEvents(nil, refused))
	}
}
