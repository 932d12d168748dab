// Command plugin is muster with one more scheduler plugin, which prefers the nodes
// that a label marks as cheap.
package main

import (
	"os"

	"github.com/muster-k8s/muster"
	"github.com/muster-k8s/muster/scheduler"
)

type preferSpot struct{}

func (preferSpot) Name() string { return "PreferSpot" }

// Scope promises that a score depends on its node alone, so that Muster can keep it.
func (preferSpot) Scope() scheduler.Scope { return scheduler.NodeScope }

func (p preferSpot) PreScore(*scheduler.Shape, scheduler.Cluster) scheduler.Scorer { return p }

func (preferSpot) Score(node *scheduler.Node) int64 {
	if node.Object.Labels["example.com/spot"] == "true" {
		return scheduler.MaxScore
	}
	return 0
}

func main() {
	os.Exit(muster.Main(scheduler.Registration{
		Name: "PreferSpot", Weight: 5,
		New: func([]byte) (scheduler.Plugin, error) { return preferSpot{}, nil },
	}))
}
