package live

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

const (
	// A pause between reads is the latency of a write divided by pauseShare.
	pauseShare = 4
	// A shorter pause would cost more than it saves.
	shortestPause = 2 * time.Millisecond
	longestPause  = 40 * time.Millisecond
	// bulkPause is for recordBulkWrite.
	bulkPause = 10 * time.Millisecond
	// When a write takes longer than longestLatency, as in a slow webhook, responses are too far apart for a pause to
	// gather several. The pause would only delay the requests that are quick.
	longestLatency = 500 * time.Millisecond
	// A write waits for others for batchDelay, unless maxBatch bytes are waiting.
	batchDelay = time.Millisecond
	// With a shorter pause, batchDelay would add noticeably to the latency of a write.
	minPauseForBatches = 8 * batchDelay
	maxBatch           = 64 << 10
	// smoothing is roughly the number of writes in the moving average of the pause.
	smoothing = 8
)

// pacer makes the client read from a slow API server in batches, by pausing briefly between reads. Waking up for
// each response and each watch event costs more CPU than handling them does. The client then also writes in batches.
type pacer struct{ pause atomic.Int64 }

// recordLatency moves the pause towards the one that suits a write's latency.
func (p *pacer) recordLatency(latency time.Duration) {
	target := int64(min(latency/pauseShare, longestPause))
	if latency > longestLatency {
		target = 0
	}
	p.pause.Add((target - p.pause.Load()) / smoothing)
}

// recordBulkWrite moves a shorter pause towards bulkPause, for a write that nothing waits for and that many more will follow.
func (p *pacer) recordBulkWrite() {
	p.pause.Add(max(int64(bulkPause)-p.pause.Load(), 0) / smoothing)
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
		return &pacedConnection{Conn: &batchingConnection{Conn: connection, pacer: p}, pacer: p}, nil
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

// batchingConnection gathers the writes to a slow API server. HTTP/2 makes several for each request, and a batch of responses
// leads to several requests.
type batchingConnection struct {
	net.Conn
	pacer *pacer

	mutex   sync.Mutex
	waiting []byte
	// err is from a write of waiting bytes. Every later call of Write returns it.
	err error
}

func (c *batchingConnection) Write(data []byte) (int, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	isFirst := len(c.waiting) == 0
	c.waiting = append(c.waiting, data...)
	switch {
	case time.Duration(c.pacer.pause.Load()) < minPauseForBatches || len(c.waiting) >= maxBatch || c.err != nil:
		c.flush()
	case isFirst:
		time.AfterFunc(batchDelay, func() {
			c.mutex.Lock()
			defer c.mutex.Unlock()
			c.flush()
		})
	}
	if c.err != nil {
		return 0, c.err
	}
	return len(data), nil
}

// flush writes the waiting bytes. Close does not, because it must not block, and the requests in them then fail anyway.
func (c *batchingConnection) flush() {
	if len(c.waiting) > 0 && c.err == nil {
		_, c.err = c.Conn.Write(c.waiting)
		if c.err != nil {
			// There may be no further write. Closing tells the reader, which would otherwise wait for a response.
			_ = c.Close()
		}
	}
	c.waiting = c.waiting[:0]
}
