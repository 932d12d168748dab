package progress

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/effect"
	"github.com/muster-k8s/muster/internal/live"
)

// Polling starts quickly, for the rollouts that end at once, and then eases off.
const (
	firstPoll = 50 * time.Millisecond
	lastPoll  = 500 * time.Millisecond
	// freshFor is how long a report stands while its workload has not changed.
	freshFor = 2 * time.Second
	// restFactor keeps the share of time spent reading small, on a large or slow cluster.
	restFactor = 4
)

// partsOf lists the kinds that a report on a workload reads.
func partsOf(kind cluster.Kind) []cluster.Kind {
	if kind == cluster.KindDeployment {
		return []cluster.Kind{cluster.KindReplicaSet}
	}
	return []cluster.Kind{cluster.KindControllerRevision, cluster.KindPod}
}

// Read reports on one workload.
func Read(ctx context.Context, client *live.Client, ref cluster.Ref) (Report, error) {
	object, err := client.Do(ctx, new(effect.Read(ref)))
	if err != nil {
		return Report{}, err
	}
	return readParts(ctx, client, object)
}

func readParts(ctx context.Context, client *live.Client, object cluster.APIObject) (Report, error) {
	view := cluster.NewView()
	scope := live.Scope{Namespace: object.GetNamespace(), Labels: workload.Selector(workload.SpecOf(object).Selector).String()}
	if err := client.Load(ctx, view, scope, partsOf(cluster.KindOf(object))...); err != nil {
		return Report{}, err
	}
	return Of(view, object, time.Now()), nil
}

// ReadAll reports on the workloads of a namespace, or of all for "".
func ReadAll(ctx context.Context, client *live.Client, namespace string) ([]Report, error) {
	view, scope := cluster.NewView(), live.Scope{Namespace: namespace}
	if err := client.Load(ctx, view, scope, cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindDaemonSet,
		cluster.KindReplicaSet, cluster.KindControllerRevision, cluster.KindPod); err != nil {
		return nil, err
	}
	var reports []Report
	for _, object := range workload.All(view) {
		reports = append(reports, Of(view, object, time.Now()))
	}
	return reports, nil
}

// followed is a workload as last read.
type followed struct {
	version string
	at      time.Time
}

// Follow shows the reports on the workloads again and again, until none is Running or
// ctx ends, and returns the last. One that is no longer Running is not read again.
func Follow(ctx context.Context, client *live.Client, workloads []cluster.Ref, show func([]Report)) []Report {
	reports, seen := make([]Report, len(workloads)), make([]followed, len(workloads))
	for i, ref := range workloads {
		reports[i] = Report{Ref: ref, Outcome: Running, Unobserved: true}
	}
	for delay := firstPoll; ; delay = min(delay+delay/10, lastPoll) {
		start, running := time.Now(), false
		for i := range reports {
			if reports[i].Outcome == Running {
				seen[i].refresh(ctx, client, &reports[i])
			}
			running = running || reports[i].Outcome == Running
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
		case <-time.After(max(delay, restFactor*time.Since(start))):
		}
	}
}

func (f *followed) refresh(ctx context.Context, client *live.Client, report *Report) {
	object, err := client.Do(ctx, new(effect.Read(report.Ref)))
	if err == nil && object.GetResourceVersion() == f.version && time.Since(f.at) < freshFor && !report.Unobserved {
		return
	}
	var fresh Report
	if err == nil {
		fresh, err = readParts(ctx, client, object)
	}
	switch *f = (followed{}); {
	case ctx.Err() != nil:
	case apierrors.IsNotFound(err):
		*report = Report{Ref: report.Ref, Outcome: Failed, Text: "it was deleted", Unobserved: true}
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		*report = Report{Ref: report.Ref, Outcome: Failed, Text: err.Error(), Unobserved: true}
	case err != nil:
		report.Text, report.Unobserved = "cannot be read, trying again: "+err.Error(), true
	default:
		*report, *f = fresh, followed{object.GetResourceVersion(), time.Now()}
	}
}
