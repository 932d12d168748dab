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

// unschedulablePods holds the pods that fit nowhere, in groups that fit or fail together.
// An event that could help a group wakes its first pod alone, and each pod that
// is placed calls the next. So waiting costs the same for one pod as for thousands.
type unschedulablePods struct {
	groups  map[groupKey]*unschedulableGroup
	members map[cluster.Ref]groupMember
	// subscribers has, for each event, the groups that it wakes, in the order they lay down.
	subscribers [eventCount]list.List
}

type groupKey struct {
	shape    *scheduler.Shape
	pinnedTo string
	// nominatedPod is set for a pod that was promised a node, and so has a fate of its own.
	nominatedPod types.UID
}

type unschedulableGroup struct {
	key           groupKey
	pods          list.List // of cluster.Ref
	subscriptions [eventCount]*list.Element

	// The group is not diagnosed again, nor tried at a high price, before notBefore.
	attempts     int
	backoffUntil time.Time
	requeueOn    Events

	// message is the last that any of its pods was given, and edition counts how often that has changed.
	message        string
	messageVersion int
}

type groupMember struct {
	group   *unschedulableGroup
	element *list.Element
	// messageVersion is that of the pod's own message.
	messageVersion int
}

func newUnschedulablePods() *unschedulablePods {
	return &unschedulablePods{groups: map[groupKey]*unschedulableGroup{}, members: map[cluster.Ref]groupMember{}}
}

// groupOf returns the group in which the pod waits, or nil.
func (w *unschedulablePods) groupOf(pod cluster.Ref) *unschedulableGroup { return w.members[pod].group }

func (w *unschedulablePods) add(pod *cluster.Pod, nominated bool, queue *effect.Queue) *unschedulableGroup {
	key := groupKey{shape: pod.Shape, pinnedTo: pod.PinnedTo}
	if nominated {
		key.nominatedPod = pod.UID
	}
	if g := w.groupOf(pod.Ref()); g != nil && g.key == key {
		return g
	}
	w.remove(pod.Ref(), queue)
	g := w.groups[key]
	if g == nil {
		g = &unschedulableGroup{key: key}
		w.groups[key] = g
	}
	w.members[pod.Ref()] = groupMember{group: g, element: g.pods.PushBack(pod.Ref())}
	return g
}

// remove takes a pod out of its group, if it is in one, and calls the next.
func (w *unschedulablePods) remove(pod cluster.Ref, queue *effect.Queue) {
	seat, found := w.members[pod]
	if !found {
		return
	}
	g, wasFirst := seat.group, seat.group.pods.Front() == seat.element
	delete(w.members, pod)
	g.pods.Remove(seat.element)
	if g.pods.Len() == 0 {
		w.unsubscribe(g)
		delete(w.groups, g.key)
	} else if wasFirst {
		*queue = append(*queue, g.first())
	}
}

// recordMessage notes the message that a pod is given, and calls the pod behind it if that has an older one.
func (w *unschedulablePods) recordMessage(pod cluster.Ref, message string, queue *effect.Queue) {
	seat := w.members[pod]
	g := seat.group
	if message != g.message {
		g.message, g.messageVersion = message, g.messageVersion+1
	}
	seat.messageVersion = g.messageVersion
	w.members[pod] = seat
	if next := seat.element.Next(); next != nil && w.members[next.Value.(cluster.Ref)].messageVersion < g.messageVersion {
		*queue = append(*queue, effect.QueueItem{Key: next.Value.(cluster.Ref), Priority: math.MinInt32})
	}
}

func (g *unschedulableGroup) first() effect.QueueItem {
	return effect.QueueItem{Key: g.pods.Front().Value.(cluster.Ref), Priority: g.key.shape.Priority()}
}

// subscribe lets the group wait for its wakeOn events.
func (w *unschedulablePods) subscribe(g *unschedulableGroup) {
	for event := range eventCount {
		if g.requeueOn&(1<<event) != 0 && g.subscriptions[event] == nil {
			g.subscriptions[event] = w.subscribers[event].PushBack(g)
		}
	}
}

func (w *unschedulablePods) unsubscribe(g *unschedulableGroup) {
	for event, bed := range g.subscriptions {
		if bed != nil {
			w.subscribers[event].Remove(bed)
			g.subscriptions[event] = nil
		}
	}
}

// requeueFor marks the first pod of each group that one of the events could help.
func (w *unschedulablePods) requeueFor(events Events, queue *effect.Queue) {
	for event := range eventCount {
		for events&(1<<event) != 0 && w.subscribers[event].Len() > 0 {
			g := w.subscribers[event].Front().Value.(*unschedulableGroup)
			w.unsubscribe(g)
			*queue = append(*queue, g.first())
		}
	}
}
