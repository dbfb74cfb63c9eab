package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	m "github.com/fusebox/fusebox/metrics"
)

func TestOneCall(t *testing.T) {
	slow := after(200*ms, succeed)
	short := with(breaker.Timeout(50 * ms))
	for _, c := range []struct {
		name     string
		options  []breaker.Option
		fn       work
		fallback fallback
		value    string
		errs     []error
		events   events
	}{
		{"success", nil, succeed, useCopy, "fresh", nil, events{m.Success: 1}},
		{"failure without a fallback", nil, fail, nil, "", []error{errDown}, events{m.Failure: 1, m.FallbackMissing: 1, m.ErrorReturned: 1}},
		{"failure falls back", nil, fail, useCopy, "copy", nil, events{m.Failure: 1, m.FallbackSuccess: 1}},
		{"fallback fails too", nil, fail, noCopy, "", []error{errDown, errFallback}, events{m.Failure: 1, m.FallbackFailure: 1, m.ErrorReturned: 1}},
		{
			"disabled fallback is counted", with(breaker.FallbackEnabled(false)), fail, useCopy, "", []error{errDown},
			events{m.Failure: 1, m.FallbackDisabled: 1, m.ErrorReturned: 1},
		},
		{"bad request skips the fallback", nil, badInput, useCopy, "", []error{errDown}, events{m.BadRequest: 1, m.ErrorReturned: 1}},
		{"timeout falls back", short, slow, useCopy, "copy", nil, events{m.Timeout: 1, m.FallbackSuccess: 1}},
		{"timeout without a fallback", short, slow, nil, "", []error{breaker.ErrTimeout}, events{m.Timeout: 1, m.FallbackMissing: 1, m.ErrorReturned: 1}},
		{
			"timeout and the fallback fails", short, slow, noCopy, "", []error{breaker.ErrTimeout, errFallback},
			events{m.Timeout: 1, m.FallbackFailure: 1, m.ErrorReturned: 1},
		},
		{"work that heeds its context times out", short, untilCancelled, useCopy, "copy", nil, events{m.Timeout: 1, m.FallbackSuccess: 1}},
		{"no timeout", with(breaker.Timeout(0)), after(time.Minute, succeed), useCopy, "fresh", nil, events{m.Success: 1}},
		{
			"fallback has no timeout", nil, fail,
			func(ctx context.Context, _ error) (string, error) {
				time.Sleep(1500 * ms)
				return "slow copy", ctx.Err()
			},
			"slow copy", nil, events{m.Failure: 1, m.FallbackSuccess: 1},
		},
		{
			"a rejection inside the function is its failure", nil,
			func(context.Context) (string, error) { return "", breaker.ErrRejected }, useCopy,
			"copy", nil, events{m.Failure: 1, m.FallbackSuccess: 1},
		},
		{"forced open", with(breaker.ForceOpen(true)), succeed, useCopy, "copy", nil, events{m.ShortCircuited: 1, m.FallbackSuccess: 1}},
		{
			"forced open beats forced closed", with(breaker.ForceOpen(true), breaker.ForceClosed(true)), succeed, nil,
			"", []error{breaker.ErrOpen}, events{m.ShortCircuited: 1, m.FallbackMissing: 1, m.ErrorReturned: 1},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			withBothStrategies(t, c.options, func(f *fixture) {
				value, err := breaker.DoWithFallback(f.Context(), f.command, c.fn, c.fallback)
				assert.Equal(f, c.value, value)
				assert.Equal(f, c.errs != nil, err != nil, "error: %v", err)
				for _, want := range c.errs {
					assert.ErrorIs(f, err, want)
				}
				f.assertEvents(c.events)
			})
		})
	}
}

func TestCallerIsReleasedAtTheTimeoutWhileTheWorkKeepsItsSlot(t *testing.T) {
	withCommand(t, with(breaker.MaxConcurrent(1)), func(f *fixture) {
		start := time.Now()
		value, err := breaker.DoWithFallback(f.Context(), f.command, after(2*time.Second, succeed),
			func(_ context.Context, cause error) (string, error) { return cause.Error(), nil })
		require.NoError(f, err)
		assert.Equal(f, "Get: timed out", value)
		assert.Equal(f, time.Second, time.Since(start))

		time.Sleep(999 * ms)
		require.ErrorIs(f, f.do(succeed), breaker.ErrRejected)
		time.Sleep(2 * ms)
		assert.NoError(f, f.do(succeed))
	})
}

