// Package breakerhttp protects net/http clients and servers with breaker commands.
package breakerhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/internal/guard"
)

// Transport is an [http.RoundTripper] that runs each request as a command.
//
// A transport error or a 5xx status is a failure, and a 4xx status is a bad request; the
// caller gets the response all the same. The timeout runs until the response's headers, and
// leaves the body to the request's own context.
type Transport struct {
	// Name returns a request's command. The default is its host and port. Names should come
	// from a small set, so leave out ids.
	Name func(*http.Request) string
	// Fallback, if set, answers when a request fails or is refused. After a 5xx status, the
	// cause is a [*StatusError], and if Fallback returns an error the caller gets that response.
	Fallback func(request *http.Request, cause error) (*http.Response, error)

	registry *breaker.Registry
	base     http.RoundTripper
	options  []breaker.Option
}

// StatusError is a response's status as the reason why a call failed.
type StatusError = guard.StatusError

// NewTransport returns a transport whose commands have the given options. A nil base is
// [http.DefaultTransport].
func NewTransport(reg *breaker.Registry, base http.RoundTripper, options ...breaker.Option) *Transport {
	if base == nil {
		base = http.DefaultTransport
	}
	host := func(r *http.Request) string { return strings.ToLower(r.URL.Host) }
	return &Transport{Name: host, registry: reg, base: base, options: options}
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	var fallback func(context.Context, error) (*http.Response, error)
	if t.Fallback != nil {
		fallback = func(_ context.Context, cause error) (*http.Response, error) { return t.Fallback(request, cause) }
	}
	x := &exchange{base: t.base, request: request}
	response, err := breaker.DoWithFallback(request.Context(), t.registry.Command(t.Name(request), t.options...), x.run, fallback)
	_, byStatus := errors.AsType[*StatusError](err)
	switch {
	case byStatus && !errors.Is(err, breaker.ErrTimeout) && request.Context().Err() == nil && x.arrived() != nil:
		response, err = x.arrived(), nil
	case err != nil:
		response = nil
	}
	x.leave(response)
	return response, err
}

// CloseIdleConnections lets [http.Client.CloseIdleConnections] reach the base transport.
func (t *Transport) CloseIdleConnections() { (&http.Client{Transport: t.base}).CloseIdleConnections() }

// exchange is one request. Its run may outlive its caller, so they settle here who closes what.
type exchange struct {
	base    http.RoundTripper
	request *http.Request
	body    cancellingBody

	mu                  sync.Mutex
	started, callerLeft bool
	response            *http.Response
}

func (x *exchange) run(call context.Context) (*http.Response, error) {
	x.mu.Lock()
	x.started = !x.callerLeft
	x.mu.Unlock()
	if !x.started {
		return nil, context.Canceled
	}
	// The call's context ends when this function returns, and would take the body with it.
	ctx, cancel := breaker.Outlast(call)
	response, err := x.base.RoundTrip(x.request.WithContext(ctx))
	if err != nil {
		cancel(nil)
		return nil, err
	}
	x.body = cancellingBody{response.Body, cancel}
	response.Request, response.Body = x.request, x.body.wrap()

	x.mu.Lock()
	defer x.mu.Unlock()
	if x.response = response; x.callerLeft {
		_ = response.Body.Close()
	}
	return response, guard.StatusOutcome(response.StatusCode)
}

func (x *exchange) arrived() *http.Response {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.response
}

// leave closes whatever the caller is not taking along.
func (x *exchange) leave(taken *http.Response) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.callerLeft = true
	if x.response != nil && x.response != taken {
		_ = x.response.Body.Close()
	}
	if !x.started && x.request.Body != nil {
		_ = x.request.Body.Close()
	}
}

type cancellingBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b *cancellingBody) wrap() io.ReadCloser {
	if b.ReadCloser == nil || b.ReadCloser == http.NoBody {
		b.cancel(nil)
		return http.NoBody
	}
	// After a switch of protocols, such as to WebSocket, the body is the connection.
	if connection, ok := b.ReadCloser.(io.Writer); ok {
		return struct {
			io.ReadCloser
			io.Writer
		}{b, connection}
	}
	return b
}

func (b *cancellingBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
