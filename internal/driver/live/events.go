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
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"

	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	eventWriters = 16
	// How many events may wait for the correlator, and for each writer. More are dropped.
	eventIntakeLength, eventQueueLength = 16384, 2048
	maxEventMessage                     = 1024
	// yieldFor is how old an event may get while it waits for real work to finish.
	yieldFor = 30 * time.Second
)

type timedEvent struct {
	*effect.Event
	at time.Time
	// correlated is nil for an event that goes as it is.
	correlated *record.EventCorrelateResult
}

// recorder writes events when the writers have nothing better to do. It counts
// repeats and limits floods with client-go's correlator, as stock components do.
type recorder struct {
	client *Client
	log    *slog.Logger
	intake chan timedEvent
	// Each object's events use one queue, and so stay in order.
	queues [eventWriters]chan timedEvent
	seed   maphash.Seed

	mutex sync.Mutex
	// quiet is closed while no real work is waiting.
	quiet chan struct{}
	busy  bool
}

func newRecorder(client *Client, log *slog.Logger) *recorder {
	r := &recorder{
		client: client, log: log, seed: maphash.MakeSeed(), quiet: make(chan struct{}),
		intake: make(chan timedEvent, eventIntakeLength),
	}
	close(r.quiet)
	for i := range r.queues {
		r.queues[i] = make(chan timedEvent, eventQueueLength)
	}
	return r
}

// add never blocks.
func (r *recorder) add(event *effect.Event, at time.Time) {
	r.offer(r.intake, timedEvent{Event: event, at: at})
}

func (r *recorder) offer(queue chan<- timedEvent, event timedEvent) {
	select {
	case queue <- event:
	default:
		r.log.Debug("Dropped an event", "about", event.InvolvedObject, "reason", event.Reason)
	}
}

// correlate does not wait for real work, so that a flood about one object never fills a queue.
func (r *recorder) correlate(ctx context.Context) {
	correlator := record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{LRUCacheSize: 1024})
	each(ctx, r.intake, func(event timedEvent) {
		// A pod is scheduled once. Those events would only push out the ones that repeat.
		if !event.Milestone && event.Reason != effect.ReasonScheduled {
			var err error
			if event.correlated, err = correlator.EventCorrelate(apiEvent(event.Event, event.at)); err != nil || event.correlated.Skip {
				return
			}
		}
		r.offer(r.queues[maphash.String(r.seed, event.InvolvedObject.Name)%eventWriters], event)
	})
}

func each(ctx context.Context, queue <-chan timedEvent, visit func(timedEvent)) {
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

func (r *recorder) yield(ctx context.Context, until time.Time) {
	r.mutex.Lock()
	quiet := r.quiet
	r.mutex.Unlock()
	select {
	case <-quiet:
	case <-time.After(time.Until(until)):
	case <-ctx.Done():
	}
}

func (r *recorder) run(ctx context.Context, queue <-chan timedEvent) {
	each(ctx, queue, func(event timedEvent) {
		r.yield(ctx, event.at.Add(yieldFor))
		if err := r.write(ctx, event); err != nil {
			r.log.Debug("Could not write an event", "about", event.InvolvedObject, "reason", event.Reason, "err", err)
		}
	})
}

func (r *recorder) write(ctx context.Context, timed timedEvent) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if timed.correlated == nil {
		return r.client.createEvent(ctx, apiEvent(timed.Event, timed.at))
	}
	event, core := timed.correlated.Event, r.client.byVersion[corev1.SchemeGroupVersion]
	if event.Count > 1 {
		err := core.Patch(types.StrategicMergePatchType).Namespace(event.Namespace).Resource("events").Name(event.Name).Body(timed.correlated.Patch).Do(ctx).Error()
		if !apierrors.IsNotFound(err) {
			return err
		}
	}
	return r.client.createEvent(ctx, event)
}

// Record writes one event at once.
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
