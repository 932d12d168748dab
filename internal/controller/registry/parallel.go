package registry

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
)

// minItemsPerWorker is the fewest items that justify the cost of starting another goroutine.
const minItemsPerWorker = 1000

// parallel returns a function that divides a range of items among up to limit goroutines, and waits for them. The
// scheduler is given it, so that the scheduler itself starts no goroutine. A panic in a worker is raised again in the
// calling goroutine, where the engine can recover from it.
func parallel(limit int) func(items int, work func(from, to int)) {
	return func(items int, work func(from, to int)) {
		workers := max(min(limit, runtime.GOMAXPROCS(0), items/minItemsPerWorker), 1)
		if workers == 1 {
			work(0, items)
			return
		}
		panics := make([]string, workers)
		runWorker := func(i int) {
			defer func() {
				if value := recover(); value != nil {
					// The stack of the second panic would not show which plugin is at fault.
					panics[i] = fmt.Sprintf("%v\n%s", value, debug.Stack())
				}
			}()
			work(items*i/workers, items*(i+1)/workers)
		}
		var group sync.WaitGroup
		for i := 1; i < workers; i++ {
			group.Go(func() { runWorker(i) })
		}
		runWorker(0)
		group.Wait()
		for _, value := range panics {
			if value != "" {
				panic(value)
			}
		}
	}
}
