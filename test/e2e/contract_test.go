package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
	"github.com/muster-k8s/muster/internal/testing/transcript"
	"github.com/muster-k8s/muster/test/harness"
)

// TestBothDriversAgree is the contract test of the in-memory API server. It runs each transcript on the sim
// driver and, at the same time, on "muster run" with a real API server and stock's housekeeping controllers.
// After each "settle", the real cluster must reach the same transcript.Digest as the simulation.
func TestBothDriversAgree(t *testing.T) {
	t.Parallel()
	for _, path := range transcript.Files(t, harness.Root("internal", "driver", "sim", "testdata")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			c := harness.Up(t, "--bare")
			c.StartMuster("*")
			c.StartKubelets()
			client, err := live.NewClient(c.Config)
			if err != nil {
				t.Fatal(err)
			}
			transcript.RunFile(t, path, &mirror{Cluster: c, client: client, ctx: t.Context()})
		})
	}
}

// mirror implements transcript.Mirror for a real cluster.
type mirror struct {
	*harness.Cluster
	client *live.Client
	ctx    context.Context
}

func (m *mirror) Do(w *effect.Write) (cluster.APIObject, error) { return m.client.Do(m.ctx, w) }

func (m *mirror) List(kind cluster.Kind) []cluster.APIObject {
	objects, err := m.client.List(m.ctx, kind)
	if err != nil {
		m.T.Fatal(err)
	}
	return objects
}

func (m *mirror) Await(digest string, eventReasons []string) error {
	return harness.Await(func() error {
		if diff := cmp.Diff(strings.Split(digest, "\n"), strings.Split(transcript.Digest(m), "\n")); diff != "" {
			return fmt.Errorf("the drivers differ (-sim +live):\n%s", diff)
		}
		return m.checkEvents(eventReasons)
	})
}

// checkEvents returns an error unless the cluster has an event for each of the reasons.
func (m *mirror) checkEvents(reasons []string) error {
	events, err := m.Client.CoreV1().Events("").List(m.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	missing := slices.Clone(reasons)
	for _, event := range events.Items {
		missing = slices.DeleteFunc(missing, func(reason string) bool { return reason == event.Reason })
	}
	if len(missing) > 0 {
		return fmt.Errorf("the live driver left no events for %v", missing)
	}
	return nil
}
