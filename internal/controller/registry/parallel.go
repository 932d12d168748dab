package registry

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"
)

const (
	// minItemsPerWorker is the fewest items that justify the cost of starting another goroutine.
	minItemsPerWorker = 1000
	// itemsPerTurn is how many items a worker takes at a time.
	itemsPerTurn = 256
)

// parallel returns a function that divides a range of items among up to limit goroutines, and waits for them. The
// scheduler is given it, so that the scheduler itself starts no goroutine. A panic in a worker is raised again in the
// calling goroutine, where the engine can recover from it.
//
// Waking an idle core can take as long as the whole work. So the workers take turns instead of fixed shares, and the caller
// neither waits for one that has not started, nor goes to sleep while one finishes its turn.
func parallel(limit int) func(items int, work func(from, to int)) {
	return func(items int, work func(from, to int)) {
		workers := max(min(limit, runtime.GOMAXPROCS(0), items/minItemsPerWorker), 1)
		if workers == 1 {
			work(0, items)
			return
		}
		job := &parallelJob{items: int64(items), work: work}
		for range workers - 1 {
			go job.takeTurns()
		}
		job.takeTurns()
		for job.finished.Load() < job.items {
			runtime.Gosched()
		}
		if message := job.panicked.Load(); message != nil {
			panic(*message)
		}
	}
}

type parallelJob struct {
	items           int64
	work            func(from, to int)
	taken, finished atomic.Int64
	panicked        atomic.Pointer[string]
}

func (j *parallelJob) takeTurns() {
	for {
		from := j.taken.Add(itemsPerTurn) - itemsPerTurn
		if from >= j.items {
			return
		}
		j.takeTurn(from, min(from+itemsPerTurn, j.items))
	}
}

func (j *parallelJob) takeTurn(from, to int64) {
	defer func() {
		if value := recover(); value != nil {
			// The stack of the second panic would not show which plugin is at fault.
			j.panicked.CompareAndSwap(nil, new(fmt.Sprintf("%v\n%s", value, debug.Stack())))
		}
		j.finished.Add(to - from)
	}()
	j.work(int(from), int(to))
}
