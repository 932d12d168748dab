package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/analysis/headroom"
	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

func newHeadroom(plugins []scheduler.Registration) *cobra.Command {
	p := newSimulatingCommand(&cobra.Command{
		Use:   "headroom [KIND/NAME]",
		Short: "Show how full each pool is, and how many more replicas would run",
		Long: "Show requests against allocatable for each pool and zone. Scale up each workload in a simulation, and show\n" +
			"how many more replicas would run, and what stops the next one. It covers every namespace, unless -n names\n" +
			"one. With -f, it first makes that change. This command works on any cluster, and changes nothing.\n\n" +
			"Exit status: 0 done, 1 error, 3 the change itself gets stuck.",
		Example: "  muster headroom\n" +
			"  muster headroom deploy/web -n shop\n" +
			"  muster headroom --snapshot production.json --node-group eks.amazonaws.com/nodegroup=general:20",
		Args: cobra.MaximumNArgs(2),
	}, plugins, (*plan.Request).AddCommonFlags)
	var request headroom.Request
	p.Flags().IntVar(&request.UpTo, "up-to", 0,
		"how many more replicas to look for (default 100 to 10000, by the number of workloads)")
	p.Flags().StringVar(&request.PoolLabel, "pool-label", "", "the label that names a node's pool (default that of its provider)")
	allNamespaces := addAllNamespacesFlag(p.Command)
	p.ValidArgsFunction = p.target.completeRefs(plan.ScalableKinds())

	p.RunE = func(_ *cobra.Command, args []string) (err error) {
		if len(args) > 0 {
			request.Only, err = parseScalable(args)
		}
		if err != nil {
			return err
		}
		report, err := runHeadroom(p, request, *allNamespaces)
		if err != nil {
			return err
		}
		err = printReport(p, report, struct {
			SchemaVersion int `json:"schemaVersion"`
			*headroom.Report
		}{schemaVersion, report})
		if err == nil && report.ChangeVerdict == plan.GetsStuck {
			return &exitStatusError{status: exitStuck}
		}
		return err
	}
	return p.Command
}

// parseScalable also takes NAMESPACE/KIND/NAME, as the flags of a plan do.
func parseScalable(args []string) (cluster.Ref, error) {
	parts := strings.Split(strings.Join(args, "/"), "/")
	if len(parts) != 3 {
		return parseRef(args, plan.ScalableKinds())
	}
	ref, err := parseRef(parts[1:], plan.ScalableKinds())
	ref.Namespace = parts[0]
	return ref, err
}

func runHeadroom(p *simulatingCommand, request headroom.Request, allNamespaces bool) (*headroom.Report, error) {
	progress := newProgressReporter(p.Command)
	defer progress.clear()
	if err := p.prepare(progress); err != nil {
		return nil, err
	}
	if request.Only.Name != "" || p.target.namespace != "" && !allNamespaces {
		request.Only.Namespace = cmp.Or(request.Only.Namespace, p.request.Namespace)
	}
	request.Request = p.request
	request.OnProgress = progress.counter("workloads")
	return headroom.Run(p.Context(), request)
}
