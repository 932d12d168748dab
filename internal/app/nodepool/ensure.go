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

// readyTimeout is how long EnsureNodes keeps waiting while no further node becomes ready.
const readyTimeout = time.Minute

// InitialNodes describes what EnsureNodes must find or create.
type InitialNodes struct {
	// StorageClass asks for the default StorageClass of simulated nodes.
	StorageClass bool
	// Nodes is the minimum number of simulated nodes. Any that are added are spread over Zones zones.
	Nodes, Zones int
}

// EnsureNodes creates whatever is missing, waits until the simulated nodes are ready for pods, and returns
// their number. It never removes a node.
func EnsureNodes(ctx context.Context, client *live.Client, wanted InitialNodes) (int, error) {
	if wanted.StorageClass {
		_, err := client.Do(ctx, new(effect.Create(simnode.DefaultStorageClass())))
		if err != nil && !apierrors.IsAlreadyExists(err) {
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
