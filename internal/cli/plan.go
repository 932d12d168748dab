package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/scheduler"
)

func newPlan(plugins []scheduler.Registration) *cobra.Command {
	p := newSimulatingCommand(&cobra.Command{
		Use:   "plan",
		Short: "Predict what a rollout, a node drain, an upgrade or the loss of a zone will do",
		Long: "Predict what a change will do, by running the controllers and the scheduler on a copy of a cluster.\n" +
			"The copy comes from the current cluster, from a snapshot, or from empty nodes. This command works on\n" +
			"any cluster, and changes nothing.\n\n" +
			"Exit status: 0 the change completes, 1 error, 3 it gets stuck or a --fail-on condition applies.",
		Example: "  muster plan -f web.yaml\n" +
			"  helm template shop ./chart | muster plan -f - --helm-release shop --snapshot production.json -o markdown\n" +
			"  muster plan --lose-zone zone-a --fail-on downtime\n" +
			"  muster plan --drain-selector pool=old --max-parallel 2 --add-nodes 6 --like new-0\n" +
			"  muster plan --upgrade pool=general --max-surge 2",
		Args: cobra.NoArgs,
	}, plugins, (*plan.Request).AddFlags)
	getFailOn := addChoicesFlag(p.Command, "fail-on", "also exit with status 3 on these warnings", plan.Concerns)
	for _, flag := range []string{"lose-node", "drain"} {
		completeFlag(p.Command, flag, p.target.completeNames(cluster.KindNode))
	}
	completeFlag(p.Command, "restart", p.target.completeRefs(plan.RestartableKinds()))
	completeFlag(p.Command, "allow-downtime", p.target.completeRefs(plan.KindsWithDowntime()))

	p.RunE = func(*cobra.Command, []string) error {
		failOn, err := getFailOn()
		if err != nil {
			return err
		}
		report, err := runPlan(p)
		if err != nil {
			return err
		}
		report.FailedOn = slices.DeleteFunc(failOn, func(concern plan.Concern) bool { return !report.Has(concern) })
		err = printReport(p, report, struct {
			SchemaVersion int `json:"schemaVersion"`
			*plan.Report
		}{schemaVersion, report})
		if err == nil && (report.Verdict != plan.OK || len(report.FailedOn) > 0) {
			return &exitStatusError{status: exitStuck}
		}
		return err
	}
	return p.Command
}

func runPlan(p *simulatingCommand) (*plan.Report, error) {
	progress := newProgressReporter(p.Command)
	defer progress.clear()
	if err := p.prepare(progress); err != nil {
		return nil, err
	}
	p.request.Progress = func(try int, elapsed time.Duration) {
		if elapsed > 0 || try > 1 {
			p.collectOften()
		}
		if progress.due() {
			progress.show("Planning: try %d is at %s", try, text.Duration(elapsed.Round(time.Second)))
		}
	}
	return plan.Run(p.Context(), p.request)
}
