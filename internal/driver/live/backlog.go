package live

import (
	"container/list"
	"maps"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/engine"
)

const (
	// writers is how many requests a pool has in flight before it chooses among flows, and the most that one flow has.
	writers = 32
	// spareWriters is how many more a pool has for flows with nothing in flight, so that those need not wait for
	// a request that may turn out to be slow.
	spareWriters = 16
	// maxInFlightPerClass bounds the requests that a slow webhook can hold when it covers many namespaces. Each keeps a
	// seat of API Priority and Fairness, and by default the priority level of kube-system's accounts has 98.
	maxInFlightPerClass = 2*writers + spareWriters
	// A request is slow once it has taken slowAfter. That is Kubernetes' own objective for the latency of a write.
	slowAfter = time.Second
	// forgetAfter is how long an idle flow is remembered. It is longer than the engine's longest backoff, so that a flow
	// whose webhook keeps timing out is still known to be slow when it is retried.
	forgetAfter = 5 * time.Minute
)

// backlog holds the requests that wait to be sent, and chooses the next one. It does no I/O and reads no clock.
//
// A request that has been sent cannot be taken back, so taking turns is not enough: requests that spend ten seconds in
// a webhook would soon hold every writer. So slow flows have a pool of writers of their own. Each pool is divided
// evenly among the classes, and then among the flows of a class.
type backlog struct {
	classes map[classKey]*class
	flows   map[flowKey]*flow
	// waiting has the flows with waiting requests, in the order of their turns.
	waiting []*flow
	// inUse counts the writers of each pool that have a request.
	inUse [poolCount]int
	// turns counts the requests that have been sent.
	turns uint64
	// recent has a *flight for each request that holds a writer of the prompt pool, oldest first.
	recent list.List
	// forgotAt is when idle flows were last forgotten.
	forgotAt time.Time
}

// pool is a set of writers.
type pool uint8

const (
	promptPool pool = iota
	slowPool
	poolCount
)

// flight is a request that has been sent and not answered.
type flight struct {
	*engine.Request
	flow *flow
	sent time.Time
	pool pool
	// overdue is set if the prompt pool sent the request and it has proved slow. It then holds no writer.
	overdue bool
	// inRecent is its place in backlog.recent, if it has one.
	inRecent *list.Element
}

func newBacklog() *backlog {
	return &backlog{classes: map[classKey]*class{}, flows: map[flowKey]*flow{}}
}

func (b *backlog) push(request *engine.Request) {
	key := flowKeyOf(request)
	if b.classes[key.classKey] == nil {
		b.classes[key.classKey] = &class{}
	}
	f := b.flows[key]
	if f == nil {
		f = newFlow(b.classes[key.classKey])
		b.flows[key] = f
	}
	if f.empty() {
		b.waiting = append(b.waiting, f)
	}
	f.push(request)
}

func (b *backlog) maySend(f *flow) bool {
	switch {
	case f.class.inFlight == 0:
		// However many other requests are stuck, binds and node lifecycle go on.
		return true
	case f.class.inFlight >= maxInFlightPerClass || f.inFlight >= writers:
		return false
	case f.class.inFlight >= maxInFlightPerClass-spareWriters && f.slowRounds > 0:
		// The rest is kept for the flows that have not been slow.
		return false
	case f.inFlight == 0:
		return b.inUse[f.pool()] < writers+spareWriters
	default:
		return b.inUse[f.pool()] < writers
	}
}

// next returns the flow whose turn it is, or nil if none may send.
func (b *backlog) next() *flow {
	var next *flow
	for _, f := range b.waiting {
		if b.maySend(f) && (next == nil || f.goesBefore(next)) {
			next = f
		}
	}
	return next
}

// start takes a request from the flow that next has returned. The caller must send it, and then call finish.
func (b *backlog) start(f *flow, now time.Time) *flight {
	sent := &flight{Request: f.pop(), flow: f, sent: now, pool: f.pool()}
	i := slices.Index(b.waiting, f)
	b.waiting = slices.Delete(b.waiting, i, i+1)
	if !f.empty() {
		b.waiting = append(b.waiting, f)
	}
	b.turns++
	f.class.shares[sent.pool].lastTurn = b.turns

	f.inFlight++
	f.class.inFlight++
	f.class.shares[sent.pool].inUse++
	b.inUse[sent.pool]++
	if sent.pool == promptPool {
		sent.inRecent = b.recent.PushBack(sent)
	}
	return sent
}

// finish records the answer to a request.
func (b *backlog) finish(answered *flight, now time.Time) {
	f := answered.flow
	f.inFlight--
	f.class.inFlight--
	f.recordAnswer(answered.sent, now)
	if answered.overdue {
		f.overdue--
	} else {
		b.freeWriter(answered)
	}
}

func (b *backlog) freeWriter(holder *flight) {
	holder.flow.class.shares[holder.pool].inUse--
	b.inUse[holder.pool]--
	if holder.inRecent != nil {
		b.recent.Remove(holder.inRecent)
	}
}

// nextOverdue is when advance will next free a writer, unless an answer comes first. It is zero if there is no such time.
func (b *backlog) nextOverdue() time.Time {
	if b.recent.Len() == 0 {
		return time.Time{}
	}
	return b.recent.Front().Value.(*flight).sent.Add(slowAfter)
}

// advance takes the prompt pool's writers back from the requests that have proved slow, and forgets idle flows.
func (b *backlog) advance(now time.Time) {
	for b.recent.Len() > 0 && !now.Before(b.nextOverdue()) {
		oldest := b.recent.Front().Value.(*flight)
		oldest.overdue = true
		oldest.flow.overdue++
		b.freeWriter(oldest)
	}
	if now.Sub(b.forgotAt) >= forgetAfter {
		b.forgotAt = now
		maps.DeleteFunc(b.flows, func(_ flowKey, f *flow) bool {
			return f.empty() && f.inFlight == 0 && now.Sub(f.lastAnswer) >= forgetAfter
		})
	}
}
