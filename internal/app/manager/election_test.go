package manager

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestNoWriteStartsAfterTheRenewDeadline(t *testing.T) {
	s := &manager{Options: Options{Election: DefaultElection()}}
	current, expired := &leaderElector{manager: s}, &leaderElector{manager: s}
	current.writeDeadline.Store(new(time.Now().Add(time.Hour)))
	expired.writeDeadline.Store(new(time.Now().Add(-time.Millisecond)))
	errSent := errors.New("sent")
	for _, c := range []struct {
		method   string
		electors []*leaderElector
		want     error
	}{
		{http.MethodPatch, []*leaderElector{current}, errSent},
		{http.MethodPatch, []*leaderElector{current, expired}, errRenewDeadlinePassed},
		{http.MethodDelete, []*leaderElector{expired}, errRenewDeadlinePassed},
		{http.MethodGet, []*leaderElector{expired}, errSent},
	} {
		transport := enforceRenewDeadline(c.electors)(roundTripper(func(*http.Request) (*http.Response, error) { return nil, errSent }))
		if _, err := transport.RoundTrip(httptest.NewRequestWithContext(t.Context(), c.method, "/", nil)); !errors.Is(err, c.want) { //nolint:bodyclose // there is no response
			t.Errorf("%s with %d offices: got %v, want %v", c.method, len(c.electors), err, c.want)
		}
	}
}
