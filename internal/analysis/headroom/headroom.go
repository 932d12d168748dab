// Package headroom asks how much room a cluster has left: how full each pool is in each zone, and how many more replicas
// of each workload would run. Start with [Run]. The search for those replicas is plan.Baseline.MoreReplicas.
package headroom

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Request is a cluster, with an optional change to make first.
type Request struct {
	// The Progress of this request is not used.
	plan.Request
	// Only narrows the workloads to its namespace, unless that is "", and to one workload, unless its name is "".
	Only cluster.Ref
	// UpTo is how many more replicas are looked for. If it is zero, that depends on the number of workloads.
	UpTo int
	// PoolLabel names each node's pool. If it is "", the labels of Karpenter and of the providers do.
	PoolLabel string
	// OnProgress is called after each workload. It must not be nil. No two calls overlap.
	OnProgress func(done, total int)
}

// Report is the result of Run. Scripts depend on its JSON, which docs/headroom.md describes.
type Report struct {
	plan.Survey
	// Pools has an entry for each pool in each zone, sorted by pool and then by zone.
	Pools []*Pool `json:"pools"`
	// Workloads has the one with the least room first. It is never nil.
	Workloads []*Workload `json:"workloads"`
}

// Workload says how far one workload could grow, if no other did.
type Workload struct {
	plan.ObjectName
	Replicas int `json:"replicas"`
	plan.Room
	// LimitedBy is the code of what stops the next replica, and Message describes that. Both are empty if AtLeast is set.
	LimitedBy why.Code `json:"limitedBy"`
	Message   string   `json:"message,omitempty"`
	// HPAMax is the maxReplicas of its HorizontalPodAutoscaler, or zero.
	HPAMax int `json:"hpaMax,omitempty"`
}

// Run measures the cluster as the change leaves it.
func Run(ctx context.Context, request Request) (*Report, error) {
	request.Progress = func(int, time.Duration) {}
	baseline, change, err := plan.NewBaseline(request.Request).After(ctx, request.Scenario)
	if err != nil {
		return nil, err
	}
	if err := request.checkPoolLabel(baseline.Start()); err != nil {
		return nil, err
	}
	refs := listWorkloads(baseline, request.Only)
	upTo := cmp.Or(request.UpTo, defaultUpTo(len(refs), baseline.HasNodeAutoscaler()))
	hpaMaximums := baseline.HPAMaximums()
	report := &Report{Survey: plan.NewSurvey(change), Pools: sumPools(baseline.Start(), &request)}
	report.Workloads = make([]*Workload, len(refs))
	measure := func(ctx context.Context, i int) error {
		room, err := baseline.MoreReplicas(ctx, refs[i], upTo)
		if err != nil {
			return err
		}
		replicas := *cluster.Replicas(baseline.Start().Get(refs[i]))
		w := &Workload{ObjectName: plan.NameOf(refs[i]), Replicas: int(replicas), Room: *room, HPAMax: int(hpaMaximums[refs[i]])}
		w.nameLimit()
		report.Workloads[i] = w
		return nil
	}
	done := 0
	onDone := func() {
		done++
		request.OnProgress(done, len(refs))
	}
	if err := baseline.ForEach(ctx, len(refs), measure, onDone); err != nil {
		return nil, err
	}
	for _, w := range report.Workloads {
		report.AddDoubts(w.Doubts)
	}
	slices.SortStableFunc(report.Workloads, func(a, b *Workload) int {
		return cmp.Or(cmp.Compare(a.More, b.More), cmp.Compare(a.InFreeRoom, b.InFreeRoom))
	})
	return report, nil
}

// defaultUpTo keeps the pods that all the searches create together to about the number in the largest cluster.
func defaultUpTo(workloads int, hasNodeAutoscaler bool) int {
	const podsInAll, least = 200_000, 100
	upTo := 10_000
	if hasNodeAutoscaler {
		// It may have no limit, and a new node takes much longer to simulate than a new pod.
		upTo = 1000
	}
	for upTo > least && upTo*workloads > podsInAll {
		upTo /= 10
	}
	return upTo
}

// listWorkloads leaves out the ReplicaSets that another workload, such as a Deployment, resizes.
func listWorkloads(baseline *plan.Baseline, only cluster.Ref) (refs []cluster.Ref) {
	if only.Name != "" {
		return []cluster.Ref{only}
	}
	for _, kind := range plan.ScalableKinds() {
		for _, object := range baseline.Start().Of(kind) {
			isRevision := kind == cluster.KindReplicaSet && cluster.ControllerOf(object) != nil
			isInScope := only.Namespace == "" || object.GetNamespace() == only.Namespace
			if isInScope && !isRevision && object.GetDeletionTimestamp() == nil {
				refs = append(refs, cluster.RefOf(object))
			}
		}
	}
	slices.SortFunc(refs, cluster.Ref.Compare)
	return refs
}

// nameLimit prefers what an autoscaler says, because full nodes would otherwise be no limit.
func (w *Workload) nameLimit() {
	if w.Why == nil {
		return
	}
	w.LimitedBy = why.Unknown
	w.Message = w.Why.Summary
	if limit := cmp.Or(w.Why.Find(why.AutoscalerLimit, why.UnknownNodeSize), w.Why.RootCause()); limit != nil {
		w.LimitedBy = limit.Code
		w.Message = limit.Text
		if limit.Code == why.NoRoom && len(limit.Notes) > 0 {
			// The note is about the node that comes closest.
			w.Message += "; " + limit.Notes[0]
		}
	}
}
