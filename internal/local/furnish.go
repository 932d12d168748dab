package local

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/effect"
	"github.com/muster-k8s/muster/internal/fleet"
	"github.com/muster-k8s/muster/internal/live"
	"github.com/muster-k8s/muster/internal/simnode"
)

// nodePatience is how long "up" waits with no further node becoming ready.
const nodePatience = time.Minute

// furnish gives the cluster its default storage class and its nodes, waits until they take pods, and
// returns their number.
func furnish(ctx context.Context, options Options, furnished bool) (int, error) {
	config, err := options.Folder.RESTConfig()
	if err != nil {
		return 0, err
	}
	client, err := live.NewClient(config)
	if err != nil {
		return 0, err
	}
	if !furnished {
		if _, err := client.Do(ctx, new(effect.Create(simnode.DefaultStorageClass()))); err != nil && !apierrors.IsAlreadyExists(err) {
			return 0, err
		}
	}
	nodes, err := fleet.Read(ctx, client)
	if err != nil {
		return 0, err
	}
	count := len(nodes.Simulated)
	if missing := options.Nodes - count; missing > 0 && (!furnished || options.TopUp) {
		if _, err := nodes.Add(ctx, client, fleet.Request{Count: missing, Zones: fleet.DefaultZones(options.Zones)}); err != nil {
			return 0, err
		}
		count += missing
	}
	waiting, err := fleet.AwaitReady(ctx, client, nodePatience)
	if err == nil && waiting > 0 {
		err = fmt.Errorf("%d simulated nodes did not become ready; see the logs in %s", waiting, options.Folder.Logs())
	}
	return count, err
}
