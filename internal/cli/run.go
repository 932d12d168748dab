package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/muster-k8s/muster/internal/live"
	"github.com/muster-k8s/muster/internal/roster"
	"github.com/muster-k8s/muster/scheduler"
)

func newRun(plugins []scheduler.Registration) *cobra.Command {
	command := &cobra.Command{
		Use:   "run --controllers LIST",
		Short: "Run controllers and the scheduler on an existing cluster",
		Long: "Run Muster's controllers and scheduler on an existing cluster, until stopped.\n" +
			"Turn off the stock controllers that they replace first, and run only one copy.",
		Example: "  muster run --kubeconfig ./cluster/kubeconfig --controllers '*,simnodes'\n" +
			"  muster run --context staging --controllers scheduler --scheduler-name muster",
		Args: cobra.NoArgs,
	}
	target, engine := addClusterFlags(command), addEngineFlags(command, plugins)
	_ = command.Flags().MarkHidden("namespace")
	list := command.Flags().StringSlice("controllers", nil,
		"which to run, of "+roster.Join(roster.All())+";\n'*' is all but simnodes, and '-name' leaves one out")
	_ = command.MarkFlagRequired("controllers")
	verbosity := command.Flags().IntP("v", "v", 0, "how much to log; 4 shows every request")

	command.RunE = func(command *cobra.Command, _ []string) error {
		names, err := roster.Parse(*list)
		if err != nil {
			return fmt.Errorf("--controllers: %w", err)
		}
		config, err := engine(names)
		if err != nil {
			return err
		}
		client := config.Scheduler.File.ClientConnection
		target.kubeconfig = cmp.Or(target.kubeconfig, client.Kubeconfig)
		switch {
		case target.namespace != "":
			return errors.New("controllers serve every namespace, so -n does not apply")
		case target.kubeconfig == "" && target.context == "" && os.Getenv("KUBERNETES_SERVICE_HOST") == "":
			return errors.New("name the cluster with --kubeconfig or --context, so that controllers never start on one by accident")
		}
		cluster, err := target.connect(command)
		if err != nil {
			return err
		}
		log := slog.New(slog.NewTextHandler(command.ErrOrStderr(), &slog.HandlerOptions{Level: slog.Level(-*verbosity)}))
		klog.SetSlogLogger(log)
		log.Info("Starting", "context", cluster.context, "server", cluster.config.Host, "controllers", roster.Join(names))
		cluster.config.QPS, cluster.config.Burst = client.QPS, int(client.Burst)
		if slices.Contains(names, roster.Scheduler) && hasDeviceClasses(command.Context(), cluster) {
			log.Warn(devicesWarning)
		}
		return live.Run(command.Context(), cluster.config, live.Options{
			Build: config.Build, Notice: live.Notice{Ref: roster.LeaseRef, Annotations: config.Notice()},
			Log: log, OnSynced: func() { log.Info("Running") },
		})
	}
	return command
}
