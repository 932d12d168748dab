package engine

import (
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/core/effect"
)

// startBackgroundCalls sends each of the calls that is not under way already. A controller therefore keeps no record
// of its calls, and repeats one until it has the result.
func (e *Engine) startBackgroundCalls(item *workItem, calls []effect.BackgroundCall) {
	for i := range calls {
		call := &calls[i]
		if slices.Contains(item.inBackground, call.BackgroundID) {
			continue
		}
		item.hasSent = true
		item.inBackground = append(item.inBackground, call.BackgroundID)
		write := &effect.Write{Verb: effect.VerbCall, Ref: item.key, Call: &call.Call}
		e.output.Requests = append(e.output.Requests, &Request{Write: write, item: item, background: &call.BackgroundID})
	}
}

// completeBackgroundCall keeps a result in place of the last one with its name, and queues the key.
func (e *Engine) completeBackgroundCall(r *Request, result Result, now time.Time) {
	item := r.item
	item.inBackground = slices.DeleteFunc(item.inBackground, func(id effect.BackgroundID) bool { return id == *r.background })
	hasName := func(old effect.BackgroundResult) bool { return old.Name == r.background.Name }
	item.backgroundResults = append(slices.DeleteFunc(item.backgroundResults, hasName),
		effect.BackgroundResult{BackgroundID: *r.background, Reply: result.Reply, Err: result.Err, At: now})
	e.enqueue(item)
}
