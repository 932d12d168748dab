package beside

import (
	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Model returns what plans run in place of both stock and this package. It passes on the decisions of a kind's usual
// controller, except for a workload that nobody would run.
func Model(view *cluster.View, usual controller.Controller, musterIsRunning bool) controller.Controller {
	return &model{Controller: usual, view: view, musterIsRunning: musterIsRunning}
}

type model struct {
	controller.Controller
	view            *cluster.View
	musterIsRunning bool
}

// Inherit implements controller.Heir.
func (m *model) Inherit(original controller.Controller) {
	m.Controller.(controller.Heir).Inherit(original.(*model).Controller)
}

// Decide implements controller.Controller.
func (m *model) Decide(key cluster.Ref, in controller.Input) effect.Decision {
	if object, exists := m.view.Get(key).(cluster.APIObject); exists {
		w := Inspect(m.view, object)
		if !m.musterIsRunning && w.WaitsForMuster() || w.CannotStart() {
			return effect.Decision{}
		}
	}
	return m.Controller.Decide(key, in)
}
