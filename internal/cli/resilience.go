package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/resilience"
	"github.com/muster-k8s/muster/scheduler"
)

func newResilience(plugins []scheduler.Registration) *cobra.Command {
	p := newSimulatingCommand(&cobra.Command{
		Use:   "resilience",
		Short: "Find what the loss of a node or a zone, a drain or a restart would hurt",
		Long: "Plan the loss of each node and each zone, the drain of each node, the restart of each workload, and every\n" +
			"HorizontalPodAutoscaler at its maximum. Rank the results by harm, with a cause and a fix for each. With -f,\n" +
			"also show what that change makes better or worse. This command works on any cluster, and changes nothing.\n\n" +
			"Exit status: 0 done, 1 error, 3 a --fail-on condition applies, or the change itself gets stuck.",
		Example: "  muster resilience --node-removed-after 2m\n" +
			"  muster resilience --snapshot production.json -f web.yaml --fail-on worse\n" +
			"  muster resilience --scenarios lose-node,drain --fail-on downtime,stuck -o html >resilience.html",
		Args: cobra.NoArgs,
	}, plugins, func(request *plan.Request, flags *pflag.FlagSet) {
		request.AddCommonFlags(flags)
		request.AddHarmFlags(flags)
	})
	getFailOn := addChoicesFlag(p.Command, "fail-on", "exit with status 3 on these results", resilience.Concerns)
	getKinds := addChoicesFlag(p.Command, "scenarios", "try only these", resilience.Kinds)
	completeFlag(p.Command, "allow-downtime", p.target.completeRefs(plan.KindsWithDowntime()))

	p.RunE = func(*cobra.Command, []string) error {
		failOn, err := getFailOn()
		if err != nil {
			return err
		}
		kinds, err := getKinds()
		if err != nil {
			return err
		}
		hasChange := p.getSource().IsSet() || len(p.request.Delete)+len(p.request.Scale)+len(p.request.AddNodes) > 0
		if slices.Contains(failOn, resilience.ConcernWorse) && !hasChange {
			return errors.New("--fail-on worse needs a change to compare; give one with -f")
		}
		report, err := runResilience(p, kinds)
		if err != nil {
			return err
		}
		report.FailedOn = slices.DeleteFunc(failOn, func(concern resilience.Concern) bool { return !report.Has(concern) })
		err = printReport(p, report, struct {
			SchemaVersion int `json:"schemaVersion"`
			*resilience.Report
		}{schemaVersion, report})
		if err == nil && (report.ChangeVerdict == plan.GetsStuck || len(report.FailedOn) > 0) {
			return &exitStatusError{status: exitStuck}
		}
		return err
	}
	return p.Command
}

func runResilience(p *simulatingCommand, kinds []resilience.Kind) (*resilience.Report, error) {
	progress := newProgressReporter(p.Command)
	defer progress.clear()
	if err := p.prepare(progress); err != nil {
		return nil, err
	}
	request := resilience.Request{Request: p.request, Kinds: kinds, OnProgress: progress.counter("scenarios")}
	return resilience.Run(p.Context(), request)
}
