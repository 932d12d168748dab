package live

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

const (
	// A pause between reads is the latency of a write divided by pauseShare.
	pauseShare = 8
	// A shorter pause would cost more than it saves.
	shortestPause = time.Millisecond
	longestPause  = 25 * time.Millisecond
	// When a write takes longer than longestLatency, as in a slow webhook, responses are too far apart for a pause to
	// gather several. The pause would only delay the requests that are quick.
	longestLatency = 500 * time.Millisecond
	// smoothing is roughly the number of writes in the moving average of the pause.
	smoothing = 8
)

// pacer makes the client read from a slow API server in batches, by pausing briefly between reads. Waking up for
// each response and each watch event costs more CPU than handling them does.
type pacer struct{ pause atomic.Int64 }

// recordLatency moves the pause towards the one that suits a write's latency.
func (p *pacer) recordLatency(latency time.Duration) {
	target := int64(min(latency/pauseShare, longestPause))
	if latency > longestLatency {
		target = 0
	}
	p.pause.Add((target - p.pause.Load()) / smoothing)
}

// apply returns a copy of config whose connections are paced.
func (p *pacer) apply(config *rest.Config) *rest.Config {
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	config = rest.CopyConfig(config)
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		connection, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &pacedConnection{Conn: connection, pacer: p}, nil
	}
	return config
}

type pacedConnection struct {
	net.Conn
	pacer *pacer
	// drained is when a read last emptied the socket. It is zero if more may be waiting.
	drained time.Time
}

func (c *pacedConnection) Read(buffer []byte) (int, error) {
	pause := time.Duration(c.pacer.pause.Load())
	if left := time.Until(c.drained.Add(pause)); left > shortestPause {
		time.Sleep(left)
	}
	count, err := c.Conn.Read(buffer)
	c.drained = time.Time{}
	if count < len(buffer) {
		c.drained = time.Now()
	}
	return count, err
}