func TestInlineWorkKeepsItsSlotPastTheTimeout(t *testing.T) {
	withCommand(t, with(breaker.Inline(), breaker.MaxConcurrent(1)), func(f *fixture) {
		first := f.start(f.Context(), after(2*time.Second, succeed), nil)
		time.Sleep(1500 * ms)
		require.ErrorIs(f, f.do(succeed), breaker.ErrRejected)
		assert.ErrorIs(f, (<-first).err, breaker.ErrTimeout)
	})
}

func TestSecondOfTwoOverlappingCallsIsRejected(t *testing.T) {
	withBothStrategies(t, with(breaker.MaxConcurrent(1)), func(f *fixture) {
		first := f.start(f.Context(), after(100*ms, succeed), useCopy)
		assert.Equal(f, result{value: "copy"}, <-f.start(f.Context(), succeed, useCopy))
		assert.Equal(f, result{value: "fresh"}, <-first)
		f.assertEvents(events{m.Success: 1, f.rejected(): 1, m.FallbackSuccess: 1})
	})
}

func TestDefaultLimitAdmitsABurst(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		for range 1030 {
			go f.repeat(1, after(100*ms, succeed))
		}
		time.Sleep(200 * ms)
		f.assertEvents(events{m.Success: 1024, f.rejected(): 6, m.FallbackMissing: 6, m.ErrorReturned: 6})
	})
}

func TestFallbackLimit(t *testing.T) {
	withBothStrategies(t, with(breaker.MaxConcurrentFallbacks(1)), func(f *fixture) {
		first := f.start(f.Context(), fail, slowCopy(100*ms))

		second := <-f.start(f.Context(), fail, useCopy)
		require.ErrorIs(f, second.err, breaker.ErrRejected)
		require.ErrorIs(f, second.err, errDown, "the cause survives")
		require.NotErrorIs(f, f.do(fail), breaker.ErrRejected, "a missing fallback needs no permit")
		require.NoError(f, (<-first).err)
		f.assertEvents(events{m.Failure: 3, m.FallbackSuccess: 1, m.FallbackRejected: 1, m.FallbackMissing: 1, m.ErrorReturned: 2})
	})
}

func TestSlowFallbacksDelayNoOtherTimeout(t *testing.T) {
	withCommand(t, with(breaker.ForceClosed(true)), func(f *fixture) {
		for range 50 {
			f.start(f.Context(), untilCancelled, slowCopy(time.Minute))
		}
		time.Sleep(500 * ms)
		start := time.Now()
		require.ErrorIs(f, f.do(after(time.Minute, succeed)), breaker.ErrTimeout)
		assert.Equal(f, time.Second, time.Since(start))
	})
}

func TestFallbackMayRunAnotherCommand(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		inner := f.reg.Command("Replica")
		value, err := breaker.DoWithFallback(f.Context(), f.command, fail, func(ctx context.Context, _ error) (string, error) {
			return breaker.DoWithFallback(ctx, inner, fail, useCopy)
		})
		assert.Equal(f, result{value: "copy"}, result{value, err})
		f.assertEvents(events{m.Failure: 1, m.FallbackSuccess: 1})
		assertEvents(f.T, f.reg.Snapshot().Find(m.Command, "Replica"), events{m.Failure: 1, m.FallbackSuccess: 1})
	})
}

func TestCallerWhoGivesUpCountsAgainstNobody(t *testing.T) {
	withBothStrategies(t, with(breaker.VolumeThreshold(1)), func(f *fixture) {
		ctx, cancel := context.WithCancel(f.Context())
		running := f.start(ctx, untilCancelled, useCopy)
		assert.EqualValues(f, 1, f.series().Levels.Active)
		cancel()
		require.ErrorIs(f, (<-running).err, context.Canceled)
		require.ErrorIs(f, (<-f.start(ctx, succeed, useCopy)).err, context.Canceled)

		impatient, stop := context.WithTimeout(f.Context(), 10*ms)
		defer stop()
		hidesTheReason := func(ctx context.Context) (string, error) {
			<-ctx.Done()
			return "", errDown
		}
		require.ErrorIs(f, (<-f.start(impatient, hidesTheReason, useCopy)).err, context.DeadlineExceeded)

		f.assertEvents(events{m.Cancelled: 3})
		assert.Zero(f, f.series().Levels.Active)
		assert.Equal(f, breaker.Closed, f.command.State())
	})
}

