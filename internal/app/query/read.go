package query

import (
	"context"
	"errors"
	"net"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// ReadError is a read that failed. Its message names what was asked for, which client-go's errors often do not.
type ReadError struct {
	unread.Item
	cause error
}

func (e *ReadError) Error() string { return e.Message }
func (e *ReadError) Unwrap() error { return e.cause }

func newReadError(target unread.Target, cause error) *ReadError {
	return &ReadError{Item: unread.FromCluster(target, reasonOf(cause), cause.Error()), cause: cause}
}

func reasonOf(err error) unread.Reason {
	// context.DeadlineExceeded and the timeouts of net/http are all of this type.
	netErr, isNetErr := errors.AsType[net.Error](err)
	switch {
	case apierrors.IsForbidden(err):
		return unread.Forbidden
	case apierrors.IsUnauthorized(err):
		return unread.Unauthorized
	case apierrors.IsNotFound(err):
		return unread.NotFound
	case apierrors.IsTimeout(err), isNetErr && netErr.Timeout():
		return unread.Timeout
	default:
		return unread.Failed
	}
}

// IsMissing reports whether a read failed because the object that it names does not exist. A list that gets the
// same status says nothing about any object.
func IsMissing(err error) bool {
	readErr, isRead := errors.AsType[*ReadError](err)
	return isRead && readErr.Reason == unread.NotFound && readErr.Name != ""
}

// Get reads one object. Its error is a *ReadError.
func Get(ctx context.Context, client *live.Client, ref cluster.Ref) (cluster.APIObject, error) {
	object, failure := get(ctx, client, ref)
	if failure != nil {
		return nil, failure
	}
	return object, nil
}

func get(ctx context.Context, client *live.Client, ref cluster.Ref) (cluster.APIObject, *ReadError) {
	object, err := client.Do(ctx, new(effect.Read(ref)))
	if err == nil && (object == nil || cluster.KindOf(object) != ref.Kind) {
		err = errors.New("the answer is not a " + ref.Kind.String())
	}
	if err != nil {
		return nil, newReadError(unread.Object(ref), err)
	}
	return object, nil
}

// load lists some kinds into a view, and stops at the first that fails.
func load(ctx context.Context, client *live.Client, view *cluster.View, scope live.Scope, kinds ...cluster.Kind) *ReadError {
	for _, kind := range kinds {
		if err := client.Load(ctx, view, scope, kind); err != nil {
			return newReadError(unread.List(kind, scope.Namespace), err)
		}
	}
	return nil
}
