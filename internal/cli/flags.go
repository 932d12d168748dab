package cli

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/app/localcluster"
	"github.com/muster-k8s/muster/internal/controller/nodelifecycle"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/manifest"
	"github.com/muster-k8s/muster/scheduler"
)

// addSourceFlags adds -f, -R and -k, and returns what they name once they are parsed.
func addSourceFlags(command *cobra.Command) func() manifest.Source {
	var source manifest.Source
	command.Flags().StringArrayVarP(&source.Paths, "filename", "f", nil, "a manifest file, a folder of them, or - for standard input; repeatable")
	command.Flags().BoolVarP(&source.Recursive, "recursive", "R", false, "descend into the folders given to -f")
	command.Flags().StringVarP(&source.Kustomization, "kustomize", "k", "", "a kustomization folder")
	_ = command.MarkFlagDirname("kustomize")
	return func() manifest.Source {
		source.Stdin = command.InOrStdin()
		source.OnSkip = func(path, why string) { printNote(command, "Skipping %s: %s", path, why) }
		return source
	}
}

func addFolderFlag(command *cobra.Command) func() (localcluster.Folder, error) {
	path := command.Flags().String("dir", "", "the cluster's folder (default $XDG_STATE_HOME/muster, or ~/.local/state/muster)")
	_ = command.MarkFlagDirname("dir")
	return func() (localcluster.Folder, error) { return localcluster.FindFolder(*path) }
}

// addEngineFlags adds the flags that "up" and "run" share.
func addEngineFlags(command *cobra.Command, plugins []scheduler.Registration) func([]registry.Name) (registry.Config, error) {
	var config registry.Config
	config.Scheduler.Plugins = plugins
	schedulerFile := command.Flags().String("config", "", "a KubeSchedulerConfiguration file")
	command.Flags().StringVar(&config.Scheduler.SchedulerName, "scheduler-name", "", "the spec.schedulerName of the pods to place (default \"default-scheduler\")")
	gates := command.Flags().StringSlice("feature-gates", nil, "Name=true or Name=false, for any of:\n"+strings.Join(registry.KnownGates(), "\n"))
	command.Flags().DurationVar(&config.NodeGracePeriod, "node-monitor-grace-period", nodelifecycle.DefaultGracePeriod, "how long a node may be silent before it is marked Unknown")
	return func(controllers []registry.Name) (_ registry.Config, err error) {
		if config.NodeGracePeriod < time.Second {
			return config, errors.New("--node-monitor-grace-period must be at least 1s")
		}
		config.Controllers, config.Seed = controllers, rand.Uint64()
		if config.Gates, err = registry.ParseGates(strings.Join(*gates, ",")); err != nil {
			return config, fmt.Errorf("--feature-gates: %w", err)
		}
		if !slices.Contains(controllers, registry.Scheduler) && (*schedulerFile != "" || config.Scheduler.SchedulerName != "") {
			return config, errors.New("--config and --scheduler-name are for the scheduler, which is not among the controllers")
		}
		err = loadSchedulerConfig(*schedulerFile, &config.Scheduler)
		return config, err
	}
}

// addSchedulerConfigFlag adds --config to a command that works out what a cluster's scheduler would do.
func addSchedulerConfigFlag(command *cobra.Command, plugins []scheduler.Registration) func() (registry.Config, error) {
	file := command.Flags().String("config", "", "the cluster's KubeSchedulerConfiguration, if it is not the default one")
	return func() (config registry.Config, err error) {
		config.Scheduler.Plugins = plugins
		err = loadSchedulerConfig(*file, &config.Scheduler)
		return config, err
	}
}
