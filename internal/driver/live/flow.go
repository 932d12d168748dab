package live

import (
	"cmp"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/engine"
)

// classKey names a class of requests, such as the scheduler's binds or the ReplicaSet controller's pod creates.
type classKey struct {
	controller int
	verb       effect.Verb
	kind       cluster.Kind
}

type class struct {
	inFlight int
	shares   [poolCount]share
}

// share is a class's use of one pool.
type share struct {
	inUse int
	// lastTurn is the value of backlog.turns at which the pool last served the class.
	lastTurn uint64
}

// flowKey names the requests of one class in one namespace. Admission webhooks select requests by operation, resource
// and namespace, so the requests of a flow tend to be slow together.
type flowKey struct {
	classKey
	namespace string
}

func flowKeyOf(request *engine.Request) flowKey {
	return flowKey{classKey{request.Sender().ControllerIndex(), request.Verb, request.Ref.Kind}, request.Ref.Namespace}
}

// flow holds the waiting requests with one flowKey. It serves their senders round-robin, so that 500 creates for one
// workload delay another workload by only one request.
type flow struct {
	class    *class
	bySender map[engine.Sender][]*engine.Request
	// turns has each sender with waiting requests, in the order in which they will be served.
	turns []engine.Sender

	// inFlight counts the flow's unanswered requests, and overdue those of them that have flight.overdue set.
	inFlight, overdue int
	// lastAnswer is when a request was last answered.
	lastAnswer time.Time
	// slowRounds counts the slow answers since the last quick one, and lastSlowRound is when the last was counted.
	// Requests that were in flight together count once.
	slowRounds    int
	lastSlowRound time.Time
}

func newFlow(c *class) *flow { return &flow{class: c, bySender: map[engine.Sender][]*engine.Request{}} }

func (f *flow) empty() bool { return len(f.turns) == 0 }

// recordAnswer takes the times at which a request was sent and answered.
func (f *flow) recordAnswer(sent, answered time.Time) {
	f.lastAnswer = answered
	switch {
	case answered.Sub(sent) < slowAfter:
		f.slowRounds = 0
	case f.slowRounds == 0 || !sent.Before(f.lastSlowRound):
		f.slowRounds++
		f.lastSlowRound = answered
	}
}

// pool returns the pool that sends the flow's next request. One slow round is not enough for the slow pool, because a
// pause of etcd would then put a healthy flow behind those that wait for a webhook.
func (f *flow) pool() pool {
	if f.overdue > 0 || f.slowRounds > 1 {
		return slowPool
	}
	return promptPool
}

// goesBefore reports whether the flow has a better claim to a writer than another. It goes by the writers in use before
// it goes by turns, because equal turns would give most of the writers to the requests that take longest.
func (f *flow) goesBefore(other *flow) bool {
	ours := f.class.shares[f.pool()]
	theirs := other.class.shares[other.pool()]
	return cmp.Or(
		cmp.Compare(ours.inUse, theirs.inUse),
		cmp.Compare(ours.lastTurn, theirs.lastTurn),
		cmp.Compare(f.inFlight, other.inFlight),
	) < 0
}

func (f *flow) push(request *engine.Request) {
	sender := request.Sender()
	if len(f.bySender[sender]) == 0 {
		f.turns = append(f.turns, sender)
	}
	f.bySender[sender] = append(f.bySender[sender], request)
}

func (f *flow) pop() *engine.Request {
	sender := f.turns[0]
	f.turns = f.turns[1:]
	waiting := f.bySender[sender]
	if len(waiting) == 1 {
		delete(f.bySender, sender)
	} else {
		f.bySender[sender] = waiting[1:]
		f.turns = append(f.turns, sender)
	}
	return waiting[0]
}
