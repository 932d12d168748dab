// Command stock runs the upstream kube-controller-manager or kube-scheduler, whichever its first argument
// names.
package main

import (
	"os"

	"github.com/spf13/cobra"
	"k8s.io/component-base/cli"
	manager "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
)

func main() {
	newCommand := manager.NewControllerManagerCommand
	if os.Args[1] == "kube-scheduler" {
		newCommand = func() *cobra.Command { return scheduler.NewSchedulerCommand() }
	}
	os.Args = os.Args[1:]
	os.Exit(cli.Run(newCommand()))
}
