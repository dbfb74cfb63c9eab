package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
)

type traceKey struct{}

func TestDeadlineIsSteady(t *testing.T) {
	_, err := breaker.Do(t.Context(), breaker.NewRegistry().Command("Get", breaker.Timeout(time.Hour)), func(ctx context.Context) (string, error) {
		first, _ := ctx.Deadline()
		for range 1000 {
			again, _ := ctx.Deadline()
			if again != first {
				return "", fmt.Errorf("%v, then %v", first, again)
			}
		}
		return "", nil
	})
	assert.NoError(t, err)
}

func TestContextErrorNeverChanges(t *testing.T) {
	for _, waited := range []bool{false, true} {
		withBothStrategies(t, nil, func(f *fixture) {
			parent, cancel := context.WithTimeoutCause(f.Context(), time.Minute, errDown)
			defer cancel()
			var kept context.Context
			_, _ = breaker.Do(parent, f.command, func(ctx context.Context) (string, error) {
				kept = ctx
				if waited {
					ctx.Done()
				}
				return "", nil
			})
			time.Sleep(time.Hour)
			assert.Equal(f, context.Canceled, kept.Err())
			assert.Equal(f, context.Canceled, context.Cause(kept))
		})
	}
}

func TestChildrenEndWithTheRightErrorAndCostNoGoroutine(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		ended := make(chan [2]error, 1)
		fn := func(ctx context.Context) (string, error) {
			before := runtime.NumGoroutine()
			var child context.Context
			for range 100 {
				var cancel context.CancelFunc
				child, cancel = context.WithCancel(context.WithValue(ctx, traceKey{}, 1))
				f.Cleanup(cancel)
			}
			assert.Less(f, runtime.NumGoroutine()-before, 50)
			<-child.Done()
			ended <- [2]error{child.Err(), context.Cause(child)}
			return "", child.Err()
		}
		f.repeat(1, fn)
		assert.Equal(f, [2]error{context.DeadlineExceeded, context.DeadlineExceeded}, <-ended)

		parent, cancel := context.WithCancelCause(f.Context())
		f.start(parent, fn, nil)
		cancel(errDown)
		assert.Equal(f, [2]error{context.Canceled, errDown}, <-ended)
	})
}

func TestOutlastWorksThroughWrappersAndEveryWayOfCalling(t *testing.T) {
	type call func(ctx context.Context, f *fixture, fn work) error
	do := func(ctx context.Context, f *fixture, fn work) error {
		_, err := breaker.Do(ctx, f.command, fn)
		return err
	}
	start := func(ctx context.Context, f *fixture, fn work) error {
		future := breaker.Start(ctx, f.command, fn, nil)
		defer future.Cancel()
		return waitFor(future).err
	}
	for name, c := range map[string]struct {
		call   call
		option breaker.Option
	}{
		"Do":                  {do, breaker.Option{}},
		"Start":               {start, breaker.Option{}},
		"Start, interrupting": {start, breaker.InterruptOnCancel(true)},
		"inside another command's": {func(ctx context.Context, f *fixture, fn work) error {
			return breaker.Run(ctx, f.reg.Command("Outer"), func(ctx context.Context) error { return do(ctx, f, fn) })
		}, breaker.Option{}},
		"DoCached": {func(ctx context.Context, f *fixture, fn work) error {
			_, err := breaker.DoCached(breaker.WithScope(ctx), f.command, 1, fn, nil)
			return err
		}, breaker.Option{}},
	} {
		t.Run(name, func(t *testing.T) {
			withBothStrategies(t, with(c.option), func(f *fixture) {
				caller, leave := context.WithCancel(f.Context())
				made := make(chan context.Context, 1)
				outlast := func(took time.Duration) work {
					return func(ctx context.Context) (string, error) {
						wrapped, cancel := context.WithTimeout(context.WithValue(ctx, traceKey{}, "trace"), time.Minute)
						defer cancel()
						outlasts, stop := breaker.Outlast(wrapped)
						f.Cleanup(func() { stop(nil) })
						made <- outlasts
						time.Sleep(took)
						return "", nil
					}
				}
				require.ErrorIs(f, c.call(caller, f, outlast(2*time.Second)), breaker.ErrTimeout)
				synctest.Wait()
				assert.Equal(f, context.DeadlineExceeded, context.Cause(<-made))

				require.NoError(f, c.call(caller, f, outlast(ms)))
				outlasts := <-made
				time.Sleep(time.Hour)
				require.NoError(f, outlasts.Err())
				assert.Equal(f, "trace", outlasts.Value(traceKey{}))
				leave()
				synctest.Wait()
				assert.Equal(f, context.Canceled, outlasts.Err())
			})
		})
	}
}

