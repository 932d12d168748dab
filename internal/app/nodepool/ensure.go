package nodepool

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/controller/simnode"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// readyTimeout is how long Furnish waits with no further node becoming ready.
const readyTimeout = time.Minute

// InitialNodes is what a cluster is to have: the default storage class, and at least so many simulated nodes.
type InitialNodes struct {
	StorageClass bool
	Nodes, Zones int
}

// EnsureNodes adds what is missing, waits until the simulated nodes take pods, and returns their number.
func EnsureNodes(ctx context.Context, client *live.Client, wanted InitialNodes) (int, error) {
	if wanted.StorageClass {
		if _, err := client.Do(ctx, new(effect.Create(simnode.DefaultStorageClass()))); err != nil && !apierrors.IsAlreadyExists(err) {
			return 0, err
		}
	}
	nodes, err := Read(ctx, client)
	if err != nil {
		return 0, err
	}
	if missing := wanted.Nodes - len(nodes.Simulated); missing > 0 {
		if _, err := nodes.Add(ctx, client, Request{Count: missing, Zones: DefaultZones(wanted.Zones)}); err != nil {
			return 0, err
		}
	}
	waiting, err := AwaitReady(ctx, client, readyTimeout)
	if err == nil && waiting > 0 {
		err = fmt.Errorf("%d simulated nodes did not become ready", waiting)
	}
	return max(wanted.Nodes, len(nodes.Simulated)), err
}
