package live

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// missingKindInterval is how often the driver asks whether the cluster has started to serve an optional kind.
const missingKindInterval = 10 * time.Second

// watchOptional keeps a store up to date with a kind that the cluster may not serve. While the kind is missing the
// store is empty, so that the engine starts without it. run runs a reflector until its context ends.
func watchOptional(ctx context.Context, source *cache.ListWatch, store *watchStore, run func(context.Context, *cache.ListWatch)) {
	for {
		// A reflector would retry a missing kind every few seconds, and log an error each time.
		served, stop := context.WithCancel(ctx)
		run(served, onNotFound(source, stop))
		stop()
		if ctx.Err() != nil {
			return
		}
		_ = store.Replace(nil, "") // It never fails.
		select {
		case <-ctx.Done():
		case <-time.After(missingKindInterval):
		}
	}
}

// onNotFound returns a source that calls notify whenever the API server answers that it has no such resource.
func onNotFound(source *cache.ListWatch, notify func()) *cache.ListWatch {
	check := func(err error) error {
		if apierrors.IsNotFound(err) {
			notify()
		}
		return err
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := source.ListWithContextFunc(ctx, options)
			return list, check(err)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			stream, err := source.WatchFuncWithContext(ctx, options)
			return stream, check(err)
		},
	}
}
