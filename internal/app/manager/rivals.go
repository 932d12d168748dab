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

const stockManager = "kube-controller-manager"

// rivalry notices stock's controllers at work on the workloads that Muster manages, by the times in
// managedFields. It compares those only with each other, so no clock has to be right.
type rivalry struct {
	managedBy registry.ManagedBy
	found     func(kind cluster.Kind, sign cluster.Ref)

	mutex sync.Mutex
	seen  map[trace]int64
}

// trace is what stock's controller of a kind has written to one object.
type trace struct {
	object types.UID
	kind   cluster.Kind
}

func newRivalry(managedBy registry.ManagedBy, found func(cluster.Kind, cluster.Ref)) *rivalry {
	return &rivalry{managedBy: managedBy, found: found, seen: map[trace]int64{}}
}

func (r *rivalry) observe(object cluster.APIObject, news live.EventType) {
	for _, entry := range object.GetManagedFields() {
		if entry.Manager != stockManager || entry.Time == nil || entry.FieldsV1 == nil {
			continue
		}
		// The same program holds the autoscaler and the garbage collector, which write neither of these.
		t := trace{object.GetUID(), cluster.KindOf(object)}
		managed := false
		switch entry.Subresource {
		case "status":
			managed = r.managedBy.Manages(object)
		case "":
			// A write to the replicas of a Deployment's ReplicaSet is the Deployment controller's.
			t.kind = cluster.KindDeployment
			managed = r.managedBy.ManagesDeploymentOf(object) && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:replicas"`))
		}
		if managed && r.note(t, entry.Time.Unix(), news) {
			r.found(t.kind, cluster.RefOf(object))
		}
	}
}

// note reports whether a trace is newer than it was when last seen.
func (r *rivalry) note(t trace, at int64, news live.EventType) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	before := r.seen[t]
	if r.seen[t] = at; news == live.Deleted {
		delete(r.seen, t)
	}
	return news == live.Changed && at > before
}

// giveWay stops managing a kind for as long as the process lasts. Two controllers would undo each other's work without end.
// The workloads with steps that it managed until then each get a warning.
func (s *server) giveWay(ctx context.Context, managedBy registry.ManagedBy, kind cluster.Kind, sign cluster.Ref) {
	name := registry.ControllerFor(kind)
	s.mutex.Lock()
	known := slices.Contains(s.yielded, name)
	if !known {
		s.yielded = append(s.yielded, name)
	}
	s.mutex.Unlock()
	if known {
		return
	}
	s.notify()
	s.metrics.yielded.WithLabelValues(kind.String()).Set(1)
	mend := fmt.Sprintf("add -%s to the --controllers flag of %s, and restart Muster", name, stockManager)
	s.Log.Error("Stock's controller is running too, so Muster has stopped managing this kind", "kind", kind.String(), "namespace", sign.Namespace, "seenOn", sign.String(), "mend", mend)

	reports, err := query.Rollouts(ctx, s.client, "")
	for _, report := range reports {
		hasSteps := report.Policy.Given || report.Status.Tracked()
		if report.Ref.Kind != kind || !managedBy.Manages(report.Object) || !hasSteps {
			continue
		}
		event := effect.Warning(report.Object, "StockControllerRunning",
			fmt.Sprintf("Stock's %s controller is running, and takes every release to 100%%, even one that is paused, held or aborted. To end that, %s", kind, mend))
		event.Source = "muster"
		err = cmp.Or(err, s.client.Record(ctx, event))
	}
	if err != nil && ctx.Err() == nil {
		s.Log.Warn("Could not warn the workloads with steps", "err", err)
	}
}
