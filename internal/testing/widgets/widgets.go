// Package widgets has a made-up custom resource and a controller for it. Tests run the controller on both drivers,
// to show that they can watch and write a kind that has no Go type.
package widgets

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Kind is registered in every test program that imports this package.
var Kind = cluster.RegisterCustomResource(
	schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}, "widgets", "widget", cluster.Namespaced)

var observedGeneration = effect.Field[int64]{Section: effect.InStatus, Name: "observedGeneration"}

// New returns a widget in the default namespace.
func New(name string) cluster.APIObject {
	widget := Kind.New()
	widget.SetNamespace("default")
	widget.SetName(name)
	return widget
}

// IsReconciled reports whether the controller has done all its work on a new widget.
func IsReconciled(widget cluster.APIObject) bool {
	return hasReplicas(widget) && widget.GetGeneration() == 2 && isObserved(widget)
}

func hasReplicas(widget cluster.APIObject) bool {
	replicas, _, _ := unstructured.NestedInt64(widget.(*unstructured.Unstructured).Object, "spec", "replicas")
	return replicas > 0
}

func isObserved(widget cluster.APIObject) bool {
	observed, _, _ := unstructured.NestedInt64(widget.(*unstructured.Unstructured).Object, "status", observedGeneration.Name)
	return observed == widget.GetGeneration()
}

// Build returns a controller that gives each widget one replica, and then sets its observedGeneration.
func Build(view *cluster.View) []controller.Controller {
	return []controller.Controller{&widgetController{cluster.StoreOf[*unstructured.Unstructured](view, Kind)}}
}

type widgetController struct {
	widgets *cluster.Store[*unstructured.Unstructured]
}

func (*widgetController) Name() string { return "widget-controller" }

func (*widgetController) Watches() []cluster.Kind { return []cluster.Kind{Kind} }

func (*widgetController) Observe(change cluster.Change, queue *effect.Queue) { queue.Add(change.Ref()) }

func (c *widgetController) Decide(key cluster.Ref, _ controller.Input) effect.Decision {
	var d effect.Decision
	widget := c.widgets.Get(key.Namespace, key.Name)
	switch {
	case widget == nil:
	case !hasReplicas(widget):
		d.Then(effect.SetFields(widget, effect.Replicas.To(new(int32(1)))))
	case !isObserved(widget):
		fields := []effect.Assignment{observedGeneration.To(widget.GetGeneration())}
		d.Then(effect.PatchStatus(widget, effect.Changes{Fields: fields}))
	}
	return d
}
