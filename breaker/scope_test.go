package breaker_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	m "github.com/fusebox/fusebox/metrics"
)

func (f *fixture) startCached(ctx context.Context, key string, fn work) <-chan result {
	done := make(chan result, 1)
	go func() {
		value, err := breaker.DoCached(ctx, f.command, key, fn, nil)
		done <- result{value, err}
	}()
	synctest.Wait()
	return done
}

func TestCacheRunsEachKeyOnce(t *testing.T) {
	for enabled, want := range map[bool]events{true: {m.Success: 2, m.CacheHit: 1}, false: {m.Success: 3}} {
		withBothStrategies(t, with(breaker.RequestCacheEnabled(enabled)), func(f *fixture) {
			ctx := breaker.WithScope(f.Context())
			for _, key := range []string{"A", "B", "A"} {
				assert.Equal(f, result{value: key}, <-f.startCached(ctx, key, func(context.Context) (string, error) { return key, nil }))
			}
			f.assertEvents(want)
		})
	}
}

func TestTwentyGoroutinesWithOneKeyMakeOneRun(t *testing.T) {
	reg := breaker.NewRegistry(breaker.Window(time.Hour), breaker.Timeout(0))
	var runs atomic.Int64
	for range 100 {
		ctx := breaker.WithScope(t.Context())
		inParallel(20, 1, func(int) {
			_, err := breaker.DoCached(ctx, reg.Command("Get"), 7, func(context.Context) (int64, error) { return runs.Add(1), nil }, nil)
			assert.NoError(t, err)
		})
	}
	assert.EqualValues(t, 100, runs.Load())
	assertEvents(t, &reg.Snapshot().Series[0], events{m.Success: 100, m.CacheHit: 1900})
}

func TestTimeoutIsCachedToo(t *testing.T) {
	withCommand(t, nil, func(f *fixture) {
		ctx := breaker.WithScope(f.Context())
		for range 3 {
			f.startCached(ctx, "A", untilCancelled)
		}
		require.ErrorIs(f, (<-f.startCached(ctx, "A", untilCancelled)).err, breaker.ErrTimeout)
		synctest.Wait()
		f.assertEvents(events{m.Timeout: 1, m.FallbackMissing: 1, m.ErrorReturned: 1, m.CacheHit: 3})
		assert.Equal(f, "Get[TIMEOUT, FALLBACK_MISSING][1000ms], Get[TIMEOUT, FALLBACK_MISSING, RESPONSE_FROM_CACHE][0ms]x3", breaker.RequestLog(ctx))
	})
}

func TestFollowerOutlivesTheCallerWhoStartedTheRun(t *testing.T) {
	for log, fn := range map[string]work{
		"Get[SUCCESS, RESPONSE_FROM_CACHE][0ms]":                   after(100*ms, func(ctx context.Context) (string, error) { return "", ctx.Err() }),
		"Get[TIMEOUT, FALLBACK_MISSING, RESPONSE_FROM_CACHE][0ms]": untilCancelled,
	} {
		withBothStrategies(t, nil, func(f *fixture) {
			ctx := breaker.WithScope(f.Context())
			impatient, cancel := context.WithTimeout(ctx, 10*ms)
			defer cancel()
			original := f.startCached(impatient, "A", fn)
			follower := f.startCached(ctx, "A", fn)
			require.ErrorIs(f, (<-original).err, context.DeadlineExceeded)
			<-follower
			assert.Equal(f, "Get[CANCELLED][10ms], "+log, breaker.RequestLog(ctx))
			assert.EqualValues(f, 1, f.series().Counts.Calls(), "the circuit hears of the outcome")
			assert.EqualValues(f, 1, f.series().Counts[m.Cancelled])
		})
	}
}

func TestRunThatEverybodyLeftIsCancelledAndForgotten(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		ctx := breaker.WithScope(f.Context())
		impatient, cancel := context.WithCancel(ctx)
		f.startCached(impatient, "A", untilCancelled)
		f.startCached(impatient, "A", untilCancelled)
		cancel()
		synctest.Wait()
		assert.Equal(f, result{value: "fresh"}, <-f.startCached(ctx, "A", succeed))
		f.assertEvents(events{m.Cancelled: 2, m.Success: 1})
	})
}

func TestClearingAKeyLeavesItsWaitersAlone(t *testing.T) {
	withCommand(t, nil, func(f *fixture) {
		ctx := breaker.WithScope(f.Context())
		waiting := f.startCached(ctx, "A", after(100*ms, fail))
		breaker.ClearCache(ctx, f.command, "A")
		require.NoError(f, (<-f.startCached(ctx, "A", succeed)).err)
		require.ErrorIs(f, (<-waiting).err, errDown)
		assert.NoError(f, (<-f.startCached(ctx, "A", fail)).err, "the newer result stands")
	})
}

func TestCacheMistakes(t *testing.T) {
	withCommand(t, nil, func(f *fixture) {
		require.ErrorIs(f, (<-f.startCached(f.Context(), "A", succeed)).err, breaker.ErrNoScope)
		ctx := breaker.WithScope(f.Context())
		<-f.startCached(ctx, "A", succeed)
		_, err := breaker.DoCached(ctx, f.command, "A", func(context.Context) (int, error) { return 1, nil }, nil)
		assert.ErrorContains(f, err, "another type")
	})
}

func TestRequestLog(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		ctx := breaker.WithScope(f.Context())
		<-f.start(ctx, after(12*ms, fail), useCopy)
		<-f.start(ctx, after(4*ms, succeed), nil)
		<-f.start(ctx, fail, useCopy)
		<-f.start(ctx, badInput, nil)
		_, _ = breaker.DoWithFallback(ctx, f.reg.Command("Shut\nout", breaker.ForceOpen(true)), succeed, noCopy)
		_, _ = breaker.Do(ctx, f.reg.Command("Quiet", breaker.RequestLogEnabled(false)), succeed)
		f.start(ctx, after(ms, succeed), nil)
		assert.Equal(f, `Get[FAILURE, FALLBACK_SUCCESS][12ms]x2, Get[SUCCESS][4ms], Get[BAD_REQUEST][0ms], `+
			`Shut\nout[SHORT_CIRCUITED, FALLBACK_FAILURE][0ms], Get[Executed][0ms]`, breaker.RequestLog(ctx))
		assert.Empty(f, breaker.RequestLog(f.Context()))

		ctx = breaker.WithScope(f.Context())
		for range 1500 {
			_, _ = breaker.Do(ctx, f.command, succeed)
		}
		assert.Equal(f, "Get[SUCCESS][0ms]x1000", breaker.RequestLog(ctx))
	})
}

func TestGroupFallback(t *testing.T) {
	withCommand(t, with(breaker.Group("Users")), func(f *fixture) {
		breaker.SetGroupFallback(f.reg, "Users", func(_ context.Context, cause error) (string, error) { return strings.ToUpper(cause.Error()), nil })
		assert.Equal(f, result{value: "DOWN"}, <-f.start(f.Context(), fail, nil))
		assert.Equal(f, result{value: "copy"}, <-f.start(f.Context(), fail, useCopy), "a call's own comes first")
		_, err := breaker.Do(f.Context(), f.command, func(context.Context) (int, error) { return 0, errDown })
		require.ErrorIs(f, err, errDown, "it is for one type")
		_, err = breaker.Do(f.Context(), f.reg.Command("Other"), fail)
		require.ErrorIs(f, err, errDown, "and one group")
		f.assertEvents(events{m.Failure: 3, m.FallbackSuccess: 2, m.FallbackMissing: 1, m.ErrorReturned: 1})
	})
}
