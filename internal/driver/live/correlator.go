package live

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
)

// These limits are the defaults of client-go's EventCorrelator, which stock's components use.
const (
	// From the tenth message with one reason within ten minutes, an object's events are combined into one.
	combineAfter  = 10
	combineWithin = 10 * time.Minute
	// An object may have 25 events of a type at once, and then one in five minutes.
	eventBurst      = 25
	eventsPerSecond = 1.0 / 300
)

const correlatorCacheSize = 1024

// correlator counts repeated events and limits floods, with the same results as client-go's EventCorrelator. That one computes
// a patch even for the events that it drops, which in a large rollout are nearly all.
type correlator struct {
	aggregator *record.EventAggregator
	spamFilter *record.EventSourceObjectSpamFilter
	// series has an *eventSeries for each key of the aggregator.
	series *lru.Cache
}

// eventSeries is what the repeats of an event have in common, and their number.
type eventSeries struct {
	name  string
	first metav1.Time
	count int32
}

func newCorrelator(clock clock.PassiveClock) *correlator {
	spamKey := func(e *corev1.Event) string {
		about := &e.InvolvedObject
		return e.Source.Component + about.Kind + about.Namespace + about.Name + string(about.UID) + e.Type
	}
	return &correlator{
		aggregator: record.NewEventAggregator(correlatorCacheSize, record.EventAggregatorByReasonFunc,
			record.EventAggregatorByReasonMessageFunc, combineAfter, int(combineWithin.Seconds()), clock),
		spamFilter: record.NewEventSourceObjectSpamFilter(correlatorCacheSize, eventBurst, eventsPerSecond, clock, spamKey),
		series:     lru.New(correlatorCacheSize),
	}
}

// correlate returns the event to write, or nil. An event with a Count above 1 updates an earlier one.
func (c *correlator) correlate(event *corev1.Event) *corev1.Event {
	event, key := c.aggregator.EventAggregate(event)
	if known, found := c.series.Get(key); found {
		series := known.(*eventSeries)
		series.count++
		event.Name = series.name
		event.FirstTimestamp = series.first
		event.Count = series.count
	} else {
		c.series.Add(key, &eventSeries{name: event.Name, first: event.FirstTimestamp, count: event.Count})
	}
	if c.spamFilter.Filter(event) {
		return nil
	}
	return event
}

// repeatPatch returns the merge patch that brings an earlier event up to date with its repeat.
func repeatPatch(event *corev1.Event) []byte {
	return mustMarshal(jsonObject{"count": event.Count, "lastTimestamp": event.LastTimestamp, "message": event.Message})
}
