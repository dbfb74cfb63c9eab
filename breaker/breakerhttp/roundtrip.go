package breakerhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/internal/adapter"
)

// ErrBodySent is what a fallback gets from the body of a request that has no GetBody, once the
// round trip has had that body.
var ErrBodySent = errors.New("breakerhttp: the request's body has been sent, and it has no GetBody")

// exchange is one request. Its round trip may outlive its caller, so they settle here who closes what.
type exchange struct {
	transport *Transport
	// request is the caller's, and outgoing the round trip's own copy.
	request  *http.Request
	outgoing http.Request
	context  adapter.StreamContext
	upload   uploadProgress
	body     responseBody
	status   StatusError
	// response is set once its body is ready.
	response atomic.Pointer[http.Response]
	// bodyOwner is who must close the request's body.
	bodyOwner atomic.Int32
}

const (
	nobody = iota
	roundTrip
	caller
)

func (x *exchange) takeBody(owner int32) bool {
	return x.bodyOwner.CompareAndSwap(nobody, owner) || x.bodyOwner.Load() == owner
}

func (x *exchange) run(ctx context.Context, permit *breaker.Permit) (*http.Response, error) {
	if !x.takeBody(roundTrip) {
		return nil, context.Canceled
	}
	x.context.Context = ctx
	x.upload.watch(&x.outgoing, permit)
	response, err := x.transport.base.RoundTrip(&x.outgoing)
	x.upload.over.Store(true)
	if err != nil && (x.upload.sourceFailed.Load() || isCallersMistake(err)) {
		return nil, breaker.AsIgnored.Mark(err)
	} else if err != nil {
		return nil, err
	}
	response.Request, response.Body = x.request, x.body.wrap(response, permit)
	x.response.Store(response)
	return response, x.outcome(response, permit)
}

// callersMistakes is how net/http says that a request cannot be sent as it is. It has no types for these.
var callersMistakes = []string{
	"net/http: invalid header", "net/http: invalid trailer", "net/http: invalid method", "unsupported protocol scheme",
	"http: ContentLength=", "request body larger than specified content length", "can't write control character in Request.URL",
}

func isCallersMistake(err error) bool {
	text := err.Error()
	return slices.ContainsFunc(callersMistakes, func(mistake string) bool { return strings.Contains(text, mistake) })
}

func (x *exchange) outcome(response *http.Response, permit *breaker.Permit) error {
	class := breaker.AsUsual
	if classify := x.transport.Classify; classify != nil {
		class = classify(response)
	}
	if class == breaker.AsUsual {
		class = adapter.StatusClass(permit, response.StatusCode)
	}
	x.status.Code = response.StatusCode
	if class == breaker.AsFailure {
		return breaker.WithRetryAfter(&x.status, retryAfter(response.Header))
	}
	return x.status.Outcome(class)
}

// retryAfter reads a number of seconds or a date. A date is taken against the response's own, in
// case the server's clock is off.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if text == "" {
		return 0
	}
	// Past its range, ParseUint returns the largest value.
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	at, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		return at.Sub(sent)
	}
	return time.Until(at)
}

func (x *exchange) fallBack(_ context.Context, cause error) (*http.Response, error) {
	if x.takeBody(caller) || !hasBody(x.request) {
		return x.transport.Fallback(x.request, cause)
	}
	again := *x.request
	again.Body = failingBody{ErrBodySent}
	if again.GetBody != nil {
		var err error
		again.Body, err = again.GetBody()
		if err != nil {
			again.Body = failingBody{err}
		}
	}
	defer func(body io.Closer) { _ = body.Close() }(again.Body)
	return x.transport.Fallback(&again, cause)
}

func hasBody(request *http.Request) bool { return request.Body != nil && request.Body != http.NoBody }

type failingBody struct{ err error }

func (b failingBody) Read([]byte) (int, error) { return 0, b.err }
func (b failingBody) Close() error             { return nil }

// leave closes whatever the caller is not taking along.
func (x *exchange) leave(taken *http.Response) {
	if arrived := x.response.Load(); arrived != nil && arrived != taken { //nolint:bodyclose // x.body is its body.
		_ = x.body.Close()
	} else if arrived != nil {
		x.body.startChecking()
	}
	if x.takeBody(caller) && x.request.Body != nil {
		_ = x.request.Body.Close()
	}
}
