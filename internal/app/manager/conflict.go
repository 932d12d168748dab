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

// stockFieldManager is the field manager of every write by kube-controller-manager.
const stockFieldManager = "kube-controller-manager"

// conflictDetector detects a stock controller that writes to workloads that Muster manages. It looks for a watch
// event in which the time of one of stock's managedFields entries has advanced. It compares those times only with
// each other, so it does not depend on this process's clock agreeing with the API server's.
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

// writeKey identifies the writes of one stock controller to one object. A ReplicaSet can have two keys,
// because both the ReplicaSet controller and the Deployment controller write to it.
type writeKey struct {
	object types.UID
	// controllerKind is the kind that the controller reconciles.
	controllerKind cluster.Kind
}

func newConflictDetector(managedBy registry.ManagedBy, onConflict func(cluster.Kind, cluster.Ref)) *conflictDetector {
	return &conflictDetector{managedBy: managedBy, onConflict: onConflict, lastWrite: map[writeKey]int64{}}
}

// observe implements live.Options.OnObject.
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

// recordWrite stores the time of a write, and reports whether the write is new. A write that is seen in a list is
// never new, because it may date from before the takeover.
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

// disableController turns off Muster's controller for a kind until the process exits, because it and stock's
// would undo each other's writes endlessly. It then tells the operator, with a metric, a log entry and events.
// Later calls for the same kind do nothing. managedBy describes what Muster managed before the conflict.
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
