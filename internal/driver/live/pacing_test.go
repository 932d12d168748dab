package live

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"
)

func TestBatchedWritesArriveWholeAndInOrder(t *testing.T) {
	near, far := net.Pipe()
	connection := &batchingConnection{Conn: near, pacer: new(pacer)}
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	sent := make([]byte, 1<<20)
	_, _ = source.Read(sent)
	go func() {
		for rest := sent; len(rest) > 0; {
			size := min(1+random.IntN(10_000), len(rest))
			connection.pacer.pause.Store(int64(longestPause))
			if size < len(rest) && random.IntN(20) == 0 {
				connection.pacer.pause.Store(0)
			}
			_, _ = connection.Write(rest[:size])
			rest = rest[size:]
		}
	}()
	_ = far.SetReadDeadline(time.Now().Add(time.Minute))
	received := make([]byte, len(sent))
	if _, err := io.ReadFull(far, received); err != nil || !bytes.Equal(received, sent) {
		t.Errorf("the bytes differ, or did not all arrive: %v", err)
	}
}

func TestABatchThatCannotBeWrittenEndsTheConnection(t *testing.T) {
	near, _ := net.Pipe()
	connection := &batchingConnection{Conn: near, pacer: new(pacer)}
	connection.pacer.pause.Store(int64(longestPause))
	_ = connection.SetWriteDeadline(time.Now())
	_, _ = connection.Write([]byte("request"))
	if _, err := connection.Read(make([]byte, 1)); err == nil {
		t.Error("a read succeeded")
	}
	if _, err := connection.Write([]byte("request")); err == nil {
		t.Error("a further write succeeded")
	}
}
