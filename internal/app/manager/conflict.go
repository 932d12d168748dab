package manager

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster-k8s/muster/internal/app/query"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// disableController turns off Muster's controller for a kind, because it and the rival would undo each other's
// writes endlessly. It then tells the operator, with a metric, a log entry and events.
func (m *manager) disableController(ctx context.Context, kind cluster.Kind, found rival) {
	m.setDisabled(kind, true)
	m.requestRestart()
	fix := fmt.Sprintf("add -%s to the --controllers flag of kube-controller-manager", registry.ControllerFor(kind))
	m.Log.Error("Stock's controller is running too, so Muster has stopped managing this kind", "kind", kind.String(),
		"fieldManager", found.fieldManager, "namespace", found.seenOn.Namespace, "seenOn", found.seenOn.String(), "mend", fix)
	m.group.Go(func() {
		if err := m.warnWorkloadsWithSteps(ctx, m.Engine.ManagedBy(), kind, fix); err != nil && ctx.Err() == nil {
			m.Log.Warn("Could not warn the workloads with steps", "err", err)
		}
	})
}

// enableController undoes disableController.
func (m *manager) enableController(ctx context.Context, kind cluster.Kind) {
	m.setDisabled(kind, false)
	m.Log.Info("Stock's controller has stopped, so Muster manages this kind again", "kind", kind.String())
	// The rivals of several kinds usually stop together, and are found gone within one interval of each other. A restart
	// at once would cut the other kinds' probes short, and they would start again from the beginning.
	if slices.ContainsFunc(registry.All(), m.isDisabled) {
		sleep(ctx, recheckInterval)
	}
	m.requestRestart()
}

// forgetRivals enables every controller. A standby does not probe, so it would never learn that a rival has gone.
func (m *manager) forgetRivals() {
	for _, kind := range cluster.AllKinds() {
		if m.isDisabled(registry.ControllerFor(kind)) {
			m.setDisabled(kind, false)
		}
	}
}

func (m *manager) setDisabled(kind cluster.Kind, disabled bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.disabled[registry.ControllerFor(kind)] = disabled
	m.metrics.stockRunning.WithLabelValues(kind.String()).Set(float64(workload.CountIf(disabled)))
}

func (m *manager) isDisabled(name registry.Name) bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.disabled[name]
}

// enabledControllers returns a copy of names without the controllers that have been disabled.
func (m *manager) enabledControllers(names []registry.Name) []registry.Name {
	return slices.DeleteFunc(slices.Clone(names), m.isDisabled)
}

// watchForRival returns once it has disabled or enabled the controller of a kind, or when ctx ends. Disabling a
// controller ends ctx, so the warning events are sent under parent.
func (m *manager) watchForRival(ctx, parent context.Context, p *prober) {
	if m.isDisabled(registry.ControllerFor(p.kind)) {
		if p.awaitNoRival(ctx) {
			m.enableController(ctx, p.kind)
		}
		return
	}
	if found := p.awaitRival(ctx); found != nil {
		m.disableController(parent, p.kind, *found)
	}
}

// warnWorkloadsWithSteps records a Warning event on each workload of the kind whose steps stock will ignore. It
// continues after a failed event, and returns the first error.
func (m *manager) warnWorkloadsWithSteps(ctx context.Context, managedBy registry.ManagedBy, kind cluster.Kind, fix string) error {
	reports, err := query.Rollouts(ctx, m.client, "")
	if err != nil {
		return err
	}
	message := fmt.Sprintf("Stock's %s controller is running, and takes every release to 100%%, "+
		"even one that is paused, held or aborted. To end that, %s", kind, fix)
	var firstErr error
	for _, report := range reports {
		hasSteps := report.Policy.Annotated || report.Status.Tracked()
		if report.Ref.Kind != kind || !managedBy.Manages(report.Object) || !hasSteps {
			continue
		}
		event := effect.Warning(report.Object, "StockControllerRunning", message)
		event.Source = "muster"
		if err := m.client.Record(ctx, event); err != nil && firstErr == nil {
			firstErr = err
		}
	}
	return firstErr
}
