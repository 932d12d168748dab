package live

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/utils/clock"

	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	eventWriters = 16
	// Up to eventIntakeLength events may wait for the correlator, and up to eventQueueLength for each writer.
	// Further events are dropped.
	eventIntakeLength = 16384
	eventQueueLength  = 2048
	// With manyEvents in a writer's queue, saving CPU matters more than the latency of each.
	manyEvents      = 8
	maxEventMessage = 1024
	// maxEventDelay is how long an event may wait for the engine's writes to finish.
	maxEventDelay = 30 * time.Second
)

type timedEvent struct {
	*effect.Event
	at time.Time
	// correlated is nil for an event that bypasses the correlator.
	correlated *corev1.Event
}

// recorder writes Kubernetes events, at a lower priority than the engine's writes. Like stock's components, it
// counts repeats and limits floods.
type recorder struct {
	client  *Client
	pacer   *pacer
	limiter *rateLimiter
	// limiterTurn lets one event at a time wait for the rate limit, as one of the engine's requests at a time does.
	// Otherwise the event writers would take most of the rate.
	limiterTurn chan struct{}
	log         *slog.Logger
	intake      chan *timedEvent
	// Each object's events use one queue, and so stay in order.
	queues [eventWriters]chan *timedEvent
	seed   maphash.Seed

	mutex sync.Mutex
	// quiet is closed while the engine has few requests in flight.
	quiet chan struct{}
	busy  bool
}

func newRecorder(client *Client, limiter *rateLimiter, pacer *pacer, log *slog.Logger) *recorder {
	r := &recorder{
		client: client, pacer: pacer, log: log, seed: maphash.MakeSeed(), quiet: make(chan struct{}),
		intake: make(chan *timedEvent, eventIntakeLength), limiter: limiter, limiterTurn: make(chan struct{}, 1),
	}
	close(r.quiet)
	for i := range r.queues {
		r.queues[i] = make(chan *timedEvent, eventQueueLength)
	}
	return r
}

// add queues an event, or drops it if the queue is full. It never blocks.
func (r *recorder) add(event *effect.Event, at time.Time) {
	r.offer(r.intake, &timedEvent{Event: event, at: at})
}

func (r *recorder) offer(queue chan<- *timedEvent, event *timedEvent) {
	select {
	case queue <- event:
	default:
		r.log.Debug("Dropped an event", "about", event.InvolvedObject, "reason", event.Reason)
	}
}

// correlate passes events from the intake to the writers' queues. It runs even while the engine is busy, so that a
// flood of events about one object is thinned out before it can fill a queue.
func (r *recorder) correlate(ctx context.Context) {
	correlator := newCorrelator(clock.RealClock{})
	each(ctx, r.intake, func(event *timedEvent) {
		// A Scheduled event never repeats, and would only evict the events that do from the correlator's cache.
		if !event.Milestone && event.Reason != effect.ReasonScheduled {
			event.correlated = correlator.correlate(apiEvent(event.Event, event.at))
			if event.correlated == nil {
				return
			}
		}
		r.offer(r.queues[maphash.String(r.seed, event.InvolvedObject.Name)%eventWriters], event)
	})
}

func each(ctx context.Context, queue <-chan *timedEvent, visit func(*timedEvent)) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-queue:
			visit(event)
		}
	}
}

func (r *recorder) setBusy(busy bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	switch {
	case busy && !r.busy:
		r.quiet = make(chan struct{})
	case !busy && r.busy:
		close(r.quiet)
	}
	r.busy = busy
}

// waitUntilQuiet returns once the engine is not busy, or at the given time.
func (r *recorder) waitUntilQuiet(ctx context.Context, until time.Time) {
	r.mutex.Lock()
	quiet := r.quiet
	r.mutex.Unlock()
	select {
	case <-quiet:
	case <-time.After(time.Until(until)):
	case <-ctx.Done():
	}
}

func (r *recorder) runWriter(ctx context.Context, queue <-chan *timedEvent) {
	each(ctx, queue, func(event *timedEvent) {
		r.waitUntilQuiet(ctx, event.at.Add(maxEventDelay))
		if len(queue) >= manyEvents {
			r.pacer.recordBulkWrite()
		}
		if err := r.write(ctx, event); err != nil {
			r.log.Debug("Could not write an event", "about", event.InvolvedObject, "reason", event.Reason, "err", err)
		}
	})
}

func (r *recorder) write(ctx context.Context, timed *timedEvent) error {
	r.limiterTurn <- struct{}{}
	err := r.limiter.Wait(ctx)
	<-r.limiterTurn
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(withToken(ctx), DefaultRequestTimeout)
	defer cancel()
	if timed.correlated == nil {
		return r.client.createEvent(ctx, apiEvent(timed.Event, timed.at))
	}
	event := timed.correlated
	if event.Count > 1 {
		err := r.client.byVersion[corev1.SchemeGroupVersion].Patch(types.StrategicMergePatchType).
			Namespace(event.Namespace).Resource("events").Name(event.Name).
			Body(repeatPatch(event)).Do(ctx).Error()
		// The first event may have expired, and is then created again.
		if !apierrors.IsNotFound(err) {
			return err
		}
	}
	return r.client.createEvent(ctx, event)
}

// Record writes one event immediately, without correlating it.
func (c *Client) Record(ctx context.Context, event *effect.Event) error {
	return c.createEvent(ctx, apiEvent(event, time.Now()))
}

func (c *Client) createEvent(ctx context.Context, event *corev1.Event) error {
	return c.byVersion[corev1.SchemeGroupVersion].Post().Namespace(event.Namespace).Resource("events").Body(event).Do(ctx).Error()
}

func apiEvent(e *effect.Event, at time.Time) *corev1.Event {
	message := e.Message
	if len(message) > maxEventMessage {
		message = fmt.Sprintf("%.*s ...", maxEventMessage-4, message)
	}
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Name:      util.GenerateEventName(e.InvolvedObject.Name, time.Now().UnixNano()),
			Namespace: cmp.Or(e.InvolvedObject.Namespace, metav1.NamespaceDefault),
		},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: e.InvolvedObject.Kind.GroupVersion().String(), Kind: e.InvolvedObject.Kind.String(),
			Namespace: e.InvolvedObject.Namespace, Name: e.InvolvedObject.Name, UID: e.UID,
		},
		Type: e.Type, Reason: e.Reason, Message: message,
		Source: corev1.EventSource{Component: e.Source}, ReportingController: e.Source,
		FirstTimestamp: metav1.NewTime(at), LastTimestamp: metav1.NewTime(at), Count: 1,
	}
}
