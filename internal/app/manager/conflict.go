package manager

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/app/query"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

const stockFieldManager = "kube-controller-manager"

// conflictDetector notices stock's controllers at work on the workloads that Muster manages, by the times in
// managedFields. It compares those only with each other, so no clock has to be right.
type conflictDetector struct {
	managedBy registry.ManagedBy
	// onConflict is called for every such write, with the kind that the stock controller reconciles and the
	// object that it wrote. Calls can be concurrent.
	onConflict func(kind cluster.Kind, seenOn cluster.Ref)

	// mutex guards lastWrite, because the watch of each kind calls observe on its own goroutine.
	mutex sync.Mutex
	// lastWrite holds the time in each managedFields entry when it was last seen, in Unix seconds.
	lastWrite map[writeKey]int64
}

// writeKey is what stock's controller of a kind has written to one object.
type writeKey struct {
	object types.UID
	// controllerKind is the kind that the controller reconciles.
	controllerKind cluster.Kind
}

func newConflictDetector(managedBy registry.ManagedBy, onConflict func(cluster.Kind, cluster.Ref)) *conflictDetector {
	return &conflictDetector{managedBy: managedBy, onConflict: onConflict, lastWrite: map[writeKey]int64{}}
}

func (d *conflictDetector) observe(object cluster.APIObject, eventType live.EventType) {
	for _, entry := range object.GetManagedFields() {
		if entry.Manager != stockFieldManager || entry.Time == nil || entry.FieldsV1 == nil {
			continue
		}
		// Only writes to a workload's status and to a ReplicaSet's replicas count. The HorizontalPodAutoscaler and the
		// garbage collector use the same field manager and may keep running, but they make neither of these writes.
		key := writeKey{object.GetUID(), cluster.KindOf(object)}
		conflicts := false
		switch entry.Subresource {
		case "status":
			conflicts = d.managedBy.Manages(object)
		case "":
			// A write to the replicas of a Deployment's ReplicaSet comes from the Deployment controller.
			key.controllerKind = cluster.KindDeployment
			conflicts = d.managedBy.ManagesDeploymentOf(object) &&
				bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:replicas"`))
		}
		if !conflicts {
			continue
		}
		isNew := d.recordWrite(key, entry.Time.Unix(), eventType)
		if isNew {
			d.onConflict(key.controllerKind, cluster.RefOf(object))
		}
	}
}

// recordWrite reports whether a trace is newer than it was when last seen.
func (d *conflictDetector) recordWrite(key writeKey, at int64, eventType live.EventType) (isNew bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if eventType == live.Deleted {
		delete(d.lastWrite, key)
		return false
	}
	previous := d.lastWrite[key]
	d.lastWrite[key] = at
	return eventType == live.Changed && at > previous
}

// disableController stops managing a kind for as long as the process lasts. Two controllers would undo each other's work without end.
// The workloads with steps that it managed until then each get a warning.
func (m *manager) disableController(ctx context.Context, managedBy registry.ManagedBy, kind cluster.Kind, seenOn cluster.Ref) {
	name := registry.ControllerFor(kind)
	alreadyDisabled := m.markDisabled(name)
	if alreadyDisabled {
		return
	}
	m.requestRestart()
	m.metrics.stockRunning.WithLabelValues(kind.String()).Set(1)
	fix := fmt.Sprintf("add -%s to the --controllers flag of %s, and restart Muster", name, stockFieldManager)
	m.Log.Error("Stock's controller is running too, so Muster has stopped managing this kind",
		"kind", kind.String(), "namespace", seenOn.Namespace, "seenOn", seenOn.String(), "mend", fix)
	if err := m.warnWorkloadsWithSteps(ctx, managedBy, kind, fix); err != nil && ctx.Err() == nil {
		m.Log.Warn("Could not warn the workloads with steps", "err", err)
	}
}

func (m *manager) markDisabled(name registry.Name) (alreadyDisabled bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if slices.Contains(m.disabled, name) {
		return true
	}
	m.disabled = append(m.disabled, name)
	return false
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
		hasSteps := report.Policy.Given || report.Status.Tracked()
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
