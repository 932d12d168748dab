package manager

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// DryRun returns the writes that the controllers would make first, without making them. Each controller
// reconciles each of its keys once, and does not see the other controllers' writes. Reads and writes to Leases
// are left out.
func DryRun(ctx context.Context, client *live.Client, config registry.Config) ([]effect.Write, error) {
	serverVersion, err := client.ServerVersion(ctx)
	if err != nil {
		return nil, err
	}
	config = configForServer(config, serverVersion)
	listed, err := listWatchedKinds(ctx, client, config)
	if err != nil {
		return nil, err
	}
	input := controller.Input{Now: time.Now(), Rand: rand.New(rand.NewPCG(config.Seed, 0))}
	var writes []effect.Write
	for _, name := range config.Controllers {
		err := controller.CatchPanic(func() error {
			writes = append(writes, reconcileOnce(config, name, listed, input)...)
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("running the controller %s: %w", name, err)
		}
	}
	return slices.DeleteFunc(writes, func(write effect.Write) bool {
		return !write.Mutates() || write.Ref.Kind == cluster.KindLease
	}), nil
}

// listWatchedKinds returns a view of every object that the controllers would watch.
func listWatchedKinds(ctx context.Context, client *live.Client, config registry.Config) (*cluster.View, error) {
	view := cluster.NewView()
	loaded := map[cluster.Kind]bool{}
	for _, decider := range config.Build(cluster.NewView()) {
		for _, kind := range decider.Watches() {
			if loaded[kind] {
				continue
			}
			loaded[kind] = true
			var scope live.Scope
			if kind == cluster.KindLease {
				scope.Namespace = corev1.NamespaceNodeLease // Controllers watch only the nodes' heartbeats.
			}
			if err := client.Load(ctx, view, scope, kind); err != nil {
				return nil, err
			}
		}
	}
	return view, nil
}

// reconcileOnce builds one controller, replays the listed objects to it, and returns its writes for each key
// that it enqueues.
func reconcileOnce(config registry.Config, name registry.Name, listed *cluster.View, input controller.Input) []effect.Write {
	view := cluster.NewView()
	config.Controllers = []registry.Name{name}
	decider := config.Build(view)[0]
	var writes []effect.Write
	reconciled := map[cluster.Ref]bool{}
	for _, item := range controller.Replay(decider, view, listed, input.Now) {
		if reconciled[item.Key] {
			continue
		}
		reconciled[item.Key] = true
		decision := decider.Decide(item.Key, input)
		writes = append(writes, slices.Concat(decision.Stages...)...)
		if decision.Status != nil {
			writes = append(writes, *decision.Status)
		}
	}
	return writes
}
