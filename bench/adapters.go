package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"

	"github.com/labstack/echo/v4"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/breakerecho"
	"github.com/fusebox/fusebox/breaker/breakergrpc"
	"github.com/fusebox/fusebox/breaker/breakerhttp"
)

// adapter makes a call to one of some destinations, which answers at once with a status. With a
// nil registry the call is bare. It reports whether the call succeeded.
type adapter func(reg *breaker.Registry, destinations, status int) func(destination int) bool

type namedAdapter struct {
	name string
	make adapter
}

var adapters = []namedAdapter{
	{"http.RoundTripper", viaTransport},
	{"net/http middleware", viaMiddleware},
	{"echo middleware", viaEcho},
	{"gRPC unary", viaUnary},
	{"gRPC stream", viaStream},
}

func benchAdapters(ctx context.Context, r *report) error {
	r.row("ADAPTER", "BARE", "PROTECTED", "ADDS", "GOAL", "")
	for _, a := range adapters {
		protected, bare := a.make(breaker.NewRegistry(), 1, http.StatusOK), a.make(nil, 1, http.StatusOK)
		comparison, err := compare(ctx, func() bool { return protected(0) }, func() bool { return bare(0) }, 1, goalRounds)
		if err != nil {
			return fmt.Errorf("%s: %w", a.name, err)
		}
		r.row(a.name, nanos(comparison.theirs), nanos(comparison.ours), nanos(comparison.added), "2 us", r.verdict(comparison.added <= 2000))
	}
	return benchLoopback(ctx, r)
}

// benchLoopback shows what the transport adds to a whole request, with a context that can be
// cancelled and a body that is read.
func benchLoopback(ctx context.Context, r *report) error {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
	defer server.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	if err != nil {
		return err
	}
	fetch := func(transport http.RoundTripper) contender {
		return func() bool {
			response, err := transport.RoundTrip(request)
			if err != nil {
				return false
			}
			_, err = io.Copy(io.Discard, response.Body)
			return errors.Join(err, response.Body.Close()) == nil
		}
	}
	standard := server.Client().Transport
	for i, base := range []http.RoundTripper{standard, struct{ http.RoundTripper }{standard}} {
		name := []string{"a request on loopback", "the same, with another base"}[i]
		comparison, err := compare(ctx, fetch(breakerhttp.NewTransport(breaker.NewRegistry(), base)), fetch(base), 1, goalRounds)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		r.row(name, nanos(comparison.theirs), nanos(comparison.ours), nanos(comparison.added), "", "")
	}
	return nil
}

type instantTransport int

func (t instantTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: int(t), ContentLength: 2, Body: io.NopCloser(strings.NewReader("ok"))}, nil
}

func requests(n int, format string) (all []*http.Request) {
	for i := range n {
		all = append(all, httptest.NewRequestWithContext(context.Background(), http.MethodGet, fmt.Sprintf(format, i), nil))
	}
	return all
}

func viaTransport(reg *breaker.Registry, destinations, status int) func(int) bool {
	var transport http.RoundTripper = instantTransport(status)
	if reg != nil {
		transport = breakerhttp.NewTransport(reg, transport)
	}
	all := requests(destinations, "http://host%d/")
	return func(i int) bool {
		response, err := transport.RoundTrip(all[i])
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
}

// statusOnly is a ResponseWriter that costs nothing.
type statusOnly struct {
	header  http.Header
	status  int
	request http.Request
}

func (w *statusOnly) Header() http.Header         { return w.header }
func (w *statusOnly) Write(p []byte) (int, error) { return len(p), nil }
func (w *statusOnly) WriteHeader(status int)      { w.status = status }

func serving(handler http.Handler, destinations int) func(int) bool {
	all := requests(destinations, "/route%d/7")
	writers := sync.Pool{New: func() any { return &statusOnly{header: http.Header{}} }}
	return func(i int) bool {
		w := writers.Get().(*statusOnly)
		defer writers.Put(w)
		w.request = *all[i]
		handler.ServeHTTP(w, &w.request)
		return w.status == http.StatusOK
	}
}

func viaMiddleware(reg *breaker.Registry, destinations, status int) func(int) bool {
	mux := http.NewServeMux()
	for i := range destinations {
		mux.HandleFunc("GET /route"+strconv.Itoa(i)+"/{id}", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
	}
	if reg == nil {
		return serving(mux, destinations)
	}
	return serving(breakerhttp.Middleware(reg)(mux), destinations)
}

func viaEcho(reg *breaker.Registry, destinations, status int) func(int) bool {
	router := echo.New()
	if reg != nil {
		router.Use(breakerecho.Middleware(reg))
	}
	for i := range destinations {
		router.GET("/route"+strconv.Itoa(i)+"/:id", func(c echo.Context) error { return c.NoContent(status) })
	}
	return serving(router, destinations)
}

func grpcCalls(n, httpStatus int) (methods []string, ending error) {
	for i := range n {
		methods = append(methods, fmt.Sprintf("/shop.Orders/Method%d", i))
	}
	if httpStatus != http.StatusOK {
		ending = status.Error(codes.Internal, "down")
	}
	return methods, ending
}

func viaUnary(reg *breaker.Registry, destinations, status int) func(int) bool {
	methods, ending := grpcCalls(destinations, status)
	invoke := func(ctx context.Context, _ string, _, _ any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
		ctx.Done() // as gRPC does
		return ending
	}
	intercept := breakergrpc.UnaryClientInterceptor(reg)
	return func(i int) bool {
		if reg == nil {
			return invoke(context.Background(), methods[i], nil, nil, nil) == nil
		}
		return intercept(context.Background(), methods[i], nil, nil, nil, invoke) == nil
	}
}

// instantStream ends at its first RecvMsg.
type instantStream struct {
	grpc.ClientStream
	options []grpc.CallOption
	ending  error
}

var serverStream = &grpc.StreamDesc{ServerStreams: true}

func (s *instantStream) RecvMsg(any) error {
	for _, option := range s.options {
		if hook, ok := option.(grpc.OnFinishCallOption); ok {
			hook.OnFinish(s.ending)
		}
	}
	return cmp.Or(s.ending, io.EOF)
}

func viaStream(reg *breaker.Registry, destinations, status int) func(int) bool {
	methods, ending := grpcCalls(destinations, status)
	open := func(_ context.Context, _ *grpc.StreamDesc, _ *grpc.ClientConn, _ string, options ...grpc.CallOption) (grpc.ClientStream, error) {
		return &instantStream{options: options, ending: ending}, nil
	}
	intercept := breakergrpc.StreamClientInterceptor(reg)
	return func(i int) bool {
		var stream grpc.ClientStream
		var err error
		if reg == nil {
			stream, err = open(context.Background(), serverStream, nil, methods[i])
		} else {
			stream, err = intercept(context.Background(), serverStream, nil, methods[i], open)
		}
		return err == nil && errors.Is(stream.RecvMsg(nil), io.EOF)
	}
}
