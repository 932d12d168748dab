package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
	"github.com/muster-k8s/muster/internal/testing/widgets"
	"github.com/muster-k8s/muster/test/harness"
)

const widgetDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

func TestTheEngineStartsWithoutAnOptionalKindAndServesItOnceInstalled(t *testing.T) {
	t.Parallel()
	// Reflectors stream their first list from a current API server, and fall back to a plain list on an older one.
	t.Run("current", func(t *testing.T) {
		t.Parallel()
		testOptionalKind(t, harness.Up(t, "--bare"))
	})
	t.Run("oldest", func(t *testing.T) {
		t.Parallel()
		releases := harness.OlderReleases(t)
		testOptionalKind(t, harness.StartAPIServer(t, releases[len(releases)-1]))
	})
}

func testOptionalKind(t *testing.T, c *harness.Cluster) {
	client, err := live.NewClient(c.Config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	synced := make(chan struct{})
	ended := make(chan error)
	go func() {
		options := live.Options{Build: widgets.Build, Log: slog.New(slog.DiscardHandler), OnSynced: func() { close(synced) }}
		ended <- live.Run(ctx, c.Config, options)
	}()
	defer func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}()
	harness.Eventually(t, func() error {
		select {
		case <-synced:
			return nil
		default:
			return fmt.Errorf("the engine waits for %s", widgets.Kind.Resource())
		}
	})

	if stored, err := client.List(ctx, widgets.Kind); len(stored) > 0 || err != nil {
		t.Fatalf("a kind that is not served has the objects %v, and the error %v", stored, err)
	}

	// The second round shows that the watch also outlasts the removal of the definition.
	for range 2 {
		c.Apply(widgetDefinition)
		create := effect.Create(widgets.New("a"))
		harness.Eventually(t, func() error {
			_, err := client.Do(ctx, &create)
			return err
		})
		harness.Eventually(t, func() error {
			stored, err := client.List(ctx, widgets.Kind)
			if err == nil && (len(stored) != 1 || !widgets.IsReconciled(stored[0])) {
				return fmt.Errorf("the widgets are %v", stored)
			}
			return err
		})
		c.Kubectl("delete crd widgets.example.com")
	}
}
