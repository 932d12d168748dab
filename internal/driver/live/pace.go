package live

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

const (
	// pauseShare is how many times longer a write takes than a pause.
	pauseShare = 8
	// A shorter pause would cost more than it saves.
	shortestPause = time.Millisecond
	longestPause  = 25 * time.Millisecond
	// smoothing is about how many writes the pause goes by.
	smoothing = 8
)

// pacer has the connection to a slow API server read in batches. Waking for each answer
// and each change costs more CPU than the work that they bring.
type pacer struct{ pause atomic.Int64 }

// note takes the time of a write.
func (p *pacer) note(latency time.Duration) {
	p.pause.Add((int64(min(latency/pauseShare, longestPause)) - p.pause.Load()) / smoothing)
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
	// drained is when a read last took all that there was. It is zero if more may be waiting.
	drained time.Time
}

func (c *pacedConnection) Read(buffer []byte) (int, error) {
	if left := time.Until(c.drained.Add(time.Duration(c.pacer.pause.Load()))); left > shortestPause {
		time.Sleep(left)
	}
	count, err := c.Conn.Read(buffer)
	if c.drained = (time.Time{}); count < len(buffer) {
		c.drained = time.Now()
	}
	return count, err
}
