package registry

import (
	"runtime"
	"sync"
)

// minItemsPerWorker is the fewest items that are worth waking another goroutine for.
const minItemsPerWorker = 1000

// parallel returns a function that divides items among up to so many goroutines. A panic
// in any of them is raised again in the caller, where the engine can confine it.
func parallel(limit int) func(items int, work func(from, to int)) {
	return func(items int, work func(from, to int)) {
		workers := max(min(limit, runtime.GOMAXPROCS(0), items/minItemsPerWorker), 1)
		panics := make([]any, workers)
		runWorker := func(i int) {
			defer func() { panics[i] = recover() }()
			work(items*i/workers, items*(i+1)/workers)
		}
		var group sync.WaitGroup
		for i := 1; i < workers; i++ {
			group.Go(func() { runWorker(i) })
		}
		runWorker(0)
		group.Wait()
		for _, value := range panics {
			if value != nil {
				panic(value)
			}
		}
	}
}
