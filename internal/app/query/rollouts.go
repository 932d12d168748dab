package query

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// Polling starts quickly, for the rollouts that end at once, and then eases off.
const (
	initialPollInterval = 50 * time.Millisecond
	maxPollInterval     = 500 * time.Millisecond
	// maxReportAge is how long a report stands while its workload has not changed.
	maxReportAge = 2 * time.Second
	// idleFactor keeps the share of time spent reading small, on a large or slow cluster.
	idleFactor = 4
)

// Rollout reports on one workload.
func Rollout(ctx context.Context, client *live.Client, ref cluster.Ref) (status.Report, error) {
	object, err := client.Do(ctx, new(effect.Read(ref)))
	if err != nil {
		return status.Report{}, err
	}
	return readRevisions(ctx, client, object)
}

func readRevisions(ctx context.Context, client *live.Client, object cluster.APIObject) (status.Report, error) {
	view := cluster.NewView()
	adapter := registry.AdapterFor(cluster.KindOf(object))
	scope := live.Scope{Namespace: object.GetNamespace(), Labels: workload.Selector(adapter.Spec(object).Selector).String()}
	if err := client.Load(ctx, view, scope, adapter.RevisionKinds()...); err != nil {
		return status.Report{}, err
	}
	return status.Of(view, object, time.Now()), nil
}

// Rollouts reports on the workloads of a namespace, or of all for "".
func Rollouts(ctx context.Context, client *live.Client, namespace string) ([]status.Report, error) {
	view, scope := cluster.NewView(), live.Scope{Namespace: namespace}
	if err := client.Load(ctx, view, scope, reportKinds()...); err != nil {
		return nil, err
	}
	var reports []status.Report
	for _, object := range workload.All(view) {
		reports = append(reports, status.Of(view, object, time.Now()))
	}
	return reports, nil
}

// reportKinds lists the kinds that Rollouts reads: the workloads, and then what their revisions need.
func reportKinds() []cluster.Kind {
	kinds := workload.RolloutKinds()
	for _, owner := range workload.RolloutKinds() {
		for _, kind := range registry.AdapterFor(owner).RevisionKinds() {
			if !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

// lastRead is a workload as last read.
type lastRead struct {
	resourceVersion string
	at              time.Time
}

// FollowRollouts shows the reports on the workloads again and again, until none is Running or
// ctx ends, and returns the last. One that is no longer Running is not read again.
func FollowRollouts(ctx context.Context, client *live.Client, workloads []cluster.Ref, show func([]status.Report)) []status.Report {
	reports, seen := make([]status.Report, len(workloads)), make([]lastRead, len(workloads))
	for i, ref := range workloads {
		reports[i] = status.Unread(ref, status.Running, "")
	}
	for delay := initialPollInterval; ; delay = min(delay+delay/10, maxPollInterval) {
		start, running := time.Now(), false
		for i := range reports {
			if reports[i].Outcome == status.Running {
				seen[i].refresh(ctx, client, &reports[i])
			}
			running = running || reports[i].Outcome == status.Running
		}
		if ctx.Err() != nil {
			return reports
		}
		if show(reports); !running {
			return reports
		}
		select {
		case <-ctx.Done():
			return reports
		case <-time.After(max(delay, idleFactor*time.Since(start))):
		}
	}
}

func (f *lastRead) refresh(ctx context.Context, client *live.Client, report *status.Report) {
	object, err := client.Do(ctx, new(effect.Read(report.Ref)))
	if err == nil && object.GetResourceVersion() == f.resourceVersion && time.Since(f.at) < maxReportAge && !report.Unobserved {
		return
	}
	var fresh status.Report
	if err == nil {
		fresh, err = readRevisions(ctx, client, object)
	}
	switch *f = (lastRead{}); {
	case ctx.Err() != nil:
	case apierrors.IsNotFound(err):
		*report = status.Unread(report.Ref, status.Failed, "it was deleted")
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		*report = status.Unread(report.Ref, status.Failed, err.Error())
	case err != nil:
		report.Text = "cannot be read, trying again: " + err.Error()
		report.MarkUnobserved()
	default:
		*report, *f = fresh, lastRead{object.GetResourceVersion(), time.Now()}
	}
}