func TestEveryTimeoutIsATimeoutToGo(t *testing.T) {
	wraps := func(ctx context.Context) (string, error) {
		<-ctx.Done()
		return "", fmt.Errorf("query: %w", ctx.Err())
	}
	withBothStrategies(t, nil, func(f *fixture) {
		impatient, cancel := context.WithTimeout(f.Context(), 200*ms)
		defer cancel()
		errs := []error{(<-f.start(impatient, wraps, nil)).err, breaker.ErrTimeout}
		for _, fn := range []work{wraps, after(2*time.Second, succeed), after(2*time.Second, fail), after(2*time.Second, badInput)} {
			for _, fb := range []fallback{nil, noCopy, func(_ context.Context, cause error) (string, error) { return "", fmt.Errorf("still: %w", cause) }} {
				err := (<-f.start(f.Context(), fn, fb)).err
				require.ErrorIs(f, err, breaker.ErrTimeout)
				errs = append(errs, err)
			}
		}
		for _, err := range errs {
			require.ErrorIs(f, err, context.DeadlineExceeded)
			assert.True(f, os.IsTimeout(err), err)
			assert.Implements(f, (*net.Error)(nil), err)
		}
		assert.False(f, os.IsTimeout((<-f.start(f.Context(), fail, noCopy)).err))
	})
}

func TestRefusalSaysWhetherItWasForcedAndWhenToRetry(t *testing.T) {
	withCommand(t, with(breaker.MaxConcurrent(1)), func(f *fixture) {
		check := func(text string, want breaker.RefusedError) {
			f.Helper()
			err := (<-f.start(f.Context(), succeed, noCopy)).err
			got, found := errors.AsType[*breaker.RefusedError](err)
			require.True(f, found, err)
			want.Command = "Get"
			assert.Equal(f, &want, got)
			require.ErrorIs(f, err, want.Reason)
			assert.EqualError(f, err, text+"; fallback: no cached copy")
			assert.EqualError(f, got, text)
		}
		f.launch(after(ms, succeed))
		check("Get: too many calls at once", breaker.RefusedError{Reason: breaker.ErrRejected})
		time.Sleep(2 * ms)
		f.trip()
		time.Sleep(time.Second)
		check("Get: circuit open", breaker.RefusedError{Reason: breaker.ErrOpen, RetryAfter: 4 * time.Second})
		time.Sleep(sleepWindow)
		f.launch(after(ms, succeed))
		check("Get: circuit open", breaker.RefusedError{Reason: breaker.ErrOpen, RetryAfter: time.Second})
		time.Sleep(2 * ms)
		require.NoError(f, f.command.Configure(breaker.RateLimit(0.5)))
		f.repeat(1, succeed)
		check("Get: over the rate limit", breaker.RefusedError{Reason: breaker.ErrRateLimited, RetryAfter: 2 * time.Second})
		require.NoError(f, f.command.Configure(breaker.ForceOpen(true)))
		check("Get: circuit open (forced)", breaker.RefusedError{Reason: breaker.ErrOpen, Forced: true, RetryAfter: sleepWindow})
	})
}

func TestEachCallGetsANewGoroutine(t *testing.T) {
	command := breaker.NewRegistry().Command("Get", breaker.Timeout(time.Minute))
	seen := map[string]bool{}
	for range 500 {
		id, _ := breaker.Do(t.Context(), command, func(ctx context.Context) (string, error) {
			pprof.SetGoroutineLabels(pprof.WithLabels(ctx, pprof.Labels("left", "behind")))
			stack := make([]byte, 40)
			return strings.Fields(string(stack[:runtime.Stack(stack, false)]))[1], nil
		})
		seen[id] = true
	}
	assert.Len(t, seen, 500)
}

func TestRegistryServesBubblesAndTheRealClockInTurn(t *testing.T) {
	outsideRegistry := breaker.NewRegistry()
	outside := outsideRegistry.Command("Get", breaker.Timeout(time.Minute))
	var calls atomic.Int64
	quick := func(ctx context.Context) error {
		ctx.Done()
		time.Sleep(500 * time.Microsecond)
		calls.Add(1)
		return nil
	}
	for range 2 {
		require.NoError(t, breaker.Run(t.Context(), outside, quick))
		synctest.Test(t, func(t *testing.T) {
			for _, command := range []*breaker.Command{outside, breaker.NewRegistry().Command("Get")} {
				for range 3 {
					require.NoError(t, breaker.Run(t.Context(), command, quick))
				}
				_, err := breaker.Do(t.Context(), command, untilCancelled)
				require.ErrorIs(t, err, breaker.ErrTimeout)
			}
			failing := outsideRegistry.Command(t.Name() + fmt.Sprint(calls.Load()))
			for range 20 {
				failing.Record(0, errDown)
			}
			assert.Equal(t, sleepWindow, failing.RetryAfter())
		})
	}
	assert.EqualValues(t, 14, calls.Load())
}
