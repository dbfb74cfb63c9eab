package breakergrpc_test

import (
	"context"
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/breakergrpc"
	m "github.com/fusebox/fusebox/metrics"
)

// retrying opens a new stream, with the same context and options, when the first fails.
type retrying struct {
	grpc.ClientStream
	again func() (grpc.ClientStream, error)
}

func (s *retrying) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if status.Code(err) != codes.Unavailable {
		return err
	}
	s.ClientStream, err = s.again()
	if err != nil {
		return err
	}
	err = s.SendMsg(endWith(codes.OK))
	if err != nil {
		return err
	}
	return s.ClientStream.RecvMsg(message)
}

func TestRetryingInterceptorWorksInsideOurs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := breaker.NewRegistry()
		client, stop := connect(grpc.WithChainStreamInterceptor(breakergrpc.StreamClientInterceptor(reg),
			func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
				s := &retrying{again: func() (grpc.ClientStream, error) { return open(ctx, desc, cc, method, opts...) }}
				var err error
				s.ClientStream, err = s.again()
				return s, err
			}))
		defer stop()
		require.ErrorIs(t, drain(t, client, endWith(codes.Unavailable)), io.EOF)
		assert.Equal(t, m.Counts{m.Success: 1}, reg.Command(watch).Totals())
	})
}

func TestStreamEndsWithItsConnectionThoughNobodyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := breaker.NewRegistry()
		client, stop := connect(grpc.WithStreamInterceptor(breakergrpc.StreamClientInterceptor(reg)))
		_, err := client.Watch(t.Context(), hang)
		require.NoError(t, err)
		stop()
		synctest.Wait()
		assert.Equal(t, m.Counts{m.Cancelled: 1}, reg.Command(watch).Totals())
	})
}

// silent is a stream that gets no message, and fails after some time.
type silent struct {
	grpc.ClientStream
	ctx  context.Context
	life time.Duration
}

func (s silent) RecvMsg(any) error {
	select {
	case <-s.ctx.Done():
		return status.FromContextError(s.ctx.Err()).Err()
	case <-time.After(s.life):
		return status.Error(codes.Unavailable, "reset")
	}
}

func listen(ctx context.Context, reg *breaker.Registry, life time.Duration) {
	open := func(ctx context.Context, _ *grpc.StreamDesc, _ *grpc.ClientConn, _ string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
		return silent{ctx: ctx, life: life}, nil
	}
	stream, err := breakergrpc.StreamClientInterceptor(reg)(ctx, &grpc.StreamDesc{ServerStreams: true}, nil, watch, open)
	if err == nil {
		_ = stream.RecvMsg(nil)
	}
}

func TestHowASilentStreamEnds(t *testing.T) {
	for name, c := range map[string]struct {
		life, deadline, cancel time.Duration
		outcome                m.Outcome
		state                  breaker.State
	}{
		"fails soon":              {time.Second, time.Hour, time.Hour, m.Failure, breaker.Open},
		"fails after a long life": {time.Minute, time.Hour, time.Hour, m.Failure, breaker.Closed},
		"by the deadline":         {time.Hour, 800 * time.Millisecond, time.Hour, m.Timeout, breaker.Open},
		"is cancelled":            {time.Hour, time.Hour, time.Minute, m.Cancelled, breaker.Closed},
	} {
		synctest.Test(t, func(t *testing.T) {
			reg := breaker.NewRegistry(breaker.VolumeThreshold(1))
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			time.AfterFunc(c.cancel, cancel)
			listen(ctx, reg, c.life)
			assert.EqualValues(t, 1, reg.Command(watch).Totals()[c.outcome], name)
			assert.Equal(t, c.state, reg.Command(watch).State(), name)
		})
	}
}

func TestSilentStreamPassesAsAProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := breaker.NewRegistry(breaker.VolumeThreshold(1))
		listen(t.Context(), reg, 0)
		time.Sleep(5 * time.Second)
		go listen(t.Context(), reg, time.Hour)
		time.Sleep(1001 * time.Millisecond)
		assert.Equal(t, breaker.Closed, reg.Command(watch).State())
	})
}

// headersOnly sends headers if the request asks for them, and never a message.
type headersOnly struct{ scripted }

func (headersOnly) Watch(request *health.HealthCheckRequest, stream health.Health_WatchServer) error {
	if request.GetService() != "" {
		_ = stream.SendHeader(nil)
	}
	<-stream.Context().Done()
	time.Sleep(time.Millisecond)
	return nil
}

