// Command muster is the workload half of a Kubernetes control plane.
package main

import (
	"os"

	"github.com/muster-k8s/muster"
)

func main() { os.Exit(muster.Main()) }
