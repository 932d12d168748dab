package scheduling

import (
	"container/list"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/scheduler"
)

// waitingRoom holds the pods that fit nowhere, in groups that fit or fail together.
// An event that could help a group wakes its first pod alone, and each pod that
// is placed calls the next. So waiting costs the same for one pod as for thousands.
type waitingRoom struct {
	groups map[groupKey]*group
	seats  map[cluster.Ref]waitingSeat
	// asleep has, for each event, the groups that it wakes, in the order they lay down.
	asleep [eventCount]list.List
}

type groupKey struct {
	shape    *scheduler.Shape
	pinnedTo string
	// nominee is set for a pod that was promised a node, and so has a fate of its own.
	nominee types.UID
}

type group struct {
	key  groupKey
	pods list.List // of cluster.Ref
	beds [eventCount]*list.Element

	// The group is not diagnosed again, nor tried at a high price, before notBefore.
	attempts  int
	notBefore time.Time
	wakeOn    Events

	// message is the last that any of its pods was given, and edition counts how often that has changed.
	message string
	edition int
}

type waitingSeat struct {
	group   *group
	element *list.Element
	// edition is that of the pod's own message.
	edition int
}

func newWaitingRoom() *waitingRoom {
	return &waitingRoom{groups: map[groupKey]*group{}, seats: map[cluster.Ref]waitingSeat{}}
}

// groupOf returns the group in which the pod waits, or nil.
func (w *waitingRoom) groupOf(pod cluster.Ref) *group { return w.seats[pod].group }

func (w *waitingRoom) join(pod *cluster.Pod, nominated bool, marks *effect.Queue) *group {
	key := groupKey{shape: pod.Shape, pinnedTo: pod.PinnedTo}
	if nominated {
		key.nominee = pod.UID
	}
	if g := w.groupOf(pod.Ref()); g != nil && g.key == key {
		return g
	}
	w.leave(pod.Ref(), marks)
	g := w.groups[key]
	if g == nil {
		g = &group{key: key}
		w.groups[key] = g
	}
	w.seats[pod.Ref()] = waitingSeat{group: g, element: g.pods.PushBack(pod.Ref())}
	return g
}

// leave takes a pod out of its group, if it is in one, and calls the next.
func (w *waitingRoom) leave(pod cluster.Ref, marks *effect.Queue) {
	seat, found := w.seats[pod]
	if !found {
		return
	}
	g, wasFirst := seat.group, seat.group.pods.Front() == seat.element
	delete(w.seats, pod)
	g.pods.Remove(seat.element)
	if g.pods.Len() == 0 {
		w.rouse(g)
		delete(w.groups, g.key)
	} else if wasFirst {
		*marks = append(*marks, g.first())
	}
}

// tell notes the message that a pod is given, and calls the pod behind it if that has an older one.
func (w *waitingRoom) tell(pod cluster.Ref, message string, marks *effect.Queue) {
	seat := w.seats[pod]
	g := seat.group
	if message != g.message {
		g.message, g.edition = message, g.edition+1
	}
	seat.edition = g.edition
	w.seats[pod] = seat
	if next := seat.element.Next(); next != nil && w.seats[next.Value.(cluster.Ref)].edition < g.edition {
		*marks = append(*marks, effect.QueueItem{Key: next.Value.(cluster.Ref), Priority: math.MinInt32})
	}
}

func (g *group) first() effect.QueueItem {
	return effect.QueueItem{Key: g.pods.Front().Value.(cluster.Ref), Priority: g.key.shape.Priority()}
}

// sleep lets the group wait for its wakeOn events.
func (w *waitingRoom) sleep(g *group) {
	for event := range eventCount {
		if g.wakeOn&(1<<event) != 0 && g.beds[event] == nil {
			g.beds[event] = w.asleep[event].PushBack(g)
		}
	}
}

func (w *waitingRoom) rouse(g *group) {
	for event, bed := range g.beds {
		if bed != nil {
			w.asleep[event].Remove(bed)
			g.beds[event] = nil
		}
	}
}

// wake marks the first pod of each group that one of the events could help.
func (w *waitingRoom) wake(events Events, marks *effect.Queue) {
	for event := range eventCount {
		for events&(1<<event) != 0 && w.asleep[event].Len() > 0 {
			g := w.asleep[event].Front().Value.(*group)
			w.rouse(g)
			*marks = append(*marks, g.first())
		}
	}
}
