// Package plan predicts what a change will do to a cluster, by running the deciders on the sim driver.
package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/manifest"
)

// DefaultHorizon is how far ahead a plan looks.
const DefaultHorizon = 7 * 24 * time.Hour

// Request is a cluster, and a change to it.
type Request struct {
	Start *snapshot.Snapshot
	// Service is what Muster runs there, and Config has the scheduler's configuration.
	Service registry.ManagedBy
	Config  registry.Config

	Manifests []manifest.Object
	// Namespace is for objects that name none. If it is Enforced, they may name no other.
	Namespace string
	Enforced  bool
	// DryRun, if set, has the cluster's own API server judge a workload. It returns nil if it may not ask.
	DryRun func(object cluster.APIObject, exists bool) (cluster.APIObject, error)

	LoseNodes, LoseZones, Drain []string
	DrainSelector               string
	MaxParallel                 int
	AddNodes                    int
	Like                        string

	// Tries is how many seeds are tried, from Seed on.
	Seed    uint64
	Tries   int
	Horizon time.Duration
	// Flags ends the commands that are suggested for an object.
	Flags func(cluster.Ref) string
	// Progress is told all the time which try is running, counting from 1, and how far it has come.
	Progress func(try int, elapsed time.Duration)
}

// AddFlags adds the flags that set the changes to nodes, and the tries.
func (r *Request) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&r.LoseNodes, "lose-node", nil, "a node that goes silent; repeatable")
	flags.StringSliceVar(&r.LoseZones, "lose-zone", nil, "a zone whose nodes all do; repeatable")
	flags.StringSliceVar(&r.Drain, "drain", nil, "a node to drain; repeatable")
	flags.StringVar(&r.DrainSelector, "drain-selector", "", "drain the nodes with these labels")
	flags.IntVar(&r.MaxParallel, "max-parallel", 1, "how many nodes are drained at a time")
	flags.IntVar(&r.AddNodes, "add-nodes", 0, "how many nodes to add first")
	flags.StringVar(&r.Like, "like", "", "the node whose size, labels and taints they have")
	flags.Uint64Var(&r.Seed, "seed", 1, "decides the tie-breaks")
	flags.IntVar(&r.Tries, "tries", 3, "how many seeds to try; the worst is reported")
	flags.DurationVar(&r.Horizon, "horizon", DefaultHorizon, "how far ahead to look")
}

// Run makes the plan. It reports the try that turned out worst.
func Run(ctx context.Context, request Request) (*Report, error) {
	c, err := resolve(&request)
	if err != nil {
		return nil, err
	}
	var reports []*Report
	for try := range request.Tries {
		t := newTrial(ctx, &request, c, try)
		report, err := t.run()
		if err != nil {
			return nil, err
		}
		if len(reports) == 0 || compareReports(report, slices.MaxFunc(reports, compareReports)) > 0 {
			if report.MoreNodes, err = t.findMoreNodes(report); err != nil {
				return nil, err
			}
		}
		reports = append(reports, report)
	}
	worst := slices.MaxFunc(reports, compareReports)
	worst.markTieBreaks(reports)
	worst.addWarnings()
	return worst, nil
}

// severity is what a try is judged by, the gravest first.
func (r *Report) severity() (harm [4]int) {
	for _, w := range r.Workloads {
		for i, holds := range []bool{w.Outcome == Stuck, w.Downtime, w.Preempted > 0} {
			harm[i] += int(workload.One(holds))
		}
		harm[3] += w.StartAvailable - w.MinAvailable
	}
	for _, drain := range r.Drains {
		harm[0] += int(workload.One(drain.Outcome == Stuck))
	}
	return harm
}

func compareReports(a, b *Report) int {
	first, second := a.severity(), b.severity()
	return slices.Compare(first[:], second[:])
}

// markTieBreaks marks what went otherwise in another try.
func (r *Report) markTieBreaks(tries []*Report) {
	type fate struct{ stuck, downtime, preempted bool }
	fateOf := func(w *Workload) fate { return fate{w.Outcome == Stuck, w.Downtime, w.Preempted > 0} }
	for _, other := range tries {
		fates := map[cluster.Ref]fate{}
		for _, w := range other.Workloads {
			fates[w.ref] = fateOf(w)
		}
		for _, w := range r.Workloads {
			w.TieBreak = w.TieBreak || fates[w.ref] != fateOf(w)
		}
		for i, drain := range r.Drains {
			drain.TieBreak = drain.TieBreak || drain.Outcome != other.Drains[i].Outcome
		}
		r.TieBreak = r.TieBreak || other.Verdict != r.Verdict
	}
}
func (r *Report) addWarnings() {
	var down, victims []string
	preempted := r.preemptedUnmodelled
	for _, w := range r.Workloads {
		if w.Downtime {
			down = append(down, r.nameOf(w.ref))
		}
		if w.Preempted > 0 {
			victims, preempted = append(victims, r.nameOf(w.ref)), preempted+w.Preempted
		}
	}
	if r.preemptedUnmodelled > 0 {
		victims = append(victims, "owners that are not modelled")
	}
	if preempted > 0 {
		r.Warnings = slices.Insert(r.Warnings, 0, Remark{Preemption, fmt.Sprintf("%s preempted, of %s", text.Plural(preempted, "1 pod is", fmt.Sprint(preempted, " pods are")), text.List(victims))})
	}
	if len(down) > 0 {
		r.Warnings = slices.Insert(r.Warnings, 0, Remark{Downtime, text.List(down) + text.Plural(len(down), " drops", " drop") + " to no available pod"})
	}
}
