// Command plugin is muster with an extra scheduler plugin, which prefers nodes that are labelled as spot
// instances.
package main

import (
	"os"

	"github.com/muster-k8s/muster"
	"github.com/muster-k8s/muster/scheduler"
)

type preferSpot struct{}

func (preferSpot) Name() string { return "PreferSpot" }

// Scope declares that a node's score depends only on that node, which lets Muster cache the score.
func (preferSpot) Scope() scheduler.Scope { return scheduler.NodeScope }

// PreScore returns the plugin itself as the scorer, because the scores are the same for every pod.
func (p preferSpot) PreScore(*scheduler.Shape, scheduler.Cluster) scheduler.Scorer { return p }

func (preferSpot) Score(node *scheduler.Node) int64 {
	if node.Object.Labels["example.com/spot"] == "true" {
		return scheduler.MaxScore
	}
	return 0
}

func main() {
	os.Exit(muster.Main(scheduler.Registration{
		Name:   "PreferSpot",
		Weight: 5,
		New:    func([]byte) (scheduler.Plugin, error) { return preferSpot{}, nil },
	}))
}
