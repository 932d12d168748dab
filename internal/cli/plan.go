package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/app/query"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/manifest"
	"github.com/muster-k8s/muster/scheduler"
)

type planCommand struct {
	*cobra.Command
	request      plan.Request
	target       *clusterFlags
	snapshotPath string
	nodes, zones int
	under        string
	failOn       []string
}

func newPlan(plugins []scheduler.Registration) *cobra.Command {
	p := &planCommand{Command: &cobra.Command{
		Use:   "plan",
		Short: "Predict what a rollout, a drain or a lost zone will do",
		Long: "Predict what a change will do, by running the controllers and the scheduler on a copy of a cluster: the\n" +
			"current one, a snapshot, or empty nodes. It works on any cluster, and changes nothing.\n\n" +
			"Exit status: 0 it settles, 1 error, 3 it gets stuck or meets --fail-on.",
		Example: "  muster plan -f web.yaml\n  helm template shop ./chart | muster plan -f - --snapshot production.json -o markdown\n" +
			"  muster plan --lose-zone zone-a --fail-on downtime\n  muster plan --drain-selector pool=old --max-parallel 2 --add-nodes 6 --like new-0",
		Args: cobra.NoArgs,
	}}
	flags, r := p.Flags(), &p.request
	p.target = addClusterFlags(p.Command)
	source, config, output := addSourceFlags(p.Command), addSchedulerConfigFlag(p.Command, plugins), addFormatFlag(p.Command, formatMarkdown, formatHTML)
	flags.StringVar(&p.snapshotPath, "snapshot", "", "start from a file of \"muster snapshot\" or \"kubectl get -o json|yaml\"; - is standard input")
	flags.IntVar(&p.nodes, "nodes", 0, "start from so many empty nodes")
	flags.IntVar(&p.zones, "zones", 3, "how many zones those are spread over")
	r.AddFlags(flags)
	flags.StringSliceVar(&p.failOn, "fail-on", nil, "also exit 3 on any of downtime, preemption, unmodelled")
	flags.StringVar(&p.under, "under", "", "stock or muster: whose controllers run the cluster (default what its Lease says)")
	completeFlag(p.Command, "fail-on", completeOneOf(plan.Concerns...))
	completeFlag(p.Command, "under", completeOneOf("stock", "muster"))
	for _, flag := range []string{"lose-node", "drain", "like"} {
		completeFlag(p.Command, flag, p.target.completeNames(cluster.KindNode))
	}
	p.MarkFlagsMutuallyExclusive("snapshot", "nodes")
	p.MarkFlagsRequiredTogether("add-nodes", "like")

	p.RunE = func(*cobra.Command, []string) (err error) {
		if err := p.validateFlags(source().Paths); err != nil {
			return err
		}
		if r.Config, err = config(); err == nil && source().IsSet() {
			r.Manifests, err = source().Read()
		}
		if err != nil {
			return err
		}
		report, err := p.run()
		if err != nil {
			return err
		}
		return p.print(report, *output)
	}
	return p.Command
}

