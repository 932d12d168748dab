package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/autoscaling"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

const (
	// maxMoreNodes is the most nodes that a report recommends.
	maxMoreNodes = autoscaling.MaxNodes
	// maxGrowthRounds limits how often a count that proves too low is raised.
	maxGrowthRounds = 12
)

// nodeCounts has a number of nodes for each of a change's nodeTemplates.
type nodeCounts []int

// stuckSet has the workloads that are stuck, and the nodes whose drains are.
type stuckSet map[cluster.Ref]bool

func stuckIn(report *Report) stuckSet {
	stuck := stuckSet{}
	for _, w := range report.Workloads {
		if w.Outcome == Stuck {
			stuck[w.ref] = true
		}
	}
	for _, drain := range report.Drains {
		if drain.Outcome == Stuck {
			stuck[cluster.NodeRef(drain.Node)] = true
		}
	}
	return stuck
}

func (s stuckSet) isWithin(other stuckSet) bool {
	for ref := range s {
		if !other[ref] {
			return false
		}
	}
	return true
}

// nodeSearch finds the nodes to add to a stuck change. It believes only fresh plans that have the nodes from the
// start, because pods are then placed otherwise than if the nodes arrive once the change is stuck. Such a plan is
// costly, so the search starts from an estimate that is usually right.
type nodeSearch struct {
	baseline *Baseline
	change   *change
	// counts are the nodes so far, and stuck is what is stuck with them in any try.
	counts nodeCounts
	stuck  stuckSet
	// tooFew has the counts that have failed, as text.
	tooFew map[string]bool
	// hardestTry is the try that failed last. It runs first, since one failure is enough to reject a count.
	hardestTry int
}

// recommendNodes fills in a report's MoreNodes and StuckWithMoreNodes, unless no nodes would free anything. estimate
// comes from estimateMoreNodes.
func (b *Baseline) recommendNodes(ctx context.Context, c *change, report *Report, estimate nodeCounts) error {
	if sum(estimate) == 0 {
		return nil
	}
	search := &nodeSearch{baseline: b, change: c, counts: estimate, tooFew: map[string]bool{}}
	enough, err := search.grow(ctx)
	if err != nil || !enough || stuckIn(report).isWithin(search.stuck) {
		return err
	}
	if err := search.shrink(ctx); err != nil {
		return err
	}
	for _, added := range search.additions(search.counts) {
		report.MoreNodes = append(report.MoreNodes, MoreNodes{added.count, added.like.Name})
	}
	for _, ref := range slices.SortedFunc(maps.Keys(search.stuck), compareRefs) {
		report.StuckWithMoreNodes = append(report.StuckWithMoreNodes, NameOf(ref))
	}
	return nil
}

// grow raises the counts until no further node would take a pod in any try. Whatever is stuck then has another cause.
func (n *nodeSearch) grow(ctx context.Context) (enough bool, err error) {
	for round := 0; round < maxGrowthRounds && sum(n.counts) <= maxMoreNodes; round++ {
		missing, err := n.findMissing(ctx)
		if err != nil {
			return false, err
		}
		if sum(missing) == 0 {
			return true, nil
		}
		// A rollout that has been held shows only the next few of the pods that it lacks, so the steps get larger.
		factor := 1 << max(round-1, 0)
		for i, count := range missing {
			n.counts[i] += count * factor
		}
	}
	return false, nil
}

// findMissing plans with the present counts, and returns the estimate of the first try that could use more nodes.
func (n *nodeSearch) findMissing(ctx context.Context) (nodeCounts, error) {
	n.stuck = stuckSet{}
	for _, try := range n.tries(n.counts) {
		simulation, report, err := n.plan(ctx, n.counts, try)
		if err != nil {
			return nil, err
		}
		maps.Copy(n.stuck, stuckIn(report))
		missing, err := simulation.estimateMoreNodes(report)
		if err != nil || sum(missing) > 0 {
			n.hardestTry = try
			return missing, err
		}
	}
	return nil, nil
}

// shrink lowers the counts until taking away any one node gets something else stuck.
func (n *nodeSearch) shrink(ctx context.Context) error {
	// Fewer nodes of one type can change what another type is needed for, so the types are visited until none changes.
	for before := 0; before != sum(n.counts); {
		before = sum(n.counts)
		for i := range slices.Backward(n.counts) {
			if err := n.shrinkType(ctx, i); err != nil {
				return err
			}
		}
	}
	return nil
}

// shrinkType takes away nodes of one type, in steps that double until one fails, and then halve.
func (n *nodeSearch) shrinkType(ctx context.Context, i int) error {
	hasFailed := false
	for step := 1; step > 0 && n.counts[i] > 0; {
		step = min(step, n.counts[i])
		fewer := slices.Clone(n.counts)
		fewer[i] -= step
		adopted, err := n.adoptIfEnough(ctx, fewer)
		if err != nil {
			return err
		}
		hasFailed = hasFailed || !adopted
		if hasFailed {
			step /= 2
		} else {
			step *= 2
		}
	}
	return nil
}

// adoptIfEnough replaces the present counts, unless something more is stuck with the new ones in any try.
func (n *nodeSearch) adoptIfEnough(ctx context.Context, counts nodeCounts) (adopted bool, err error) {
	key := fmt.Sprint(counts)
	// The plan without any more nodes is the one that the report is about.
	if sum(counts) == 0 || n.tooFew[key] {
		return false, nil
	}
	stuck := stuckSet{}
	for _, try := range n.tries(counts) {
		_, report, err := n.plan(ctx, counts, try)
		if err != nil {
			return false, err
		}
		maps.Copy(stuck, stuckIn(report))
		if !stuck.isWithin(n.stuck) {
			n.tooFew[key] = true
			n.hardestTry = try
			return false, nil
		}
	}
	n.counts = counts
	n.stuck = stuck
	return true, nil
}

// tries returns every try of the plan with the given counts, starting with the hardest.
func (n *nodeSearch) tries(counts nodeCounts) (tries []int) {
	total := n.baseline.triesFor(n.changeWith(counts))
	for i := range total {
		tries = append(tries, (n.hardestTry+i)%total)
	}
	return tries
}

// changeWith returns the change as it would be with the counts appended to its --add-nodes flags.
func (n *nodeSearch) changeWith(counts nodeCounts) *change {
	extended := *n.change
	extended.additions = slices.Concat(n.change.additions, n.additions(counts))
	return &extended
}

// plan runs one try of the change with more nodes.
func (n *nodeSearch) plan(ctx context.Context, counts nodeCounts, try int) (*simulation, *Report, error) {
	simulation, err := n.baseline.startSimulation(ctx, try, true)
	if err != nil {
		return nil, nil, err
	}
	report, err := simulation.run(n.changeWith(counts))
	return simulation, report, err
}

func (n *nodeSearch) additions(counts nodeCounts) (additions []addition) {
	for i, template := range n.change.nodeTemplates() {
		if counts[i] > 0 {
			additions = append(additions, addition{counts[i], template})
		}
	}
	return additions
}
