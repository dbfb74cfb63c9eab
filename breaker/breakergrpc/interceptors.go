// Package breakergrpc protects gRPC clients with breaker commands.
//
// Each method is a command, such as "shop.Orders/Get", in the group of its service. The codes
// that blame the server are failures: Unknown, DeadlineExceeded, ResourceExhausted,
// Unimplemented, Internal, Unavailable and DataLoss. All others are bad requests.
//
// An error that the breaker makes has a gRPC status too: Unavailable for an open circuit,
// ResourceExhausted for a limit, and DeadlineExceeded for the timeout. errors.Is finds the
// breaker's own error in it.
package breakergrpc

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/fusebox/fusebox/breaker"
)

var errPanicked = errors.New("an interceptor panicked")

// UnaryClientInterceptor protects unary calls. A call stays on its caller's goroutine, so nothing
// writes to the reply afterwards, and the timeout reaches the server as the call's deadline.
func UnaryClientInterceptor(reg *breaker.Registry, options ...breaker.Option) grpc.UnaryClientInterceptor {
	methods := commands{registry: reg, options: options}
	return func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		permit, err := methods.of(method).Begin(ctx)
		if err != nil {
			return withStatus(err)
		}
		defer func() { _ = permit.End(errPanicked) }()
		if left, limited := permit.TimeLeft(); limited {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, left)
			defer cancel()
		}
		return end(permit, invoke(ctx, method, request, reply, cc, opts...))
	}
}

// StreamClientInterceptor protects streams. A stream is one call, counted by its final status
// and holding its place until then. The timeout covers only opening it.
func StreamClientInterceptor(reg *breaker.Registry, options ...breaker.Option) grpc.StreamClientInterceptor {
	methods := commands{registry: reg, options: options}
	return func(
		ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption,
	) (stream grpc.ClientStream, err error) {
		command := methods.of(method)
		permit, err := command.Begin(ctx)
		if err != nil {
			return nil, withStatus(err)
		}
		ctx, cancel := context.WithCancel(ctx)
		if left, limited := permit.TimeLeft(); limited {
			defer time.AfterFunc(left, cancel).Stop()
		}
		finish := finisher{permit: permit, cancel: cancel}
		defer func() {
			if stream == nil {
				_ = finish.with(errPanicked)
			}
		}()
		// This hears of every ending, also of a stream that its caller cancels and never reads again.
		opened, err := open(ctx, desc, cc, method, append(slices.Clip(opts), grpc.OnFinish(func(err error) { _ = finish.with(err) }))...)
		if err != nil {
			return nil, finish.with(err)
		}
		permit.LiftTimeout()
		if command.State() == breaker.HalfOpen {
			return probeStream{opened, permit}, nil
		}
		return opened, nil
	}
}

// finisher ends a stream's call once, and remembers the error for whoever asks second.
type finisher struct {
	permit *breaker.Permit
	cancel context.CancelFunc
	once   sync.Once
	err    error
}

func (f *finisher) with(err error) error {
	f.once.Do(func() {
		f.err = end(f.permit, err)
		f.cancel()
	})
	return f.err
}

// probeStream closes the circuit at its first message, since a stream may never end.
type probeStream struct {
	grpc.ClientStream
	permit *breaker.Permit
}

func (s probeStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err == nil {
		_ = s.permit.End(nil)
	}
	return err
}

type commands struct {
	registry *breaker.Registry
	options  []breaker.Option
}

func (c *commands) of(method string) *breaker.Command {
	name := strings.TrimPrefix(method, "/")
	service, _, _ := strings.Cut(name, "/")
	return c.registry.Command(name, breaker.WithDefaults(c.options, breaker.Group(service))...)
}

func end(permit *breaker.Permit, err error) error {
	outcome := err
	switch status.Code(err) {
	case codes.OK, codes.Unknown, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss:
	default:
		outcome = breaker.BadRequest(err)
	}
	if counted := permit.End(outcome); errors.Is(counted, breaker.ErrTimeout) {
		return withStatus(counted)
	}
	return err
}

// statusError is one of the breaker's errors, with the status that gRPC's users look for.
type statusError struct {
	error
	code codes.Code
}

func (e statusError) Unwrap() error              { return e.error }
func (e statusError) GRPCStatus() *status.Status { return status.New(e.code, e.Error()) }

func withStatus(err error) error {
	switch {
	case errors.Is(err, breaker.ErrOpen):
		return statusError{err, codes.Unavailable}
	case errors.Is(err, breaker.ErrTimeout):
		return statusError{err, codes.DeadlineExceeded}
	case errors.Is(err, breaker.ErrRejected), errors.Is(err, breaker.ErrRateLimited):
		return statusError{err, codes.ResourceExhausted}
	}
	return statusError{err, status.FromContextError(err).Code()}
}
