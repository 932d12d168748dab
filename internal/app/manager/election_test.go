package manager

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestNoWriteStartsAfterTheRenewDeadline(t *testing.T) {
	s := &server{Options: Options{Election: DefaultElection()}}
	current, lapsed := &office{server: s}, &office{server: s}
	current.mandate.Store(new(time.Now().Add(time.Hour)))
	lapsed.mandate.Store(new(time.Now().Add(-time.Millisecond)))
	errSent := errors.New("sent")
	for _, c := range []struct {
		method  string
		offices []*office
		want    error
	}{
		{http.MethodPatch, []*office{current}, errSent},
		{http.MethodPatch, []*office{current, lapsed}, errMandateOver},
		{http.MethodDelete, []*office{lapsed}, errMandateOver},
		{http.MethodGet, []*office{lapsed}, errSent},
	} {
		transport := fence(c.offices)(roundTripper(func(*http.Request) (*http.Response, error) { return nil, errSent }))
		if _, err := transport.RoundTrip(httptest.NewRequestWithContext(t.Context(), c.method, "/", nil)); !errors.Is(err, c.want) { //nolint:bodyclose // there is no response
			t.Errorf("%s with %d offices: got %v, want %v", c.method, len(c.offices), err, c.want)
		}
	}
}
