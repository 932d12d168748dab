package manager

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/driver/live"
)

func TestTheLogWarnsOnceOfAnUnsupportedAPIServer(t *testing.T) {
	for gitVersion, want := range map[string]string{
		"v1.38.0-eks-4096722": "Kubernetes 1.38, which is newer",
		"v1.38.0-rc.1":        "Kubernetes 1.38, which is newer",
		"v1.37.9+k3s1":        "",
		"v1.33.0":             "",
		"v1.32.11-gke.1200":   "Kubernetes 1.32, which is older",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"gitVersion": %q}`, gitVersion)
		}))
		t.Cleanup(server.Close)
		client, err := live.NewClient(&rest.Config{Host: server.URL})
		if err != nil {
			t.Fatal(err)
		}
		var log strings.Builder
		m := &manager{Options: Options{Log: slog.New(slog.NewTextHandler(&log, nil))}, client: client}
		m.awaitServerVersion(t.Context())
		m.awaitServerVersion(t.Context())
		got := log.String()
		if (got == "") != (want == "") || (want != "" && strings.Count(got, want) != 1) {
			t.Errorf("%s: the log is %q, want %q once", gitVersion, got, want)
		}
	}
}
