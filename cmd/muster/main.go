// Command muster runs Kubernetes' workload controllers and scheduler, and has commands to plan, apply and explain
// rollouts. The commands are in internal/cli.
package main

import (
	"os"

	"github.com/muster-k8s/muster"
)

func main() { os.Exit(muster.Main()) }
