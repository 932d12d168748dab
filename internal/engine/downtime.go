package engine

import "time"

// downtimeTracker adds up the time during which the API server could not be reached. An outage counts from the
// last contact before it to the first contact after it. Node lifecycle subtracts this time, because kubelets could
// not renew their Leases either.
type downtimeTracker struct {
	// connectedSince is the first contact, or the first after the last outage.
	connectedSince time.Time
	lastContact    time.Time
	// unreachable is set if a request has failed to reach the server since lastContact.
	unreachable bool
	// total covers the outages that ended by lastContact.
	total time.Duration
}

func (d *downtimeTracker) recordContact(at time.Time) {
	if at.Before(d.lastContact) {
		return
	}
	if d.unreachable || d.connectedSince.IsZero() {
		d.connectedSince = at
	}
	d.total = d.totalAt(at)
	d.lastContact = at
	d.unreachable = false
}

// totalAt includes the outage that is in progress, if there is one.
func (d *downtimeTracker) totalAt(now time.Time) time.Duration {
	if d.unreachable && !d.lastContact.IsZero() {
		return d.total + now.Sub(d.lastContact)
	}
	return d.total
}

// ObserveConnection takes the outcome of an attempt to reach the API server, such as opening a watch. The driver
// need not call it for the engine's own requests.
func (e *Engine) ObserveConnection(err error, at time.Time) {
	if isUnreachable(err) {
		e.downtime.unreachable = true
	} else {
		e.downtime.recordContact(at)
	}
}

func (d *downtimeTracker) connectedSinceAt(now time.Time) time.Time {
	if d.unreachable {
		return now
	}
	return d.connectedSince
}
