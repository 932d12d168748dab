package plan

import (
	"context"
	"maps"
	"runtime"
	"sync"

	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

const (
	// Unless the request gives a number, a plan has between fewestTries and mostTries. Within those, it has as many as
	// keep the pods and nodes of all its tries under objectsForTries.
	fewestTries     = 3
	mostTries       = 48
	objectsForTries = 6000
	// mostParallelTries leaves the other cores of a large machine to its user.
	mostParallelTries = 4
)

// triesFor returns how many times a change is simulated, unless the first try leaves nothing to chance.
func (b *Baseline) triesFor(c *change) int {
	if b.tries > 0 {
		return b.tries
	}
	if c.isEmpty() {
		return fewestTries
	}
	objects := 1 + len(b.nodes) + len(b.start.Of(cluster.KindPod))
	for _, e := range c.edits {
		if cluster.KindOf(e.APIObject) == cluster.KindDaemonSet {
			objects += len(b.nodes)
		}
		objects += int(ptr.Deref(cluster.Replicas(e.APIObject), 1))
	}
	for _, added := range c.additions {
		objects += added.count
	}
	return min(max(objectsForTries/objects, fewestTries), mostTries)
}

// tryResults collects the tries of a change, in order.
type tryResults struct {
	reports []*Report
	worst   *Report
	// missingNodes is the result of estimateMoreNodes for the worst try.
	missingNodes nodeCounts
}

// finishedTry is a simulation that has run, with its report, or else an error.
type finishedTry struct {
	*simulation
	report *Report
	err    error
}

// runTries runs the first try alone, since it often shows that no other is needed. The others run several at a time. What
// they share is computed once and then only read, so the result does not depend on how many those are.
func (b *Baseline) runTries(ctx context.Context, c *change) (results tryResults, err error) {
	first := b.runTry(ctx, c, 0, true)
	isEnough := first.err == nil && b.tries == 0 && first.leavesNothingToChance(first.report)
	if err := results.add(first); err != nil || isEnough {
		return results, err
	}
	// Once a try has been cut off, each further one would take as long, to show as little.
	for next, total := 1, b.triesFor(c); next < total && !results.worst.warns(CutOff); {
		batch := make([]finishedTry, min(b.Parallelism(), total-next))
		var group sync.WaitGroup
		for i := range batch {
			own := *c
			own.brokenExplanations = maps.Clone(c.brokenExplanations)
			group.Go(func() { batch[i] = b.runTry(ctx, &own, next+i, i == 0) })
		}
		group.Wait()
		for i := 0; i < len(batch) && !results.worst.warns(CutOff); i++ {
			if err := results.add(batch[i]); err != nil {
				return results, err
			}
		}
		next += len(batch)
	}
	return results, nil
}

// Parallelism returns how many simulations may run at a time. A scheduler plugin from outside Muster is promised one goroutine.
func (b *Baseline) Parallelism() int {
	if len(b.config.Scheduler.Plugins) > 0 {
		return 1
	}
	return min(runtime.GOMAXPROCS(0), mostParallelTries, b.copiesThatFit())
}

func (b *Baseline) runTry(ctx context.Context, c *change, try int, showsProgress bool) (finished finishedTry) {
	finished.simulation, finished.err = b.startSimulation(ctx, try, showsProgress)
	if finished.err == nil {
		finished.report, finished.err = finished.run(c)
	}
	return finished
}

// add estimates the missing nodes for each try that is the worst so far. That continues its simulation, which need not be
// kept afterwards.
func (r *tryResults) add(try finishedTry) (err error) {
	if try.err != nil {
		return try.err
	}
	r.reports = append(r.reports, try.report)
	if r.worst == nil || try.report.isWorseThan(r.worst) {
		r.worst = try.report
		if try.change.seeksMoreNodes {
			r.missingNodes, err = try.estimateMoreNodes(try.report)
		}
	}
	return err
}
