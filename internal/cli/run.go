package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/app/manager"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/live"
	"github.com/muster-k8s/muster/scheduler"
)

type runCommand struct {
	*cobra.Command
	options manager.Options
	qps     float32
	burst   int
}

func newRun(plugins []scheduler.Registration) *cobra.Command {
	run := &runCommand{options: manager.Options{Election: manager.DefaultElection()}, Command: &cobra.Command{
		Use:   "run --controllers LIST",
		Short: "Run controllers and the scheduler on an existing cluster",
		Long: "Run Muster's controllers and scheduler on an existing cluster, until stopped. Turn off the stock\n" +
			"controllers that they replace first; --dry-run shows beforehand what a takeover would change.",
		Example: "  muster run --context staging --controllers '*' --dry-run\n" +
			"  muster run --kubeconfig ./cluster/kubeconfig --controllers '*,simnodes'\n" +
			"  muster run --context staging --controllers scheduler --scheduler-name muster",
		Args: cobra.NoArgs,
	}}
	flags, target, engine := run.Flags(), addClusterFlags(run.Command), addEngineFlags(run.Command, plugins)
	_ = flags.MarkHidden("namespace")
	list := flags.StringSlice("controllers", nil, "which to run, of "+registry.Join(registry.All())+";\n'*' is all but simnodes, and '-name' leaves one out")
	_ = run.MarkFlagRequired("controllers")
	verbosity := flags.IntP("v", "v", 0, "how much to log; 4 shows every request")
	logFormat := flags.String("logging-format", "text", "text or json")
	dryRun := flags.Bool("dry-run", false, "print the writes that it would make now, and stop")
	run.addManagerFlags()
	completeFlag(run.Command, "controllers", completeOneOf(registry.All()...))
	completeFlag(run.Command, "logging-format", completeOneOf("text", "json"))

	run.RunE = func(*cobra.Command, []string) error {
		names, err := registry.Parse(*list)
		if err != nil {
			return fmt.Errorf("--controllers: %w", err)
		}
		if run.options.Engine, err = engine(names); err != nil {
			return err
		}
		run.applySchedulerConfig()
		target.kubeconfig = cmp.Or(target.kubeconfig, run.options.Engine.Scheduler.File.ClientConnection.Kubeconfig)
		switch {
		case target.namespace != "":
			return errors.New("controllers serve every namespace, so -n does not apply")
		case target.kubeconfig == "" && target.context == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "":
			return errors.New("name the cluster with --kubeconfig or --context, so that controllers never start on one by accident")
		case *logFormat != "text" && *logFormat != "json":
			return errors.New("--logging-format is text or json")
		case run.options.Profiling && run.options.Address == "":
			return errors.New("--profiling needs --metrics-address")
		}
		c, err := target.connect(run.Command)
		if err != nil {
			return err
		}
		if *dryRun {
			return run.printDryRun(c)
		}
		level := &slog.HandlerOptions{Level: slog.Level(-*verbosity)}
		log := slog.New(slog.NewTextHandler(run.ErrOrStderr(), level))
		if *logFormat == "json" {
			log = slog.New(slog.NewJSONHandler(run.ErrOrStderr(), level))
		}
		klog.SetSlogLogger(log)
		log.Info("Starting", "context", c.contextName, "server", c.config.Host, "controllers", registry.Join(names))
		c.config.QPS, c.config.Burst, run.options.Log = run.qps, run.burst, log
		if slices.Contains(names, registry.Scheduler) && hasDeviceClasses(run.Context(), c) {
			log.Warn(devicesWarning)
		}
		tuneGC(150) // the view is small, and nearly all that is allocated dies young
		return manager.Run(run.Context(), c.config, run.options)
	}
	return run.Command
}

func (run *runCommand) addManagerFlags() {
	flags, election := run.Flags(), &run.options.Election
	flags.BoolVar(&election.Elect, "leader-elect", true, "take part in elections, so that several copies can run")
	flags.DurationVar(&election.LeaseDuration, "leader-elect-lease-duration", election.LeaseDuration, "how long a standby waits for a silent leader")
	flags.DurationVar(&election.RenewDeadline, "leader-elect-renew-deadline", election.RenewDeadline, "how long a leader goes on writing without a renewal")
	flags.DurationVar(&election.RetryPeriod, "leader-elect-retry-period", election.RetryPeriod, "the time between renewals, and between tries to lead")
	flags.StringVar(&election.SchedulerLease, "leader-elect-resource-name", "", "the scheduler's Lease (default kube-scheduler, or muster-scheduler-NAME)")
	flags.StringVar(&election.SchedulerNamespace, "leader-elect-resource-namespace", "", "the namespace of the scheduler's Lease (default kube-system)")
	flags.Float32Var(&run.qps, "kube-api-qps", 0, "requests a second; 0 leaves the pace to the API server's flow control")
	flags.IntVar(&run.burst, "kube-api-burst", 100, "how many requests may go at once under --kube-api-qps")
	flags.StringVar(&run.options.Address, "metrics-address", "", "where to serve /healthz, /readyz and /metrics, such as :10280")
	flags.BoolVar(&run.options.Profiling, "profiling", false, "serve /debug/pprof there too")
}

// applySchedulerConfig lets a KubeSchedulerConfiguration stand in for the flags that were not given.
func (run *runCommand) applySchedulerConfig() {
	file, election := &run.options.Engine.Scheduler.File, &run.options.Election
	given := &file.LeaderElection
	setFromConfig(run.Command, "leader-elect-lease-duration", &election.LeaseDuration, given.LeaseDuration.Duration)
	setFromConfig(run.Command, "leader-elect-renew-deadline", &election.RenewDeadline, given.RenewDeadline.Duration)
	setFromConfig(run.Command, "leader-elect-retry-period", &election.RetryPeriod, given.RetryPeriod.Duration)
	setFromConfig(run.Command, "leader-elect-resource-name", &election.SchedulerLease, given.ResourceName)
	setFromConfig(run.Command, "leader-elect-resource-namespace", &election.SchedulerNamespace, given.ResourceNamespace)
	setFromConfig(run.Command, "kube-api-qps", &run.qps, file.ClientConnection.QPS)
	setFromConfig(run.Command, "kube-api-burst", &run.burst, int(file.ClientConnection.Burst))
	if !run.Flags().Changed("leader-elect") {
		election.Elect = ptr.Deref(given.LeaderElect, true)
	}
}

func setFromConfig[Value time.Duration | string | float32 | int](command *cobra.Command, flag string, setting *Value, fromFile Value) {
	if !command.Flags().Changed(flag) {
		*setting = cmp.Or(fromFile, *setting)
	}
}

func (run *runCommand) printDryRun(c *connection) error {
	writes, err := manager.DryRun(run.Context(), c.client, run.options.Engine)
	if err != nil {
		return err
	}
	c.namespace = "" // so that each is named
	for _, write := range writes {
		detail := write.Node
		if write.Changes != nil {
			detail = string(live.EncodePatch(&write).Data)
		}
		printResult(run.Command, "%s", strings.TrimSpace(fmt.Sprintf("%s %s %s", write.Verb, c.displayName(write.Ref), detail)))
	}
	printNote(run.Command, "Taking over %s now would start with %s.", c, text.Count(len(writes), "write"))
	return nil
}