func TestBadRequestsNeverOpenTheCircuit(t *testing.T) {
	withBothStrategies(t, with(breaker.VolumeThreshold(1)), func(f *fixture) {
		f.repeat(30, func(context.Context) (string, error) {
			return "", fmt.Errorf("lookup: %w", breaker.BadRequest(errDown))
		})
		assert.Equal(f, breaker.Closed, f.command.State())
		assert.EqualValues(f, 30, f.series().Counts.Calls())
		assert.Zero(f, f.series().Counts.Errors())
		assert.InDelta(f, 3, f.series().Rates.CallsPerSecond(), 0)
		assert.NoError(f, breaker.BadRequest(nil))
	})
}

func TestFunctionsContext(t *testing.T) {
	type key struct{}
	withBothStrategies(t, nil, func(f *fixture) {
		var kept, child context.Context
		_, err := breaker.Do(context.WithValue(f.Context(), key{}, "trace"), f.command, func(ctx context.Context) (any, error) {
			deadline, _ := ctx.Deadline()
			assert.Equal(f, time.Second, time.Until(deadline))
			assert.Equal(f, "trace", ctx.Value(key{}))
			var cancel context.CancelFunc
			child, cancel = context.WithCancel(ctx)
			f.Cleanup(cancel)
			kept = ctx
			return nil, ctx.Err()
		})
		require.NoError(f, err)
		require.ErrorIs(f, kept.Err(), context.Canceled, "it ends when the function returns")
		require.ErrorIs(f, child.Err(), context.Canceled)

		reason := make(chan error, 1)
		f.repeat(1, func(ctx context.Context) (string, error) {
			time.Sleep(2 * time.Second)
			reason <- ctx.Err()
			return "", nil
		})
		assert.ErrorIs(f, <-reason, context.DeadlineExceeded)
	})
}

func TestPanicIsAFailureAndIsRaisedInTheCaller(t *testing.T) {
	withBothStrategies(t, with(breaker.MaxConcurrent(1)), func(f *fixture) {
		assert.PanicsWithValue(f, errDown, func() {
			_, _ = breaker.DoWithFallback(f.Context(), f.command, func(context.Context) (string, error) { panic(errDown) }, useCopy)
		})
		f.assertEvents(events{m.Failure: 1, m.ErrorReturned: 1})
		assert.NoError(f, f.do(succeed), "the slot is free again")
	})
}

func TestPanicAfterTheCallerHasLeftIsLogged(t *testing.T) {
	withCommand(t, with(breaker.MaxConcurrent(1)), func(f *fixture) {
		err := f.do(after(2*time.Second, func(context.Context) (string, error) { panic("too late") }))
		require.ErrorIs(f, err, breaker.ErrTimeout)
		time.Sleep(2 * time.Second)
		assert.Contains(f, f.log.String(), `command=Get panic="too late"`)
		assert.Contains(f, f.log.String(), "do_test.go")
		assert.NoError(f, f.do(succeed))
	})
}

func TestPanicInAFallbackFreesItsPermit(t *testing.T) {
	withBothStrategies(t, with(breaker.MaxConcurrentFallbacks(1)), func(f *fixture) {
		assert.Panics(f, func() {
			_, _ = breaker.DoWithFallback(f.Context(), f.command, fail, func(context.Context, error) (string, error) { panic("no") })
		})
		assert.Equal(f, result{value: "copy"}, <-f.start(f.Context(), fail, useCopy))
	})
}

func TestGoexitEndsTheCaller(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		done := f.start(f.Context(), func(context.Context) (string, error) {
			runtime.Goexit()
			return "", errors.ErrUnsupported
		}, useCopy)
		synctest.Wait()
		assert.Empty(f, done)
		f.assertEvents(events{m.Failure: 1, m.ErrorReturned: 1})
	})
}

func TestOutlastingContextIsInterruptedOnlyByTheTimeout(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		for want, times := range map[error][][2]time.Duration{
			nil:                      {{0, 999 * ms}},
			context.DeadlineExceeded: {{0, 2 * time.Second}, {1500 * ms, 500 * ms}},
		} {
			for _, waits := range times {
				made := make(chan context.Context, 1)
				f.repeat(1, after(waits[0], func(ctx context.Context) (string, error) {
					outlasts, cancel := breaker.Outlast(ctx)
					f.Cleanup(func() { cancel(nil) })
					made <- outlasts
					return after(waits[1], succeed)(ctx)
				}))
				time.Sleep(time.Minute)
				assert.Equal(f, want, context.Cause(<-made))
			}
		}
	})
}
