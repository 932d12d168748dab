package engine

// maxKeysSending is how many keys of one controller and namespace may have unanswered requests. The rest of a backlog
// stays in the work queue, where priorities apply and no decision grows old. The limit is for each namespace, so that
// one whose requests are slow does not hold back the keys of the others.
const maxKeysSending = 128

const maxSpareQueues = 64

// readyQueue has the queued items of one controller. They leave by priority and then in order of arrival, except that
// the items of a full namespace, which has reached maxKeysSending, let the others of their priority pass.
type readyQueue struct {
	length int
	// byNamespace and order have the namespaces with queued items. The first in order has the next item.
	byNamespace map[string]*namespaceQueue
	order       indexedHeap[namespaceQueue]
	// open counts those of them that are not full.
	open int
	// sending counts, by namespace, the keys that have unanswered requests.
	sending map[string]int
	// spare has queues that have become empty. Most hold one item for a moment, so they are reused.
	spare []*namespaceQueue
}

// namespaceQueue has the queued items of one namespace, and is never empty.
type namespaceQueue struct {
	indexedHeap[workItem]
	full       bool
	orderIndex int
}

func (n *namespaceQueue) first() *workItem { return n.items[0] }

func itemBefore(a, b *workItem) bool {
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	return a.sequence < b.sequence
}

func namespaceBefore(a, b *namespaceQueue) bool {
	if a.full != b.full && a.first().priority == b.first().priority {
		return b.full
	}
	return itemBefore(a.first(), b.first())
}

func newReadyQueue() *readyQueue {
	return &readyQueue{
		byNamespace: map[string]*namespaceQueue{},
		order:       indexedHeap[namespaceQueue]{before: namespaceBefore, index: func(n *namespaceQueue) *int { return &n.orderIndex }},
		sending:     map[string]int{},
	}
}

// canPop reports whether a namespace that is not full has an item. If a full namespace has items of a higher priority,
// those leave first despite the limit. Otherwise a pod could take the room that a more important pod is queued for.
func (q *readyQueue) canPop() bool { return q.open > 0 }

func (q *readyQueue) push(item *workItem) {
	q.length++
	namespace := item.key.Namespace
	if n := q.byNamespace[namespace]; n != nil {
		n.push(item)
		q.order.fix(n)
		return
	}
	n := q.emptyQueue()
	n.full = q.sending[namespace] >= maxKeysSending
	n.push(item)
	q.byNamespace[namespace] = n
	q.order.push(n)
	q.countOpen(n, 1)
}

func (q *readyQueue) emptyQueue() *namespaceQueue {
	if last := len(q.spare) - 1; last >= 0 {
		n := q.spare[last]
		q.spare = q.spare[:last]
		return n
	}
	return &namespaceQueue{
		indexedHeap: indexedHeap[workItem]{before: itemBefore, index: func(item *workItem) *int { return &item.queueIndex }},
	}
}

func (q *readyQueue) pop() *workItem {
	q.length--
	n := q.order.items[0]
	item := n.first()
	if n.Len() == 1 {
		delete(q.byNamespace, item.key.Namespace)
		q.order.remove(n)
		q.countOpen(n, -1)
		n.remove(item)
		if len(q.spare) < maxSpareQueues {
			q.spare = append(q.spare, n)
		}
	} else {
		n.remove(item)
		q.order.fix(n)
	}
	return item
}

// raise gives a queued item a higher priority.
func (q *readyQueue) raise(item *workItem, priority int32) {
	item.priority = priority
	n := q.byNamespace[item.key.Namespace]
	n.fix(item)
	q.order.fix(n)
}

// addSending records that a key of the namespace has begun to send (1), or has had its last answer (-1).
func (q *readyQueue) addSending(namespace string, change int) {
	sending := q.sending[namespace] + change
	q.sending[namespace] = sending
	if sending == 0 {
		delete(q.sending, namespace)
	}
	full := sending >= maxKeysSending
	if n := q.byNamespace[namespace]; n != nil && n.full != full {
		q.countOpen(n, -1)
		n.full = full
		q.countOpen(n, 1)
		q.order.fix(n)
	}
}

func (q *readyQueue) countOpen(n *namespaceQueue, change int) {
	if !n.full {
		q.open += change
	}
}
