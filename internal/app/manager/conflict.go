package manager

import (
	"bytes"
	"cmp"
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
	managedBy  registry.ManagedBy
	onConflict func(kind cluster.Kind, seenOn cluster.Ref)

	mutex sync.Mutex
	seen  map[writeKey]int64
}

// writeKey is what stock's controller of a kind has written to one object.
type writeKey struct {
	object types.UID
	kind   cluster.Kind
}

func newConflictDetector(managedBy registry.ManagedBy, onConflict func(cluster.Kind, cluster.Ref)) *conflictDetector {
	return &conflictDetector{managedBy: managedBy, onConflict: onConflict, seen: map[writeKey]int64{}}
}

func (r *conflictDetector) observe(object cluster.APIObject, eventType live.EventType) {
	for _, entry := range object.GetManagedFields() {
		if entry.Manager != stockFieldManager || entry.Time == nil || entry.FieldsV1 == nil {
			continue
		}
		// The same program holds the autoscaler and the garbage collector, which write neither of these.
		t := writeKey{object.GetUID(), cluster.KindOf(object)}
		managed := false
		switch entry.Subresource {
		case "status":
			managed = r.managedBy.Manages(object)
		case "":
			// A write to the replicas of a Deployment's ReplicaSet is the Deployment controller's.
			t.kind = cluster.KindDeployment
			managed = r.managedBy.ManagesDeploymentOf(object) && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:replicas"`))
		}
		if managed && r.recordWrite(t, entry.Time.Unix(), eventType) {
			r.onConflict(t.kind, cluster.RefOf(object))
		}
	}
}

// recordWrite reports whether a trace is newer than it was when last seen.
func (r *conflictDetector) recordWrite(t writeKey, at int64, eventType live.EventType) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	before := r.seen[t]
	if r.seen[t] = at; eventType == live.Deleted {
		delete(r.seen, t)
	}
	return eventType == live.Changed && at > before
}

// disableController stops managing a kind for as long as the process lasts. Two controllers would undo each other's work without end.
// The workloads with steps that it managed until then each get a warning.
func (s *manager) disableController(ctx context.Context, managedBy registry.ManagedBy, kind cluster.Kind, seenOn cluster.Ref) {
	name := registry.ControllerFor(kind)
	s.mutex.Lock()
	known := slices.Contains(s.disabled, name)
	if !known {
		s.disabled = append(s.disabled, name)
	}
	s.mutex.Unlock()
	if known {
		return
	}
	s.requestRestart()
	s.metrics.stockRunning.WithLabelValues(kind.String()).Set(1)
	fix := fmt.Sprintf("add -%s to the --controllers flag of %s, and restart Muster", name, stockFieldManager)
	s.Log.Error("Stock's controller is running too, so Muster has stopped managing this kind", "kind", kind.String(), "namespace", seenOn.Namespace, "seenOn", seenOn.String(), "mend", fix)

	reports, err := query.Rollouts(ctx, s.client, "")
	for _, report := range reports {
		hasSteps := report.Policy.Given || report.Status.Tracked()
		if report.Ref.Kind != kind || !managedBy.Manages(report.Object) || !hasSteps {
			continue
		}
		event := effect.Warning(report.Object, "StockControllerRunning",
			fmt.Sprintf("Stock's %s controller is running, and takes every release to 100%%, even one that is paused, held or aborted. To end that, %s", kind, fix))
		event.Source = "muster"
		err = cmp.Or(err, s.client.Record(ctx, event))
	}
	if err != nil && ctx.Err() == nil {
		s.Log.Warn("Could not warn the workloads with steps", "err", err)
	}
}
