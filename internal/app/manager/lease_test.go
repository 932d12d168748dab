package manager

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestNoWriteStartsAfterTheRenewDeadline(t *testing.T) {
	m := &manager{Options: Options{Election: DefaultElection()}}
	current := &leaderElector{manager: m}
	current.writeDeadline.Store(new(time.Now().Add(time.Hour)))
	expired := &leaderElector{manager: m}
	expired.writeDeadline.Store(new(time.Now().Add(-time.Millisecond)))
	errSent := errors.New("sent")
	server := roundTripper(func(*http.Request) (*http.Response, error) { return nil, errSent })

	for _, test := range []struct {
		method   string
		electors []*leaderElector
		want     error
	}{
		{http.MethodPatch, []*leaderElector{current}, errSent},
		{http.MethodPatch, []*leaderElector{current, expired}, errRenewDeadlinePassed},
		{http.MethodDelete, []*leaderElector{expired}, errRenewDeadlinePassed},
		{http.MethodGet, []*leaderElector{expired}, errSent},
	} {
		transport := enforceRenewDeadline(test.electors)(server)
		request := httptest.NewRequestWithContext(t.Context(), test.method, "/", nil)
		_, err := transport.RoundTrip(request) //nolint:bodyclose // There is no response.
		if !errors.Is(err, test.want) {
			t.Errorf("%s with %d electors: got %v, want %v", test.method, len(test.electors), err, test.want)
		}
	}
}
