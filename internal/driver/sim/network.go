package sim

import (
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/engine"
)

// Network is what lies between the engine and the API server. The zero Network is perfect.
type Network struct {
	// Intercept, if set, can refuse a request or lose its answer.
	Intercept func(request *engine.Request, send func() engine.Result) engine.Result
	// Stalled holds back the watch of each kind for which it is set.
	Stalled [cluster.MaxKinds]bool
	// Lag is the longest that each kind's watch takes, and Latency the longest that a request or its answer does.
	Lag     [cluster.MaxKinds]time.Duration
	Latency time.Duration
	// CrashIn, if set, is after how many more requests the engine is replaced.
	CrashIn int
}

// news is a change on its way to the engine.
type news struct {
	apiserver.Event
	due time.Time
}

// trip is a request on its way to the server or, with a result, back.
type trip struct {
	request *engine.Request
	result  *engine.Result
	due     time.Time
}

func (c *Cluster) within(longest time.Duration) time.Time {
	if longest < time.Millisecond {
		return c.now
	}
	return c.now.Add(time.Duration(c.rand.Int64N(longest.Milliseconds()+1)) * time.Millisecond)
}

func (c *Cluster) changed(event apiserver.Event) {
	if c.watched[event.Kind] {
		c.undelivered = append(c.undelivered, news{event, c.within(c.Lag[event.Kind])})
	}
	if c.options.OnChange != nil {
		c.options.OnChange(event)
	}
}

// deliver keeps each kind's changes in order, so a late one holds back those behind it.
func (c *Cluster) deliver() {
	held := c.Stalled
	c.undelivered = slices.DeleteFunc(c.undelivered, func(n news) bool {
		switch held[n.Kind] = held[n.Kind] || n.due.After(c.now); {
		case held[n.Kind]:
			return false
		case n.Deleted:
			c.engine.ObserveDeleted(n.Kind, n.Object, c.now)
		default:
			c.engine.Observe(n.Kind, c.compactor.Compact(n.Object), c.now)
		}
		return true
	})
}

// Relist breaks a kind's watch, which loses the changes on their way, and lists the kind anew.
func (c *Cluster) Relist(kind cluster.Kind) {
	if !c.watched[kind] {
		return
	}
	c.undelivered = slices.DeleteFunc(c.undelivered, func(n news) bool { return n.Kind == kind })
	var objects []cluster.Object
	for _, object := range c.API.List(kind) {
		objects = append(objects, c.compactor.Compact(object))
	}
	c.engine.ObserveList(kind, objects, c.API.ResourceVersion(), c.now)
}

// travel takes on the new requests, moves those that are due, and reports whether any did.
func (c *Cluster) travel(requests []*engine.Request) (moved bool) {
	// Requests race on a real network, so their order must not matter.
	c.rand.Shuffle(len(requests), func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
	for _, request := range requests {
		c.trips = append(c.trips, trip{request: request, due: c.within(c.Latency)})
	}
	for i := range c.trips {
		t := &c.trips[i]
		if t.result == nil && !t.due.After(c.now) {
			result, duration := c.send(t.request)
			t.result, t.due, moved = &result, c.within(c.Latency).Add(duration), true
			if c.CrashIn--; c.CrashIn == 0 {
				c.Restart()
				return true
			}
		}
		if t.result != nil && !t.due.After(c.now) {
			c.engine.Complete(t.request, *t.result, c.now)
			t.request, moved = nil, true
		}
	}
	c.trips = slices.DeleteFunc(c.trips, func(t trip) bool { return t.request == nil })
	return moved
}

// send carries out a request. It returns the result, and the time that the request itself takes.
func (c *Cluster) send(request *engine.Request) (engine.Result, time.Duration) {
	var duration time.Duration
	send := func() (result engine.Result) {
		if request.Verb == effect.VerbCall {
			result, duration = c.answerCall(request.Call)
		} else {
			result.Object, result.Err = c.API.Do(request.Write)
		}
		return result
	}
	var result engine.Result
	if c.Intercept != nil {
		result = c.Intercept(request, send)
	} else {
		result = send()
	}
	return result, duration
}

// nextArrival is when something on its way next gets there, or zero.
func (c *Cluster) nextArrival() (next time.Time) {
	held := c.Stalled
	for _, n := range c.undelivered {
		if !held[n.Kind] {
			held[n.Kind], next = true, effect.Earliest(next, n.due)
		}
	}
	for _, t := range c.trips {
		next = effect.Earliest(next, t.due)
	}
	return next
}
