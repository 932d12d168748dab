package why

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// keptEvents is how many events about one object a Journal keeps.
const keptEvents = 5

// Journal is the Details of a simulation.
type Journal struct {
	get    func(cluster.Ref) cluster.APIObject
	events map[types.UID][]Event
}

// NewJournal returns one that finds whole objects with get.
func NewJournal(get func(cluster.Ref) cluster.APIObject) *Journal {
	return &Journal{get, map[types.UID][]Event{}}
}

// Note takes in an event. Only warnings explain anything.
func (j *Journal) Note(event *effect.Event, at time.Time) {
	if event.Type == corev1.EventTypeWarning {
		kept := j.events[event.UID]
		j.events[event.UID] = append(kept[max(len(kept)-keptEvents+1, 0):], Event{true, event.Reason, event.Message, at})
	}
}

// Whole implements Details.
func (j *Journal) Whole(ref cluster.Ref) cluster.APIObject { return j.get(ref) }

// Events implements Details.
func (j *Journal) Events(object cluster.Object) []Event { return j.events[object.GetUID()] }
