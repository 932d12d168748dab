package effect

import (
	"errors"
	"fmt"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// Call is a request to something other than the API server. The live driver makes it on a goroutine of its own,
// and the sim driver answers it from a script.
//
// A call takes its place in a stage like a write, so its key is not reconciled while it runs, and an error stops the
// later stages. A call is never sent again by the engine, and is lost if the process ends.
type Call struct {
	Request CallRequest
	// Timeout is how long the call may take before it fails with ErrCallTimeout. Zero means no limit.
	Timeout time.Duration
}

// CallRequest says what to call, as a plain value. Each type has a case in the live driver's calls.go.
type CallRequest interface {
	// String describes the call for logs.
	fmt.Stringer
}

// CallReply is what a call returned, as a plain value whose type belongs to the type of the request.
type CallReply interface {
	// String describes the reply for logs.
	fmt.Stringer
}

// ErrCallTimeout is the error of a call that took longer than its Timeout.
var ErrCallTimeout = errors.New("the call timed out")

// CallResult is the outcome of a call, for the key's next reconcile. A reply or an error causes that reconcile. The
// result of a call with neither is lost if nothing else requeues the key.
type CallResult struct {
	Call *Call
	// Reply is nil after an error, and for a call that returns nothing.
	Reply CallReply
	Err   error
}

// MakeCall returns a call as an entry of a stage. The object is the one that the call concerns.
func MakeCall(about cluster.Object, call Call) Write {
	w := writeTo(VerbCall, about)
	w.Call = &call
	return w
}

// PreBind is the CallRequest that runs a scheduler's PreBind plugin. It has no reply.
type PreBind struct {
	Plugin    scheduler.PreBindPlugin
	Placement scheduler.Placement
}

func (p PreBind) String() string { return "PreBind plugin " + p.Plugin.Name() }
