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

// This file runs the Reserve, Permit and PreBind plugins. A panic in one of them is turned into an error, so
// that the assumed pod is rolled back in the usual way.

// anyOtherPod is the key in Scheduler.awaited for the assumed pods whose profile has Permit plugins. They are
// enqueued whenever another pod is assumed or unreserved.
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
		// A panic is ignored, because the binding cycle has already failed and the other plugins must still be called.
		_ = controller.CatchPanic(func() error {
			plugin.Unreserve(a.placement())
			return nil
		})
	}
}

// permit returns the zero time if every Permit plugin allows the pod. Otherwise it returns the earliest time
// at which a plugin's wait times out.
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

// preBind adds one stage to the decision for each PreBind plugin, because the driver must make calls that do
// I/O. If one fails, the later stages, including the bind, are not run.
func (p *Profile) preBind(d *effect.Decision, a assumedPod) {
	for _, plugin := range p.PreBinders {
		refused := schedulerWarning(a.pod, fmt.Sprintf("running PreBind plugin %q: ", plugin.Name()))
		call := effect.Call{Request: effect.PreBind{Plugin: plugin, Placement: a.placement()}}
		d.Then(effect.MakeCall(a.pod, call).WithEvents(nil, refused))
	}
}
