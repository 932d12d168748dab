package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster-k8s/muster/internal/controller"
)

// Fork returns an engine that goes on from where this one stands, with new controllers from build. It copies the keys that have
// a timer, but not the view. This engine must not be used afterwards, except to fork it again,
// which several goroutines may do at once.
//
// No key may be queued or have a request under way, and each controller must be a controller.Heir.
func (e *Engine) Fork(build BuildFunc, options Options) (*Engine, error) {
	if !e.Synced() || e.busy() || len(e.delayedReads) > 0 {
		return nil, errors.New("the engine cannot be forked while it is busy")
	}
	fork := newOn(e.view.Fork(), build, options)
	fork.nextQueue = e.nextQueue
	fork.downtime = e.downtime
	fork.sequence = e.sequence
	fork.unlisted = 0
	for kind, w := range fork.watches {
		if w != nil {
			w.listed = true
			w.version = e.watches[kind].version
		}
	}
	for i, queue := range fork.queues {
		heir, isHeir := queue.controller.(controller.Heir)
		if !isHeir || e.queues[i].ownView != nil {
			return nil, fmt.Errorf("%s cannot be forked", queue.controller.Name())
		}
		heir.Inherit(e.queues[i].controller)
	}
	// Without a timer or a request, a key has no item.
	for _, original := range e.timers.heap.items {
		item := *original
		item.queue = fork.queues[original.queue.index]
		item.callResults = slices.Clone(item.callResults)
		item.backgroundResults = slices.Clone(item.backgroundResults)
		item.queue.items[item.key] = &item
		fork.timers.set(&item, item.timerDue)
	}
	return fork, nil
}