func (p *planCommand) validateFlags(paths []string) error {
	r, given := &p.request, p.Flags().Changed
	for _, concern := range p.failOn {
		if !slices.Contains(plan.Concerns, plan.Concern(concern)) {
			return fmt.Errorf("--fail-on: %q is none of downtime, preemption, unmodelled", concern)
		}
	}
	for _, name := range []string{"nodes", "zones", "add-nodes", "max-parallel", "tries"} {
		if value, _ := p.Flags().GetInt(name); given(name) && (value < 1 || value > maxNodes) {
			return fmt.Errorf("--%s must be between 1 and %d", name, maxNodes)
		}
	}
	// A variable that a script left unset must not turn into a plan of something else.
	for _, name := range []string{"snapshot", "lose-node", "lose-zone", "drain", "drain-selector", "under"} {
		if value := p.Flags().Lookup(name).Value.String(); given(name) && strings.Trim(value, "[] ") == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	switch {
	case given("zones") && !given("nodes"):
		return errors.New("--zones goes with --nodes")
	case r.Horizon <= 0:
		return errors.New("--horizon must be above zero")
	case p.under != "" && p.under != "stock" && p.under != "muster":
		return errors.New("--under is stock or muster")
	case p.snapshotPath == "-" && slices.Contains(paths, "-"):
		return errors.New("standard input cannot be both the snapshot and the manifests")
	}
	return nil
}

func (p *planCommand) run() (*plan.Report, error) {
	r, m := &p.request, newProgressReporter(p.Command)
	defer m.clear()
	// Nearly all of a plan's memory stays in use to its end, and by default as much again would be garbage.
	tuneGC(40)
	r.Namespace, r.Enforced = cmp.Or(p.target.namespace, "default"), p.target.namespace != ""
	r.Flags = (&connection{namespace: "default", flags: p.target}).flagsFor
	var err error
	switch {
	case p.nodes > 0:
		r.Start, err = snapshot.Empty(p.nodes, p.zones)
	case p.snapshotPath != "":
		r.Start, err = p.readSnapshot(m)
	default:
		err = p.readCluster(m)
	}
	if err != nil {
		return nil, err
	}
	r.Service = map[string]registry.ManagedBy{"": r.Start.ManagedBy, "muster": registry.ManagedByMusterDefaults(), "stock": {}}[p.under]
	r.Progress = func(try int, elapsed time.Duration) {
		if m.due() {
			m.show("Planning: try %d of %d is at %s", try, r.Tries, text.Duration(elapsed.Round(time.Second)))
		}
	}
	return plan.Run(p.Context(), *r)
}

func (p *planCommand) readSnapshot(m *progressReporter) (*snapshot.Snapshot, error) {
	if p.snapshotPath == "-" {
		return snapshot.Read("standard input", p.InOrStdin(), m.countObjects)
	}
	file, err := os.Open(p.snapshotPath)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.snapshotPath, errors.Unwrap(err))
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > manifest.MaxStreamBytes {
		return nil, &manifest.Error{File: p.snapshotPath, Err: manifest.ErrStreamTooLarge}
	}
	return snapshot.Read(p.snapshotPath, file, m.countObjects)
}

func (p *planCommand) readCluster(m *progressReporter) error {
	c, err := p.target.connect(p.Command)
	if err != nil {
		return fmt.Errorf("%w\nTo plan without a cluster, give --snapshot or --nodes", err)
	}
	printNote(p.Command, "Reading %s", c)
	r := &p.request
	r.Namespace, r.Flags = c.namespace, c.flagsFor
	r.DryRun = func(object cluster.APIObject, exists bool) (cluster.APIObject, error) {
		return c.client.DryRun(p.Context(), object, exists)
	}
	r.Start, err = query.TakeSnapshot(p.Context(), c.client, m.countObjects)
	return err
}

func (p *planCommand) print(report *plan.Report, output format) (err error) {
	for _, concern := range plan.Concerns {
		if slices.Contains(p.failOn, string(concern)) && report.Has(concern) {
			report.FailedOn = append(report.FailedOn, concern)
		}
	}
	out := p.OutOrStdout()
	switch output {
	case formatJSON:
		err = printJSON(p.Command, struct {
			SchemaVersion int `json:"schemaVersion"`
			*plan.Report
		}{schemaVersion, report})
	case formatHTML:
		err = report.HTML(out)
	case formatMarkdown:
		_, err = fmt.Fprint(out, report.Markdown())
	default:
		_, err = fmt.Fprint(out, report.Text(terminalOf(out).wrapWidth()))
	}
	if err == nil && (report.Verdict != plan.OK || len(report.FailedOn) > 0) {
		return &exitStatusError{status: exitStuck}
	}
	return err
}
