// Package muster builds the muster command with scheduler plugins of your own.
// Package [scheduler] has the interfaces, and examples/plugin a whole program.
package muster

import (
	"github.com/muster-k8s/muster/internal/cli"
	"github.com/muster-k8s/muster/scheduler"
)

// Main runs the muster command line on the process's arguments, with the given plugins
// beside the default ones, and returns its exit status.
func Main(plugins ...scheduler.Registration) int { return cli.Main(plugins) }
