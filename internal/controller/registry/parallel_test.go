package registry

import (
	"runtime"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/internal/controller"
)

func brokenFilter() { panic("oops") }

func TestAPanicInAWorkerReachesTheCallerWithItsOwnStack(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	const items = 4 * minItemsPerWorker
	err := controller.CatchPanic(func() error {
		parallel(4)(items, func(_, to int) {
			if to == items {
				brokenFilter()
			}
		})
		return nil
	})
	if err == nil || !strings.HasPrefix(err.Error(), "panic: oops") || !strings.Contains(err.Error(), "brokenFilter") {
		t.Errorf("got %v", err)
	}
}
