package live

import (
	"context"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

// rateLimiter is the client-side rate limit. The driver takes a token before it chooses a request, and the client then
// takes none for it. If requests waited for tokens inside the client, they would be served in order of arrival, a bind
// behind dozens of creates, and the wait would count towards their timeouts.
type rateLimiter struct{ flowcontrol.RateLimiter }

func newRateLimiter(config *rest.Config) *rateLimiter {
	if config.QPS <= 0 {
		return &rateLimiter{flowcontrol.NewFakeAlwaysRateLimiter()}
	}
	return &rateLimiter{flowcontrol.NewTokenBucketRateLimiter(config.QPS, max(config.Burst, 1))}
}

// apply returns a copy of config whose clients use this limiter.
func (l *rateLimiter) apply(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	if config.QPS > 0 {
		config.QPS = -1
		config.RateLimiter = l
	}
	return config
}

type tokenKey struct{}

// withToken returns the context for a request whose token has been taken. If client-go sends the request again, as it
// does after a Retry-After, that attempt waits for a token of its own.
func withToken(ctx context.Context) context.Context {
	return context.WithValue(ctx, tokenKey{}, new(atomic.Bool))
}

// Wait implements flowcontrol.RateLimiter.
func (l *rateLimiter) Wait(ctx context.Context) error {
	spent, hasToken := ctx.Value(tokenKey{}).(*atomic.Bool)
	if hasToken && spent.CompareAndSwap(false, true) {
		return nil
	}
	return l.RateLimiter.Wait(ctx)
}
