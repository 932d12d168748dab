package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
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

// planCommand is "muster plan". It fills in a plan.Request from its flags and from the cluster to start from.
type planCommand struct {
	*cobra.Command
	request plan.Request

	// The plan starts from empty nodes if nodes is positive, otherwise from snapshotPath if that is set, and
	// otherwise from the live cluster that target names.
	nodes, zones int
	snapshotPath string
	target       *clusterFlags

	// under is "stock" or "muster", or empty to use the controllers that the cluster's Lease lists.
	under  string
	failOn []string
}

func newPlan(plugins []scheduler.Registration) *cobra.Command {
	p := &planCommand{Command: &cobra.Command{
		Use:   "plan",
		Short: "Predict what a rollout, a node drain or the loss of a zone will do",
		Long: "Predict what a change will do, by running the controllers and the scheduler on a copy of a cluster.\n" +
			"The copy comes from the current cluster, from a snapshot, or from empty nodes. This command works on\n" +
			"any cluster, and changes nothing.\n\n" +
			"Exit status: 0 the change completes, 1 error, 3 it gets stuck or a --fail-on condition applies.",
		Example: "  muster plan -f web.yaml\n" +
			"  helm template shop ./chart | muster plan -f - --helm-release shop --snapshot production.json -o markdown\n" +
			"  muster plan --lose-zone zone-a --fail-on downtime\n" +
			"  muster plan --drain-selector pool=old --max-parallel 2 --add-nodes 6 --like new-0",
		Args: cobra.NoArgs,
	}}
	p.target = addClusterFlags(p.Command)
	getSource := addSourceFlags(p.Command)
	getConfig := addSchedulerConfigFlag(p.Command, plugins)
	output := addFormatFlag(p.Command, formatMarkdown, formatHTML)
	p.addPlanFlags()

	p.RunE = func(*cobra.Command, []string) (err error) {
		source := getSource()
		if err := p.validateFlags(source.Paths); err != nil {
			return err
		}
		p.request.Config, err = getConfig()
		if err != nil {
			return err
		}
		if source.IsSet() {
			p.request.Manifests, err = source.Read()
			if err != nil {
				return err
			}
		}
		report, err := p.run()
		if err != nil {
			return err
		}
		p.recordFailedOn(report)
		if err := p.printReport(report, *output); err != nil {
			return err
		}
		if report.Verdict != plan.OK || len(report.FailedOn) > 0 {
			return &exitStatusError{status: exitStuck}
		}
		return nil
	}
	return p.Command
}

func (p *planCommand) addPlanFlags() {
	flags := p.Flags()
	flags.StringVar(&p.snapshotPath, "snapshot", "",
		"start from a file written by \"muster snapshot\" or \"kubectl get -o json|yaml|kyaml\"; - is standard input")
	flags.IntVar(&p.nodes, "nodes", 0, "start from this number of empty nodes")
	flags.IntVar(&p.zones, "zones", 3, "the number of zones that --nodes are spread over")
	p.request.AddFlags(flags)
	flags.StringSliceVar(&p.failOn, "fail-on", nil, "also exit with status 3 on these warnings: "+concernNames())
	flags.StringVar(&p.under, "under", "",
		"the controllers to simulate: muster, or stock for upstream Kubernetes (default from Muster's Lease)")
	completeFlag(p.Command, "fail-on", completeOneOf(plan.Concerns...))
	completeFlag(p.Command, "under", completeOneOf("stock", "muster"))
	for _, flag := range []string{"lose-node", "drain", "like"} {
		completeFlag(p.Command, flag, p.target.completeNames(cluster.KindNode))
	}
	completeFlag(p.Command, "delete", p.target.completeRefs(plan.DeletableKinds()))
	completeFlag(p.Command, "allow-downtime", p.target.completeRefs(plan.KindsWithDowntime()))
	completeFlag(p.Command, "helm-release", p.target.completeHelmReleases)
	p.MarkFlagsMutuallyExclusive("snapshot", "nodes")
	p.MarkFlagsRequiredTogether("add-nodes", "like")
}

func concernNames() string {
	var names []string
	for _, concern := range plan.Concerns {
		names = append(names, string(concern))
	}
	return strings.Join(names, ", ")
}

