package live

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/core/effect"
)

var somePod = &corev1.Pod{
	TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
	ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "uid", ResourceVersion: "42", Generation: 3},
}

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := NewClient(new(pacer).apply(&rest.Config{Host: server.URL}))
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestDecodingOnlyTheResourceVersionKeepsTheMeaningOfAResponse(t *testing.T) {
	encoded := func(object runtime.Object) string {
		data, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), object)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	status := func(outcome string, reason metav1.StatusReason) string {
		return encoded(&metav1.Status{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
			ListMeta: metav1.ListMeta{ResourceVersion: "7"},
			Status:   outcome,
			Reason:   reason,
		})
	}
	alreadyExists := status(metav1.StatusFailure, metav1.StatusReasonAlreadyExists)
	const podInJSON = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"resourceVersion": "43"}}`
	for _, c := range []struct {
		code                  int
		mediaType, body, want string
	}{
		{http.StatusOK, runtime.ContentTypeProtobuf, encoded(somePod), "version 42"},
		{http.StatusOK, runtime.ContentTypeJSON, podInJSON, "version 43"},
		{http.StatusCreated, runtime.ContentTypeProtobuf, status(metav1.StatusSuccess, ""), "no object"},
		{http.StatusConflict, runtime.ContentTypeProtobuf, alreadyExists, "error AlreadyExists"},
		{http.StatusOK, runtime.ContentTypeProtobuf, encoded(somePod)[:30], "error "},
	} {
		client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.mediaType)
			w.WriteHeader(c.code)
			_, _ = io.WriteString(w, c.body)
		})
		got := "no object"
		if object, err := client.doForEngine(t.Context(), new(effect.Delete(somePod))); err != nil {
			got = fmt.Sprint("error ", apierrors.ReasonForError(err))
		} else if object != nil {
			got = "version " + object.GetResourceVersion()
		}
		if got != c.want {
			t.Errorf("%q gives %q, want %q", c.body, got, c.want)
		}
	}
}

func TestAFloodOfOneEventDropsNoOtherEvent(t *testing.T) {
	r := newRecorder(nil, nil, nil, slog.New(slog.DiscardHandler))
	for range 2 * eventQueueLength {
		r.add(effect.Normal(somePod, "Again", "and again"), time.Now())
	}
	r.add(effect.Normal(somePod, effect.ReasonScheduled, "at last"), time.Now())
	merged := make(chan *timedEvent)
	go r.correlate(t.Context())
	for _, queue := range r.queues {
		go each(t.Context(), queue, func(event *timedEvent) { merged <- event })
	}
	var reasons []string
	for !slices.Contains(reasons, effect.ReasonScheduled) {
		reasons = append(reasons, (<-merged).Reason)
	}
	const correlatorsBurst = 25
	if len(reasons) != correlatorsBurst+1 {
		t.Errorf("%d events are to be written", len(reasons))
	}
}
