package manager

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/engine"
)

type panickingController struct{}

func (panickingController) Name() string                          { return "panicking" }
func (panickingController) Watches() []cluster.Kind               { return []cluster.Kind{cluster.KindNode} }
func (panickingController) Observe(cluster.Change, *effect.Queue) { panic("oops") }

func (panickingController) Decide(cluster.Ref, controller.Input) effect.Decision {
	return effect.Decision{}
}

func TestHealthChecksFailOnceAControllerIsStopped(t *testing.T) {
	m := &manager{metrics: newMetrics()}
	build := func(*cluster.View) []controller.Controller { return []controller.Controller{panickingController{}} }
	e := engine.New(build, engine.Options{})
	expectResponse := func(code int, body string) {
		t.Helper()
		m.observeStep(e, e.TakeOutput())
		for _, check := range []http.HandlerFunc{m.serveLiveness, m.serveReadiness} {
			response := httptest.NewRecorder()
			check(response, nil)
			if got := strings.TrimSpace(response.Body.String()); response.Code != code || got != body {
				t.Errorf("got %d %q, want %d %q", response.Code, got, code, body)
			}
		}
	}

	now := time.Unix(1000, 0)
	e.ObserveList(cluster.KindNode, []cluster.Object{&corev1.Node{}}, "1", now)
	expectResponse(http.StatusOK, "ok")
	// The step rebuilds the controller, which panics at the same node.
	e.Step(now)
	expectResponse(http.StatusInternalServerError, "stopped after repeated panics: panicking")
}
