package progress

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/effect"
)

// Polling starts quickly, for the rollouts that end at once, and then eases off.
const (
	firstPoll = 50 * time.Millisecond
	lastPoll  = time.Second
)

// Reader is a cluster that workloads can be read from.
type Reader interface {
	Do(context.Context, *effect.Write) (cluster.APIObject, error)
}

// Follow tells report of each change in the state of the workloads, until none is
// Running or ctx ends. It returns their last states.
func Follow(ctx context.Context, reader Reader, workloads []cluster.Ref, report func(cluster.Ref, State)) []State {
	states := make([]State, len(workloads))
	for i := range states {
		states[i].Outcome = Running
	}
	for delay := firstPoll; ; delay = min(delay+delay/10, lastPoll) {
		running := false
		for i, ref := range workloads {
			if states[i].Outcome != Running {
				continue
			}
			if state := read(ctx, reader, ref); state != states[i] && ctx.Err() == nil {
				states[i] = state
				report(ref, state)
			}
			running = running || states[i].Outcome == Running
		}
		if !running {
			return states
		}
		select {
		case <-ctx.Done():
			return states
		case <-time.After(delay):
		}
	}
}

func read(ctx context.Context, reader Reader, ref cluster.Ref) State {
	switch workload, err := reader.Do(ctx, new(effect.Read(ref))); {
	case apierrors.IsNotFound(err):
		return State{Failed, "it was deleted"}
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		return State{Failed, err.Error()}
	case err != nil:
		return State{Running, "cannot be read, trying again: " + err.Error()}
	default:
		return Of(workload)
	}
}
