package engine

import (
	"container/heap"
	"time"
)

// jobHeap orders jobs, and keeps each one's place so that any can be removed.
type jobHeap struct {
	jobs   []*job
	before func(a, b *job) bool
	place  func(*job) *int
}

func (h *jobHeap) push(j *job)   { heap.Push(h, j) }
func (h *jobHeap) pop() *job     { return heap.Pop(h).(*job) }
func (h *jobHeap) remove(j *job) { heap.Remove(h, *h.place(j)) }
func (h *jobHeap) fix(j *job)    { heap.Fix(h, *h.place(j)) }

func (h *jobHeap) Len() int           { return len(h.jobs) }
func (h *jobHeap) Less(a, b int) bool { return h.before(h.jobs[a], h.jobs[b]) }

func (h *jobHeap) Swap(a, b int) {
	h.jobs[a], h.jobs[b] = h.jobs[b], h.jobs[a]
	*h.place(h.jobs[a]), *h.place(h.jobs[b]) = a, b
}

func (h *jobHeap) Push(value any) {
	j := value.(*job)
	*h.place(j) = len(h.jobs)
	h.jobs = append(h.jobs, j)
}

func (h *jobHeap) Pop() any {
	last := len(h.jobs) - 1
	j := h.jobs[last]
	h.jobs[last], h.jobs = nil, h.jobs[:last]
	return j
}

// timers holds at most one timer for each job.
type timers struct {
	heap jobHeap
	// special counts the timers that are not routine.
	special int
}

func newTimers() timers {
	return timers{heap: jobHeap{
		before: func(a, b *job) bool { return a.due.Before(b.due) || a.due.Equal(b.due) && a.sequence < b.sequence },
		place:  func(j *job) *int { return &j.timerPlace },
	}}
}

func (t *timers) set(j *job, due time.Time) {
	j.due = due
	t.heap.push(j)
	if !j.routine {
		t.special++
	}
}

func (t *timers) cancel(j *job) {
	if j.due.IsZero() {
		return
	}
	t.heap.remove(j)
	j.due = time.Time{}
	if !j.routine {
		t.special--
	}
}

func (t *timers) next() time.Time {
	if t.heap.Len() == 0 {
		return time.Time{}
	}
	return t.heap.jobs[0].due
}

func (t *timers) popDue(now time.Time) *job {
	if t.heap.Len() == 0 || t.next().After(now) {
		return nil
	}
	j := t.heap.jobs[0]
	t.cancel(j)
	return j
}
