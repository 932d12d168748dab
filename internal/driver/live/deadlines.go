package live

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const (
	// reflectorListTimeout is well above the minute that an API server allows a list by default, because a reflector
	// may ask for every object at once, and a large cluster may have raised that limit.
	reflectorListTimeout = 5 * time.Minute
	// watchOvertime is how long a watch may stay open after its timeoutSeconds, at which the API server ends it.
	watchOvertime = 30 * time.Second
)

// withDeadlines returns a source whose requests end even if their connection goes silent, so that a reflector starts
// again. client-go's HTTP/2 pings notice a dead connection sooner, but not over HTTP/1.1, and not if a proxy answers them.
func withDeadlines(source *cache.ListWatch) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			ctx, cancel := context.WithTimeout(ctx, reflectorListTimeout)
			defer cancel()
			return source.ListWithContextFunc(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			// A reflector always sets timeoutSeconds, to between 5 and 10 minutes.
			timeout := time.Duration(ptr.Deref(options.TimeoutSeconds, 0)) * time.Second
			ctx, cancel := context.WithTimeout(ctx, timeout+watchOvertime)
			stream, err := source.WatchFuncWithContext(ctx, options)
			if err != nil {
				cancel()
				return nil, err
			}
			return cancelOnStop{Interface: stream, cancel: cancel}, nil
		},
	}
}

// cancelOnStop releases the context of a watch when the watch is stopped.
type cancelOnStop struct {
	watch.Interface
	cancel context.CancelFunc
}

func (w cancelOnStop) Stop() {
	w.Interface.Stop()
	w.cancel()
}
