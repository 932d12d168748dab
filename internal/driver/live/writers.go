package live

import (
	"context"
	"log/slog"
	"time"

	"github.com/muster-k8s/muster/internal/engine"
)

const writerIdleTime = time.Second

// tokenState says whether the driver has a token of the rate limiter for its next request.
type tokenState uint8

const (
	noToken tokenState = iota
	tokenAwaited
	tokenHeld
)

// startWrites sends as many of the waiting requests as the writers and the rate limit allow.
func (d *driver) startWrites(ctx context.Context, now time.Time) {
	d.backlog.advance(now)
	for ctx.Err() == nil && d.token != tokenAwaited {
		flow := d.backlog.next()
		if flow == nil {
			return
		}
		if d.token == noToken && !d.limiter.TryAccept() {
			d.awaitToken(ctx)
			return
		}
		d.token = noToken
		flight := d.backlog.start(flow, now)
		select {
		case d.idleWriters <- flight:
		default:
			d.group.Go(func() { d.runWriter(ctx, flight) })
		}
	}
}

// runWriter sends a request, and then further ones until it has been idle for a while. A new goroutine for each request
// would have to grow its stack each time.
func (d *driver) runWriter(ctx context.Context, flight *flight) {
	idle := time.NewTimer(writerIdleTime)
	defer idle.Stop()
	for {
		d.write(ctx, flight)
		idle.Reset(writerIdleTime)
		select {
		case flight = <-d.idleWriters:
		case <-idle.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (d *driver) awaitToken(ctx context.Context) {
	d.token = tokenAwaited
	d.group.Go(func() {
		if d.limiter.Wait(ctx) == nil {
			d.post(ctx, func(*engine.Engine) { d.token = tokenHeld })
		}
	})
}

// write sends one request, and posts the response to the engine.
func (d *driver) write(ctx context.Context, flight *flight) {
	start := time.Now()
	object, err := d.client.doForEngine(withToken(d.requestCtx), flight.Write)
	answered := time.Now()
	d.pacer.recordLatency(answered.Sub(start))
	if d.log.Enabled(ctx, slog.LevelDebug) {
		ref := flight.Ref
		d.log.Debug("Request", "verb", flight.Verb.String(), "namespace", ref.Namespace, "object", ref.String(), "err", err)
	}
	d.post(ctx, func(e *engine.Engine) {
		d.backlog.finish(flight, answered)
		e.Complete(flight.Request, engine.Result{Object: object, Err: err}, time.Now())
	})
}
