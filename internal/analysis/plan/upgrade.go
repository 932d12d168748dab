package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/autoscaling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// This file has what the two models of an upgrade share: model_upgrade.go, and model_drift.go for Karpenter's nodes.

// resolveUpgrade divides the selected nodes between the two.
func (c *change) resolveUpgrade(b *Baseline) error {
	if c.scenario.Upgrade == "" {
		if c.scenario.MaxSurge != 0 {
			return errors.New("--max-surge goes with --upgrade")
		}
		return nil
	}
	names, err := b.selectNodes("--upgrade", c.scenario.Upgrade)
	if err != nil {
		return err
	}
	for _, name := range names {
		pool := b.start.Get(cluster.NodeRef(name)).GetLabels()[autoscaling.NodePoolLabel]
		switch {
		case slices.Contains(c.drained, name):
			return fmt.Errorf("--upgrade: %s cannot be both upgraded and left drained", name)
		case b.nodePool(pool) != nil:
			c.drifted = append(c.drifted, name)
		default:
			c.upgraded = append(c.upgraded, name)
		}
	}
	if len(c.upgraded) == 0 && (c.scenario.MaxSurge > 0 || c.scenario.MaxParallel > 0 && len(c.drained) == 0) {
		return errors.New("--upgrade: Karpenter replaces these nodes at the pace of their NodePools' disruption budgets, " +
			"so --max-surge and --max-parallel do not apply; to try another budget, give the NodePool with -f")
	}
	return nil
}

func (c *change) describeUpgrade() (parts []string) {
	if len(c.upgraded) > 0 {
		phrase := "upgrade " + text.Count(len(c.upgraded), "node") + " in place"
		parallel := c.scenario.maxParallel()
		if surge := c.scenario.MaxSurge; surge > 0 {
			phrase = fmt.Sprintf("upgrade %s with a surge of %d", text.Count(len(c.upgraded), "node"), surge)
			parallel = min(parallel, surge)
		}
		if len(c.upgraded) > 1 {
			phrase += fmt.Sprintf(", %d at a time", parallel)
		}
		parts = append(parts, phrase)
	}
	if len(c.drifted) > 0 {
		parts = append(parts, "have Karpenter replace "+text.Count(len(c.drifted), "node"))
	}
	return parts
}

// addUpgrade counts one node of an upgrade, whose drain the report has already. seconds is when it was finished, if it was.
func (r *Report) addUpgrade(drain *Drain, isFinished bool, seconds float64) {
	if r.Upgrade == nil {
		r.Upgrade = &Upgrade{Outcome: Complete}
	}
	upgrade := r.Upgrade
	drain.isForUpgrade = true
	upgrade.Nodes++
	if isFinished {
		upgrade.Upgraded++
		upgrade.Seconds = max(upgrade.Seconds, seconds)
		r.Seconds = max(r.Seconds, seconds)
		return
	}
	upgrade.Outcome = Stuck
	r.Verdict = GetsStuck
	if upgrade.StopsAt == "" && drain.Why != nil && r.Settled {
		upgrade.StopsAt = drain.Node
		upgrade.Reason = drain.Why.Reason
	}
}
