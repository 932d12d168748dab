package sim

import (
	"time"

	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/engine"
)

// CallAnswer is a script's answer to an outside call. The zero CallAnswer succeeds at once, with no reply.
type CallAnswer struct {
	Reply effect.CallReply
	Err   error
	// Duration is how long the call takes. If that is longer than its timeout, the call fails at the timeout.
	Duration time.Duration
}

// answerCall returns the result of a call, and how long it takes to arrive.
func (c *Cluster) answerCall(call *effect.Call) (engine.Result, time.Duration) {
	var answer CallAnswer
	if c.options.AnswerCall != nil {
		answer = c.options.AnswerCall(call.Request)
	}
	if call.Timeout > 0 && answer.Duration > call.Timeout {
		return engine.Result{Err: effect.ErrCallTimeout}, call.Timeout
	}
	return engine.Result{Reply: answer.Reply, Err: answer.Err}, answer.Duration
}
