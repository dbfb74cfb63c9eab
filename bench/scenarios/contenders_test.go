package scenarios

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/sony/gobreaker/v2"
	"google.golang.org/grpc"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/breakergrpc"
	"github.com/fusebox/fusebox/breaker/breakerhttp"
)

// The peers get what a careful user would give them: Fusebox's timeout and sleep, 5xx and 429 as
// failures, and the concurrency limit outside the circuit.
type contender struct {
	name string
	// transport is given a concurrency limit, or 0 for none.
	transport func(base http.RoundTripper, limit int) http.RoundTripper
	// interceptors returns a nil stream interceptor for a library that has none.
	interceptors func() (grpc.UnaryClientInterceptor, grpc.StreamClientInterceptor)
}

var contenders = []contender{
	{"Fusebox", fuseboxTransport, fuseboxInterceptors},
	{"gobreaker", gobreakerTransport, gobreakerInterceptors},
	{"failsafe-go", failsafeTransport, failsafeInterceptors},
}

func isOpen(err error) bool {
	return errors.Is(err, breaker.ErrOpen) || errors.Is(err, circuitbreaker.ErrOpen) ||
		errors.Is(err, gobreaker.ErrOpenState) || errors.Is(err, gobreaker.ErrTooManyRequests)
}

func fuseboxTransport(base http.RoundTripper, limit int) http.RoundTripper {
	if limit > 0 {
		return breakerhttp.NewTransport(breaker.NewRegistry(), base, breaker.MaxConcurrent(limit))
	}
	return breakerhttp.NewTransport(breaker.NewRegistry(), base)
}

func fuseboxInterceptors() (grpc.UnaryClientInterceptor, grpc.StreamClientInterceptor) {
	reg := breaker.NewRegistry()
	return breakergrpc.UnaryClientInterceptor(reg), breakergrpc.StreamClientInterceptor(reg)
}

func failingStatus(response *http.Response) bool {
	return response != nil && (response.StatusCode >= 500 || response.StatusCode == http.StatusTooManyRequests)
}

var errStatus, errFull = errors.New("failing status"), errors.New("too many at once")

// newGobreaker keeps its own rule, which is to open on the sixth failure in a row.
func newGobreaker() *gobreaker.CircuitBreaker[*http.Response] {
	return gobreaker.NewCircuitBreaker[*http.Response](gobreaker.Settings{
		Timeout: 5 * time.Second, IsExcluded: func(err error) bool { return errors.Is(err, context.Canceled) },
	})
}

func gobreakerTransport(base http.RoundTripper, limit int) http.RoundTripper {
	circuit, places := newGobreaker(), make(chan struct{}, limit)
	return roundTrip(func(request *http.Request) (*http.Response, error) {
		if limit > 0 {
			select {
			case places <- struct{}{}:
				defer func() { <-places }()
			default:
				return nil, errFull
			}
		}
		response, err := circuit.Execute(func() (*http.Response, error) {
			// Like http.Transport's own, this timeout leaves the body alone.
			ctx, cancel := context.WithCancelCause(request.Context())
			defer time.AfterFunc(time.Second, func() { cancel(context.DeadlineExceeded) }).Stop()
			response, err := base.RoundTrip(request.WithContext(ctx))
			if failingStatus(response) {
				err = errStatus
			}
			return response, err
		})
		if errors.Is(err, errStatus) {
			err = nil
		}
		return response, err
	})
}

func gobreakerInterceptors() (grpc.UnaryClientInterceptor, grpc.StreamClientInterceptor) {
	circuit := newGobreaker()
	return func(ctx context.Context, method string, in, out any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, _ ...grpc.CallOption) error {
		_, err := circuit.Execute(func() (*http.Response, error) { return nil, invoke(ctx, method, in, out, cc) })
		return err
	}, nil
}

// newFailsafeCircuit has Fusebox's thresholds, since its own default opens on one failure.
func newFailsafeCircuit() circuitbreaker.CircuitBreaker[*http.Response] {
	return circuitbreaker.NewBuilder[*http.Response]().
		HandleIf(func(response *http.Response, err error) bool {
			return failingStatus(response) || (err != nil && !errors.Is(err, context.Canceled))
		}).
		WithFailureRateThreshold(0.5, 20, 10*time.Second).WithSuccessThreshold(1).
		WithDelay(5 * time.Second).WithDelayFunc(failsafehttp.DelayFunc).Build()
}

func failsafeTransport(base http.RoundTripper, limit int) http.RoundTripper {
	policies := []failsafe.Policy[*http.Response]{newFailsafeCircuit(), timeout.New[*http.Response](time.Second)}
	if limit > 0 {
		policies = append([]failsafe.Policy[*http.Response]{bulkhead.New[*http.Response](uint(limit))}, policies...)
	}
	return failsafehttp.NewRoundTripper(base, policies...)
}

func failsafeInterceptors() (grpc.UnaryClientInterceptor, grpc.StreamClientInterceptor) {
	executor := failsafe.With[*http.Response](newFailsafeCircuit())
	return func(ctx context.Context, method string, in, out any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, _ ...grpc.CallOption) error {
		return executor.Run(func() error { return invoke(ctx, method, in, out, cc) })
	}, nil
}
