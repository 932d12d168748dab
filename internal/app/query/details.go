package query

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// details implements why.Details by making requests. It is not safe for concurrent use.
type details struct {
	// ctx is stored because the methods of why.Details take no context.
	ctx         context.Context
	client      *live.Client
	eventClient corev1client.EventsGetter
	eventCache  map[cluster.Ref][]why.Event
	// slowErrors has the error of each resource for which a request timed out or stayed throttled. Such a resource is
	// not asked for again, because a survey would otherwise wait as long for every one of its pods.
	slowErrors map[string]error
}

// StoredObject implements why.Details.
func (d *details) StoredObject(ref cluster.Ref) (cluster.APIObject, *unread.Item) {
	if err := d.slowErrors[ref.Kind.Resource()]; err != nil {
		return nil, &newReadError(unread.Object(ref), err).Item
	}
	object, failure := get(d.ctx, d.client, ref)
	if failure == nil || IsMissing(failure) {
		return object, nil
	}
	return nil, d.record(failure)
}

// Events implements why.Details. It keeps the events that it has listed.
func (d *details) Events(object cluster.Object) ([]why.Event, *unread.Item) {
	ref := cluster.RefOf(object)
	if events, cached := d.eventCache[ref]; cached {
		return events, nil
	}
	target := unread.Target{Resource: "events", Namespace: ref.Namespace}
	if err := d.slowErrors[target.Resource]; err != nil {
		return nil, &newReadError(target, err).Item
	}
	options := metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(object.GetUID())}
	list, err := d.eventClient.Events(ref.Namespace).List(d.ctx, options)
	if err != nil {
		return nil, d.record(newReadError(target, err))
	}
	d.eventCache[ref] = oldestFirst(list.Items)
	return d.eventCache[ref], nil
}

// record remembers a failure if it was slow, and returns its item.
func (d *details) record(failure *ReadError) *unread.Item {
	if failure.Reason == unread.Timeout || apierrors.IsTooManyRequests(failure) {
		d.slowErrors[failure.Resource] = failure.cause
	}
	return &failure.Item
}

func oldestFirst(listed []corev1.Event) []why.Event {
	var events []why.Event
	for _, event := range listed {
		// Clients of the core API set lastTimestamp. Clients of events.k8s.io set eventTime, and series for repeats.
		at := effect.Latest(event.LastTimestamp.Time, event.EventTime.Time)
		if event.Series != nil {
			at = event.Series.LastObservedTime.Time
		}
		events = append(events, why.Event{
			Warning: event.Type == corev1.EventTypeWarning,
			Reason:  event.Reason,
			Message: event.Message,
			At:      at,
		})
	}
	slices.SortStableFunc(events, func(a, b why.Event) int { return a.At.Compare(b.At) })
	return events
}
