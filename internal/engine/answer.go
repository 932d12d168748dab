package engine

import (
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	// maxAttempts is how often a write is sent while its outcome stays unknown.
	maxAttempts = 3
	// rereadDelay is the pause before a read that failed is sent again.
	rereadDelay = time.Second
)

var errReplaced = errors.New("the object was deleted or replaced")

// doubt is a request whose answer did not tell how the object now stands.
type doubt struct {
	request *Request
	err     error
}

type delayedRequest struct {
	at      time.Time
	request *Request
}

// Complete takes the result of a request.
func (e *Engine) Complete(r *Request, result Result, now time.Time) {
	if r.Verb == effect.VerbPreBind {
		var failure *effect.Failure
		if result.Err != nil {
			failure = &effect.Failure{Write: r.Write, Err: result.Err, Refused: true}
		}
		e.conclude(r, failure, now)
		return
	}
	e.ObserveConnection(result.Err, now)
	switch err := result.Err; {
	case r.doubt != nil:
		e.settle(r, result, now)
	case r.Verb == effect.VerbRead || r.Verb == effect.VerbConfirm:
		e.answerRead(r, result, now)
	case err == nil:
		e.await(r, result.Object)
		e.conclude(r, nil, now)
	case apierrors.IsNotFound(err) && r.Verb != effect.VerbCreate:
		e.concludeGone(r, now)
	case unknownOutcome(err) || mayBeStale(r, err):
		read := effect.Read(r.Ref)
		e.output.Requests = append(e.output.Requests, &Request{Write: &read, job: r.job, doubt: &doubt{r, err}})
	default:
		e.conclude(r, refusal(r, err), now)
	}
}

// await holds the request's key until the view shows the object as it was answered.
// A bind is answered with no object, and needs none: the scheduler assumes it.
func (e *Engine) await(r *Request, object cluster.APIObject) {
	if object != nil {
		e.awaitVersion(r.job, r.Ref.Kind, object.GetResourceVersion())
	} else if r.Verb == effect.VerbDelete {
		e.awaitGone(r.job, r)
	}
}

// concludeGone ends a request whose object no longer exists.
func (e *Engine) concludeGone(r *Request, now time.Time) {
	e.awaitGone(r.job, r)
	if r.Verb == effect.VerbDelete {
		r.OnSuccess = nil // someone else did it
		e.conclude(r, nil, now)
		return
	}
	e.conclude(r, &effect.Failure{Write: r.Write, Err: errReplaced}, now)
}

func (e *Engine) answerRead(r *Request, result Result, now time.Time) {
	var failure *effect.Failure
	switch found := result.Object; {
	case result.Err != nil && !apierrors.IsNotFound(result.Err):
		failure = refusal(r, result.Err)
	case r.Verb == effect.VerbConfirm && (found == nil || found.GetUID() != r.UID || found.GetDeletionTimestamp() != nil):
		failure = &effect.Failure{Write: r.Write, Err: errReplaced}
	}
	e.await(r, result.Object)
	e.conclude(r, failure, now)
}

// settle uses a live read to find out what became of a doubtful request.
func (e *Engine) settle(read *Request, result Result, now time.Time) {
	r, cause, found := read.doubt.request, read.doubt.err, result.Object
	if result.Err != nil && !apierrors.IsNotFound(result.Err) {
		e.retries = append(e.retries, delayedRequest{now.Add(rereadDelay), read})
		return
	}
	if r.Verb != effect.VerbCreate && (found == nil || found.GetUID() != r.UID) {
		e.concludeGone(r, now)
		return
	}
	if found != nil {
		e.awaitVersion(r.job, r.Ref.Kind, found.GetResourceVersion())
	}
	wasUnknown := unknownOutcome(cause) || r.attempts > 0
	switch {
	case wasUnknown && landed(r, found):
		e.conclude(r, nil, now)
	case unknownOutcome(cause) && r.attempts+1 < maxAttempts:
		// The first may yet land, so only sending the very same write again is safe.
		r.attempts++
		e.output.Requests = append(e.output.Requests, r)
	case !unknownOutcome(cause) && (r.Verb == effect.VerbCreate || found.GetResourceVersion() != r.ResourceVersion):
		e.conclude(r, &effect.Failure{Write: r.Write, Err: cause}, now)
	default:
		e.conclude(r, refusal(r, cause), now)
	}
}

// landed reports whether the object shows the write. A patch cannot be told, and is sent again.
func landed(r *Request, found cluster.APIObject) bool {
	switch r.Verb {
	case effect.VerbCreate:
		return found != nil
	case effect.VerbDelete:
		return found.GetDeletionTimestamp() != nil && found.GetResourceVersion() != r.ResourceVersion
	case effect.VerbBind:
		return found.(*corev1.Pod).Spec.NodeName == r.Node
	default:
		return false
	}
}

// unknownOutcome reports whether a write may have landed despite the error.
func unknownOutcome(err error) bool {
	var status apierrors.APIStatus
	return !errors.As(err, &status) || status.Status().Code >= http.StatusInternalServerError
}

// unreachable reports whether an error means that the server could not be talked to.
func unreachable(err error) bool {
	var status apierrors.APIStatus
	return err != nil && (!errors.As(err, &status) || apierrors.IsServiceUnavailable(err))
}

// mayBeStale reports whether the error could be a failed precondition. The API
// server answers "invalid" to a patch with the wrong UID or a failed test.
func mayBeStale(r *Request, err error) bool {
	if r.Verb == effect.VerbCreate {
		return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err)
	}
	return apierrors.IsConflict(err) || apierrors.IsInvalid(err)
}

func refusal(r *Request, err error) *effect.Failure {
	quiet := apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || apierrors.IsTooManyRequests(err)
	return &effect.Failure{Write: r.Write, Err: err, Refused: !quiet}
}
