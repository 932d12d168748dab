package apply

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

func TestAKindIsCalledMissingOnlyIfTheClusterSaysSo(t *testing.T) {
	kind := schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Widget"}
	for code, want := range map[int]string{
		http.StatusNotFound:           "the cluster has no kind Widget",
		http.StatusServiceUnavailable: "cannot read which kinds the cluster has in example.com/v1",
		http.StatusForbidden:          "cannot read which kinds the cluster has in example.com/v1",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }))
		err := unmappedError(discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL}), kind, nil)
		server.Close()
		if !strings.Contains(err.Error(), want) {
			t.Errorf("after status %d: got %q, want %q", code, err, want)
		}
	}
}