func (p *planCommand) validateFlags(manifestPaths []string) error {
	flags := p.Flags()
	for _, concern := range p.failOn {
		if !slices.Contains(plan.Concerns, plan.Concern(concern)) {
			return fmt.Errorf("--fail-on: %q is none of %s", concern, concernNames())
		}
	}
	for _, name := range []string{"nodes", "zones", "max-parallel", "tries"} {
		value, _ := flags.GetInt(name)
		if flags.Changed(name) && (value < 1 || value > maxNodes) {
			return fmt.Errorf("--%s must be between 1 and %d", name, maxNodes)
		}
	}
	// An empty value usually comes from a variable that a script left unset. Ignoring the flag would plan a
	// different change from the one intended. An empty list prints as "[]".
	for _, name := range []string{
		"snapshot", "lose-node", "lose-zone", "drain", "drain-selector", "under", "delete", "helm-release", "allow-downtime",
	} {
		value := flags.Lookup(name).Value.String()
		if flags.Changed(name) && strings.Trim(value, "[] ") == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	switch {
	case flags.Changed("zones") && !flags.Changed("nodes"):
		return errors.New("--zones goes with --nodes")
	case p.request.Horizon <= 0:
		return errors.New("--horizon must be above zero")
	case p.under != "" && p.under != "stock" && p.under != "muster":
		return errors.New("--under is stock or muster")
	case p.snapshotPath == "-" && slices.Contains(manifestPaths, "-"):
		return errors.New("standard input cannot be both the snapshot and the manifests")
	}
	return nil
}

// run loads the cluster to start from, and runs the plan.
func (p *planCommand) run() (*plan.Report, error) {
	progress := newProgressReporter(p.Command)
	defer progress.clear()
	collectOften := tuneGCForPlan()

	// These values apply when there is no kubeconfig context. readCluster replaces the namespace and the flags.
	request := &p.request
	request.Namespace = cmp.Or(p.target.namespace, "default")
	offline := &connection{namespace: "default", flags: p.target}
	request.Flags = offline.flagsFor

	var err error
	switch {
	case p.nodes > 0:
		request.Start, err = snapshot.Empty(p.nodes, p.zones)
	case p.snapshotPath != "":
		request.Start, err = p.readSnapshot(progress)
	default:
		err = p.readCluster(progress)
	}
	if err != nil {
		return nil, err
	}
	request.ManagedBy = p.managedBy()
	request.ManagedByIsGiven = p.under != ""
	request.Progress = func(try int, elapsed time.Duration) {
		if elapsed > 0 || try > 1 {
			collectOften()
		}
		if progress.due() {
			progress.show("Planning: try %d is at %s", try, text.Duration(elapsed.Round(time.Second)))
		}
	}
	return plan.Run(p.Context(), *request)
}

// tuneGCForPlan is called once the manifests have been read. The function that it returns is for when the change starts to run.
// From then on most memory stays live until the plan ends, so the default GOGC of 100 would double the peak.
func tuneGCForPlan() (collectOften func()) {
	const largeManifests = 256 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	if live[0].Value.Uint64() > largeManifests {
		tuneGC(40)
		return func() {}
	}
	// While the cluster is read and loaded, the heap is still far below its peak.
	tuneGC(150)
	return sync.OnceFunc(func() { tuneGC(60) })
}

// managedBy returns which of the simulated controllers behave as Muster's. The others behave as stock's.
func (p *planCommand) managedBy() registry.ManagedBy {
	switch p.under {
	case "muster":
		return registry.ManagedByMusterDefaults()
	case "stock":
		return registry.ManagedBy{}
	default:
		return p.request.Start.ManagedBy
	}
}

func (p *planCommand) readSnapshot(progress *progressReporter) (*snapshot.Snapshot, error) {
	if p.snapshotPath == "-" {
		return snapshot.Read("standard input", p.InOrStdin(), progress.countObjects)
	}
	file, err := os.Open(p.snapshotPath)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.snapshotPath, errors.Unwrap(err))
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > manifest.MaxStreamBytes {
		return nil, &manifest.Error{File: p.snapshotPath, Err: manifest.ErrStreamTooLarge}
	}
	return snapshot.Read(p.snapshotPath, file, progress.countObjects)
}

// readCluster makes the request start from the live cluster, and validate workloads with that cluster's API
// server.
func (p *planCommand) readCluster(progress *progressReporter) error {
	conn, err := p.target.connect(p.Command)
	if err != nil {
		return text.AddLines(err, "To plan without a cluster, give --snapshot or --nodes")
	}
	printNote(p.Command, "Reading %s", conn)
	p.request.Namespace = conn.namespace
	p.request.Flags = conn.flagsFor
	p.request.DryRun = dryRunOn(p.Context(), conn.client)
	others := query.NewOtherReader(conn.client)
	p.request.GetOther = func(ref snapshot.OtherRef, version string) (*snapshot.Other, error) {
		return others.Get(p.Context(), ref, version)
	}
	p.request.Start, err = query.TakeSnapshot(p.Context(), conn.client, progress.countObjects)
	return err
}

// recordFailedOn adds to the report the values of --fail-on that apply to it.
func (p *planCommand) recordFailedOn(report *plan.Report) {
	for _, concern := range plan.Concerns {
		if slices.Contains(p.failOn, string(concern)) && report.Has(concern) {
			report.FailedOn = append(report.FailedOn, concern)
		}
	}
}

func (p *planCommand) printReport(report *plan.Report, format outputFormat) (err error) {
	out := p.OutOrStdout()
	switch format {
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
	return err
}
