package engine

import "time"

// contact adds up the time during which the API server could not be reached. An outage
// counts from the last word before it to the first word after.
type contact struct {
	last     time.Time
	lost     bool
	downtime time.Duration
}

func (c *contact) heard(at time.Time) {
	if !at.After(c.last) {
		return
	}
	c.downtime, c.last, c.lost = c.downtimeAt(at), at, false
}

func (c *contact) downtimeAt(now time.Time) time.Duration {
	if c.lost && !c.last.IsZero() {
		return c.downtime + now.Sub(c.last)
	}
	return c.downtime
}

// ObserveConnection takes the outcome of an attempt to reach the API server, such as opening a
// watch. The answers to the engine's own requests are noted already.
func (e *Engine) ObserveConnection(err error, at time.Time) {
	if unreachable(err) {
		e.contact.lost = true
	} else {
		e.contact.heard(at)
	}
}
