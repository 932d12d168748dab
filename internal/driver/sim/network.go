package sim

import (
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/engine"
)

// Network is what lies between the engine and the API server. The zero Network has no delays and no faults.
type Network struct {
	// Intercept, if set, is called in place of each request. It calls send to let the request reach the server, and
	// returns the response that the engine gets.
	Intercept func(request *engine.Request, send func() engine.Result) engine.Result
	// Stalled holds back the watch events of each kind for which it is set.
	Stalled [cluster.MaxKinds]bool
	// Lag is the longest delay of a watch event of each kind. Each delay is random.
	Lag [cluster.MaxKinds]time.Duration
	// Latency is the longest delay of a request, and again of its response.
	Latency time.Duration
	// CrashIn, if positive, restarts the engine once so many more requests have reached the server.
	CrashIn int
}

// watchEvent is a change on its way to the engine.
type watchEvent struct {
	apiserver.Event
	due time.Time
}

// transit is a request on its way to the server or, once it has a result, on its way back.
type transit struct {
	request *engine.Request
	result  *engine.Result
	due     time.Time
}

// randomArrival returns a time between now and the longest delay, in whole milliseconds.
func (c *Cluster) randomArrival(longest time.Duration) time.Time {
	if longest < time.Millisecond {
		return c.now
	}
	return c.now.Add(time.Duration(c.rand.Int64N(longest.Milliseconds()+1)) * time.Millisecond)
}

func (c *Cluster) queueWatchEvent(event apiserver.Event) {
	if c.watched[event.Kind] {
		c.watchEvents = append(c.watchEvents, watchEvent{event, c.randomArrival(c.Lag[event.Kind])})
	}
	if c.options.OnChange != nil {
		c.options.OnChange(event)
	}
}

// deliverWatchEvents passes the events that are due to the engine. A watch keeps its order, so a late event holds
// back the later events of its kind.
func (c *Cluster) deliverWatchEvents() {
	blocked := c.Stalled
	undelivered := c.watchEvents[:0]
	for _, event := range c.watchEvents {
		if event.due.After(c.now) {
			blocked[event.Kind] = true
		}
		switch {
		case blocked[event.Kind]:
			undelivered = append(undelivered, event)
		case event.Deleted:
			c.engine.ObserveDeleted(event.Kind, event.Object, c.now)
		default:
			c.engine.Observe(event.Kind, c.compactor.Compact(event.Object), c.now)
		}
	}
	clear(c.watchEvents[len(undelivered):])
	c.watchEvents = undelivered
}

// Relist breaks a kind's watch, which loses the events on their way, and lists the kind again.
func (c *Cluster) Relist(kind cluster.Kind) {
	if !c.watched[kind] {
		return
	}
	c.watchEvents = slices.DeleteFunc(c.watchEvents, func(event watchEvent) bool { return event.Kind == kind })
	var objects []cluster.Object
	for _, object := range c.API.List(kind) {
		objects = append(objects, c.compactor.Compact(object))
	}
	c.engine.ObserveList(kind, objects, c.API.ResourceVersion(), c.now)
}

// transport takes on new requests, and delivers the requests and responses that are due. It reports whether it
// delivered any.
func (c *Cluster) transport(requests []*engine.Request) (moved bool) {
	// Concurrent requests race on a real network, so no controller may depend on their order.
	c.rand.Shuffle(len(requests), func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
	for _, request := range requests {
		c.inTransit = append(c.inTransit, transit{request: request, due: c.randomArrival(c.Latency)})
	}
	for i := range c.inTransit {
		t := &c.inTransit[i]
		if t.result == nil && !t.due.After(c.now) {
			result, duration := c.send(t.request)
			t.result = &result
			t.due = c.randomArrival(c.Latency).Add(duration)
			moved = true
			c.CrashIn--
			if c.CrashIn == 0 {
				c.Restart()
				return true
			}
		}
		if t.result != nil && !t.due.After(c.now) {
			c.engine.Complete(t.request, *t.result, c.now)
			t.request = nil
			moved = true
		}
	}
	c.inTransit = slices.DeleteFunc(c.inTransit, func(t transit) bool { return t.request == nil })
	return moved
}

// send carries out a request. It returns the result, and the time that the request itself takes.
func (c *Cluster) send(request *engine.Request) (result engine.Result, duration time.Duration) {
	serve := func() (served engine.Result) {
		if request.Verb == effect.VerbCall {
			served, duration = c.answerCall(request.Call)
		} else {
			served.Object, served.Err = c.API.Do(request.Write)
		}
		return served
	}
	if c.Intercept != nil {
		result = c.Intercept(request, serve)
	} else {
		result = serve()
	}
	return result, duration
}

// nextArrival is when the next watch event, request or response is due. It is zero if none is.
func (c *Cluster) nextArrival() time.Time {
	var next time.Time
	// Only the first event of each kind counts, because the others wait behind it.
	skipped := c.Stalled
	for _, event := range c.watchEvents {
		if !skipped[event.Kind] {
			skipped[event.Kind] = true
			next = effect.Earliest(next, event.due)
		}
	}
	for _, t := range c.inTransit {
		next = effect.Earliest(next, t.due)
	}
	return next
}
