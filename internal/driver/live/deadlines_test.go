package live

import (
	"context"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// silentTransport sends the headers of a response, and then nothing until the request is cancelled.
type silentTransport struct{}

func (silentTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	body, writer := io.Pipe()
	context.AfterFunc(request.Context(), func() { writer.CloseWithError(request.Context().Err()) })
	header := http.Header{"Content-Type": {runtime.ContentTypeJSON}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: body}, nil
}

func TestAReflectorsRequestsEndOnASilentConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The limit on other requests must not cut a watch short.
		client, err := NewClient(&rest.Config{Host: "cluster.invalid", Transport: silentTransport{}, Timeout: time.Second})
		if err != nil {
			t.Fatal(err)
		}
		source := client.listWatch(cluster.KindNode)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()

		start := time.Now()
		if _, err := source.ListWithContextFunc(ctx, metav1.ListOptions{}); err == nil || time.Since(start) != 5*time.Minute {
			t.Errorf("the list ended after %s, with %v", time.Since(start), err)
		}

		start = time.Now()
		stream, err := source.WatchFuncWithContext(ctx, metav1.ListOptions{TimeoutSeconds: new(int64(300))})
		if err != nil {
			t.Fatal(err)
		}
		defer stream.Stop()
		if _, open := <-stream.ResultChan(); open || time.Since(start) != 330*time.Second {
			t.Errorf("after %s, the watch is open: %t", time.Since(start), open)
		}
	})
}
