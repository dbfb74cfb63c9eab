package breakergrpc_test

import (
	"context"
	"testing"

	"google.golang.org/grpc"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/breakergrpc"
)

func BenchmarkUnaryClientInterceptor(b *testing.B) {
	// Like gRPC's own invoker, this asks for the Done channel, which makes the context set a timer.
	invoke := func(ctx context.Context, _ string, _, _ any, _ *grpc.ClientConn, _ ...grpc.CallOption) error {
		ctx.Done()
		return nil
	}
	for _, c := range []struct {
		name    string
		options []breaker.Option
	}{
		{"default", nil},
		{"open", []breaker.Option{breaker.ForceOpen(true)}},
	} {
		b.Run(c.name, func(b *testing.B) {
			intercept := breakergrpc.UnaryClientInterceptor(breaker.NewRegistry(), c.options...)
			b.ReportAllocs()
			for b.Loop() {
				_ = intercept(context.Background(), "/"+check, nil, nil, nil, invoke)
			}
		})
	}
}
