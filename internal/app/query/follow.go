package query

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

const (
	// The poll interval starts short, so that a quick rollout is reported promptly, and grows by a tenth at each
	// poll.
	initialPollInterval = 50 * time.Millisecond
	maxPollInterval     = 500 * time.Millisecond
	// idleFactor is the minimum ratio of the wait after a poll to the time that the poll took. It limits the load
	// on a large or slow cluster.
	idleFactor = 4
	// maxReportAge is how long a report is reused while its workload's resourceVersion is unchanged. The
	// revisions and pods can change even though the workload does not.
	maxReportAge = 2 * time.Second
)

// FollowRollouts polls the workloads until none is Running or ctx ends, and returns the last report on each,
// in the order of workloads. It calls show after every poll, always with the same slice. A workload that has
// stopped Running is not read again. A workload that is deleted, or that the user may not read, is reported as
// Failed. Other errors are retried.
func FollowRollouts(
	ctx context.Context, client *live.Client, workloads []cluster.Ref, show func([]status.Report),
) []status.Report {
	reports := make([]status.Report, len(workloads))
	reads := make([]lastRead, len(workloads))
	for i, ref := range workloads {
		reports[i] = status.Unread(ref, status.Running, "")
	}
	for interval := initialPollInterval; ; interval = min(interval+interval/10, maxPollInterval) {
		start := time.Now()
		anyRunning := false
		for i := range reports {
			if reports[i].Outcome == status.Running {
				reads[i].refresh(ctx, client, &reports[i])
			}
			anyRunning = anyRunning || reports[i].Outcome == status.Running
		}
		if ctx.Err() != nil {
			return reports
		}
		show(reports)
		if !anyRunning {
			return reports
		}
		select {
		case <-ctx.Done():
			return reports
		case <-time.After(max(interval, idleFactor*time.Since(start))):
		}
	}
}

// lastRead records when a workload's report was built, and from which resourceVersion. The zero value makes
// the next refresh build a new report.
type lastRead struct {
	resourceVersion string
	at              time.Time
}

// refresh reads the workload, and updates the report unless it can be reused.
func (l *lastRead) refresh(ctx context.Context, client *live.Client, report *status.Report) {
	object, err := client.Do(ctx, new(effect.Read(report.Ref)))
	var fresh status.Report
	if err == nil {
		unchanged := object.GetResourceVersion() == l.resourceVersion
		if unchanged && time.Since(l.at) < maxReportAge && !report.Unobserved {
			return
		}
		fresh, err = readRevisions(ctx, client, object)
	}
	*l = lastRead{}
	switch {
	case ctx.Err() != nil:
		// The caller has timed out or was interrupted, and gets the previous report.
	case apierrors.IsNotFound(err):
		*report = status.Unread(report.Ref, status.Failed, "it was deleted")
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		*report = status.Unread(report.Ref, status.Failed, err.Error())
	case err != nil:
		report.Text = "cannot be read, trying again: " + err.Error()
		report.MarkUnobserved()
	default:
		*report = fresh
		*l = lastRead{resourceVersion: object.GetResourceVersion(), at: time.Now()}
	}
}
