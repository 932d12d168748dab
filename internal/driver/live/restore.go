package live

import (
	"context"
	"errors"
	"net"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// ErrRestored is what Run returns when the cluster has lost changes that the engine had seen. The engine may be
// waiting for writes that will never show, so the caller must start a new one.
var ErrRestored = errors.New("the cluster has gone back to an earlier state, as after a restore of etcd")

// timeoutSlack is how long after a watch's timeout the next watch may open and still count as following on from it.
// No API server restarts that quickly.
const timeoutSlack = 2 * time.Second

// IsOlderVersion reports whether resourceVersion a comes before b. It is false unless both are well formed.
func IsOlderVersion(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// relistAfterBreak returns a source that makes a reflector list again whenever the API server may have restarted
// between two watches.
//
// After a restore, etcd hands out the same resourceVersions again. The API server then accepts a watch from a
// resourceVersion of the lost history, and reports nothing of what was undone.
func relistAfterBreak(source *cache.ListWatch) *cache.ListWatch {
	// previous is the last watch that was opened, or nil if there has been a list since.
	var previous atomic.Pointer[openedWatch]
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			previous.Store(nil)
			return source.ListWithContextFunc(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			timeout := time.Duration(ptr.Deref(options.TimeoutSeconds, 0)) * time.Second
			opened := &openedWatch{timesOutAt: time.Now().Add(timeout)}
			trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { opened.connection = info.Conn }}
			stream, err := source.WatchFuncWithContext(httptrace.WithClientTrace(ctx, trace), options)
			if err != nil {
				return nil, err
			}
			last := previous.Swap(opened)
			if last != nil && !isStreamingList(options) && !opened.followsOn(last, time.Now()) {
				stream.Stop()
				return nil, apierrors.NewResourceExpired("the connection to the API server broke")
			}
			return stream, nil
		},
	}
}

// openedWatch is a watch request that the API server has accepted.
type openedWatch struct {
	connection net.Conn
	timesOutAt time.Time
}

// followsOn reports whether the API server has been running from an earlier watch until this one, which opened now.
func (w *openedWatch) followsOn(earlier *openedWatch, now time.Time) bool {
	sinceTimeout := now.Sub(earlier.timesOutAt)
	return w.connection == earlier.connection || (sinceTimeout >= 0 && sinceTimeout < timeoutSlack)
}

// isStreamingList reports whether a watch starts with every object, in place of a list.
func isStreamingList(options metav1.ListOptions) bool {
	return ptr.Deref(options.SendInitialEvents, false)
}

// contradictsView reports whether a consistent list proves that the cluster has lost changes. The view has every
// change to the kind up to the resourceVersion reached, so it must hold each listed object that is no newer.
func contradictsView(view *cluster.View, kind cluster.Kind, reached string, listed []cluster.Object, listVersion string) bool {
	if reached == "" {
		return false
	}
	isUnknown := func(object cluster.Object) bool {
		if IsOlderVersion(reached, object.GetResourceVersion()) {
			return false
		}
		known := view.Get(cluster.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()})
		return known == nil || known.GetResourceVersion() != object.GetResourceVersion()
	}
	return IsOlderVersion(listVersion, reached) || slices.ContainsFunc(listed, isUnknown)
}
