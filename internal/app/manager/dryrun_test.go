package manager

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/driver/live"
	"github.com/muster-k8s/muster/scheduler"
)

type panickingPlugin struct{}

func (panickingPlugin) Name() string { return "Broken" }

func (panickingPlugin) PreFilter(*scheduler.Shape, scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	panic("oops")
}

func TestADryRunReportsAPluginsPanicAsAnError(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		items := ""
		if r.URL.Path == "/api/v1/pods" {
			items = `{"metadata": {"namespace": "default", "name": "web"}}`
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "PodList", "items": [`+items+`]}`)
	}))
	defer server.Close()
	client, err := live.NewClient(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	config := registry.Config{Controllers: []registry.Name{registry.Scheduler}}
	newPlugin := func([]byte) (scheduler.Plugin, error) { return panickingPlugin{}, nil }
	config.Scheduler.Plugins = []scheduler.Registration{{Name: "Broken", New: newPlugin}}
	_, err = DryRun(t.Context(), client, config)
	if err == nil || err.Error() != "running the controller scheduler: panic: oops" {
		t.Errorf("got %v", err)
	}
}
