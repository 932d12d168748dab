// Package nodelifecycle keeps nodes' taints in step with their health.
package nodelifecycle

import (
	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/effect"
)

// Controller is the node lifecycle controller.
type Controller struct{ view *cluster.View }

// New returns the controller.
func New(view *cluster.View) *Controller { return &Controller{view: view} }

// Name implements controller.Controller.
func (*Controller) Name() string { return "node-controller" }

// Watches implements controller.Controller.
func (*Controller) Watches() []cluster.Kind { return []cluster.Kind{cluster.KindNode} }

// Observe implements controller.Controller.
func (*Controller) Observe(change cluster.Change, marks *effect.Marks) { marks.Add(change.Ref()) }

// Decide implements controller.Controller.
func (c *Controller) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	var d effect.Decision
	if node := c.view.Node(key.Name); node != nil {
		d.Then(reconcile(node, conditionTaints(node), in.Now)...)
	}
	return d
}