func TestHeadersTellAQuietStreamFromAHungOne(t *testing.T) {
	for service, want := range map[string]m.Outcome{"headers": m.Cancelled, "": m.Timeout} {
		for _, asksForHeader := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				reg := breaker.NewRegistry()
				client, stop := connectTo(headersOnly{}, grpc.WithStreamInterceptor(breakergrpc.StreamClientInterceptor(reg)))
				defer stop()
				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
				defer cancel()
				stream, err := client.Watch(ctx, &health.HealthCheckRequest{Service: service})
				require.NoError(t, err)
				if asksForHeader {
					_, _ = stream.Header()
				}
				_, err = stream.Recv()
				require.Error(t, err)
				assert.EqualValues(t, 1, reg.Command(watch).Totals()[want], "%q %t", service, asksForHeader)
			})
		}
	}
}

// hungStream is reset by its server at the caller's deadline, before gRPC has seen that pass.
type hungStream struct{ grpc.ClientStream }

func (hungStream) Header() (metadata.MD, error) {
	time.Sleep(3 * time.Second)
	return nil, nil
}

func (hungStream) RecvMsg(any) error { return status.Error(codes.DeadlineExceeded, "reset") }

func TestHangInHeaderCountsThoughItsErrorComesLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := breaker.NewRegistry()
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		stream, err := breakergrpc.StreamClientInterceptor(reg)(ctx, &grpc.StreamDesc{ServerStreams: true}, nil, watch,
			func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, ...grpc.CallOption) (grpc.ClientStream, error) {
				return hungStream{}, nil
			})
		require.NoError(t, err)
		_, _ = stream.Header()
		require.Error(t, stream.RecvMsg(nil))
		assert.EqualValues(t, 1, reg.Command(watch).Totals()[m.Timeout])
	})
}

func TestOpenSubscriptionsCountAsAnswers(t *testing.T) {
	withClient(t, func(t *testing.T, reg *breaker.Registry, client health.HealthClient) {
		ctx, cancel := context.WithCancel(t.Context())
		for range 25 {
			for range 3 {
				stream, err := client.Watch(ctx, hang)
				require.NoError(t, err)
				_, err = stream.Recv()
				require.NoError(t, err)
			}
			reg.Command(watch).Record(0, io.EOF)
		}
		cancel()
		synctest.Wait()
		assert.EqualValues(t, 75, reg.Command(watch).Totals()[m.Success])
	})
}

func TestCallersMistakesLeaveTheCircuitClosed(t *testing.T) {
	withClient(t, func(t *testing.T, reg *breaker.Registry, client health.HealthClient) {
		_, err := client.Check(t.Context(), endWith(codes.OK), grpc.MaxCallSendMsgSize(1))
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
		_, err = client.Check(t.Context(), &health.HealthCheckRequest{Service: "\xff"})
		assert.Equal(t, codes.Internal, status.Code(err))
		for _, left := range []time.Duration{5 * time.Millisecond, 500 * time.Millisecond} {
			require.Equal(t, breaker.Closed, reg.Command(check).State())
			ctx, cancel := context.WithTimeout(t.Context(), left)
			_, err = client.Check(ctx, endWith(codes.DeadlineExceeded))
			cancel()
			assert.Equal(t, "scripted", status.Convert(err).Message())
		}
		assert.Equal(t, breaker.Open, reg.Command(check).State())
	}, breaker.VolumeThreshold(1))
}

func TestFailureCodesCanBeChosen(t *testing.T) {
	withClient(t, func(t *testing.T, reg *breaker.Registry, client health.HealthClient) {
		for _, code := range []codes.Code{codes.Aborted, codes.Internal, codes.Internal} {
			_, _ = client.Check(t.Context(), endWith(code))
		}
		_, err := client.Check(t.Context(), hang)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.True(t, os.IsTimeout(err))
		totals := reg.Command(check).Totals()
		assert.Equal(t, []int64{1, 2, 1}, []int64{totals[m.Failure], totals[m.BadRequest], totals[m.Timeout]})
	}, breakergrpc.FailureCodes(codes.Aborted))

	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		require.NoError(t, breakergrpc.FailureCodes(code).Err(), "the table spells each code as gRPC does")
	}
	assert.Error(t, breakergrpc.FailureCodes(codes.OK).Err())
}
