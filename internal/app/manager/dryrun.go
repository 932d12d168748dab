package manager

import (
	"context"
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

// DryRun returns the writes that the controllers would start with, and makes none.
func DryRun(ctx context.Context, client *live.Client, config registry.Config) (writes []effect.Write, err error) {
	read, loaded := cluster.NewView(), map[cluster.Kind]bool{}
	for _, c := range config.Build(cluster.NewView()) {
		for _, kind := range c.Watches() {
			var scope live.Scope
			if kind == cluster.KindLease {
				scope.Namespace = corev1.NamespaceNodeLease
			}
			if !loaded[kind] {
				if loaded[kind], err = true, client.Load(ctx, read, scope, kind); err != nil {
					return nil, err
				}
			}
		}
	}
	in := controller.Input{Now: time.Now(), Rand: rand.New(rand.NewPCG(config.Seed, 0))}
	for _, name := range config.Controllers {
		view, alone := cluster.NewView(), config
		alone.Controllers = []registry.Name{name}
		c := alone.Build(view)[0]
		decided := map[cluster.Ref]bool{}
		for _, mark := range controller.Replay(c, view, read, in.Now) {
			if decided[mark.Key] {
				continue
			}
			d := c.Decide(mark.Key, in)
			if decided[mark.Key], writes = true, append(writes, slices.Concat(d.Stages...)...); d.Status != nil {
				writes = append(writes, *d.Status)
			}
		}
	}
	return slices.DeleteFunc(writes, func(w effect.Write) bool {
		return !w.Mutates() || w.Ref.Kind == cluster.KindLease
	}), nil
}
