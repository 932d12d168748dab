// Package muster lets you build the muster command with your own scheduler plugins: call [Main] from your main
// function. Package [scheduler] defines the plugin interfaces, and examples/plugin is a complete program.
package muster

import (
	"github.com/muster-k8s/muster/internal/cli"
	"github.com/muster-k8s/muster/scheduler"
)

// Main runs the muster command with the process's arguments, and returns its exit status. The given scheduler
// plugins are added to the default plugins.
func Main(plugins ...scheduler.Registration) int { return cli.Main(plugins) }
