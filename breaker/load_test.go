package breaker_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	m "github.com/fusebox/fusebox/metrics"
)

// These run on the real clock and at rates where commands take their lock-free paths.

func underLoad(t *testing.T, options []breaker.Option, test func(*testing.T, *breaker.Registry, *breaker.Command)) {
	t.Helper()
	for name, strategy := range map[string]breaker.Option{"isolated": {}, "inline": breaker.Inline()} {
		t.Run(name, func(t *testing.T) {
			reg := breaker.NewRegistry(strategy, breaker.Window(time.Hour), breaker.Timeout(time.Minute))
			test(t, reg, reg.Command("Get", options...))
		})
	}
}

func inParallel(goroutines, calls int, call func(i int)) {
	var group sync.WaitGroup
	for range goroutines {
		group.Go(func() {
			for i := range calls {
				call(i)
			}
		})
	}
	group.Wait()
}

func TestEveryCallIsCountedOnceUnderLoad(t *testing.T) {
	underLoad(t, nil, func(t *testing.T, reg *breaker.Registry, command *breaker.Command) {
		inParallel(8, 5000, func(i int) {
			fn := succeed
			if i%100 == 99 {
				fn = fail
				reg.Snapshot()
			}
			_, _ = breaker.DoWithFallback(t.Context(), command, fn, useCopy)
		})
		series := &reg.Snapshot().Series[0]
		assertEvents(t, series, events{m.Success: 39600, m.Failure: 400, m.FallbackSuccess: 400})
		assert.EqualValues(t, 40000, series.Histogram.Count())
		assert.EqualValues(t, 40000, series.TotalLatency.Count())
		assert.Zero(t, series.Levels.Active)
	})
}

func TestEveryShortCircuitIsCountedOnceUnderLoad(t *testing.T) {
	underLoad(t, with(breaker.ForceOpen(true)), func(t *testing.T, reg *breaker.Registry, command *breaker.Command) {
		inParallel(8, 5000, func(int) { _, _ = breaker.DoWithFallback(t.Context(), command, succeed, useCopy) })
		assertEvents(t, &reg.Snapshot().Series[0], events{m.ShortCircuited: 40000, m.FallbackSuccess: 40000})
	})
}

func TestLimitHoldsUnderLoad(t *testing.T) {
	underLoad(t, with(breaker.MaxConcurrent(3), breaker.ForceClosed(true)), func(t *testing.T, reg *breaker.Registry, command *breaker.Command) {
		var inside, overLimit, served atomic.Int64
		call := func(int) {
			_, _ = breaker.Do(t.Context(), command, func(context.Context) (any, error) {
				if inside.Add(1) > 3 {
					overLimit.Add(1)
				}
				runtime.Gosched()
				served.Add(1)
				return inside.Add(-1), nil
			})
		}
		inParallel(3, 3000, call)
		require.EqualValues(t, 9000, served.Load(), "nobody is refused below the limit")
		inParallel(12, 3000, call)
		counts := reg.Snapshot().Series[0].Counts
		assert.Zero(t, overLimit.Load())
		assert.Equal(t, served.Load(), counts[m.Success])
		assert.Equal(t, 45000-served.Load(), counts.Sum(m.Rejections))
		assert.Positive(t, counts.Sum(m.Rejections))
	})
}

func TestBusyCommandOpensAtTheExactCall(t *testing.T) {
	underLoad(t, nil, func(t *testing.T, _ *breaker.Registry, command *breaker.Command) {
		inParallel(4, 1001, func(int) { _, _ = breaker.Do(t.Context(), command, succeed) })
		// Two errors to a success gain one at a time, and never make a streak.
		inParallel(1, 3*4002+1, func(i int) { _, _ = breaker.Do(t.Context(), command, []work{fail, succeed, fail}[i%3]) })
		_, _ = breaker.Do(t.Context(), command, succeed)
		_, _ = breaker.Do(t.Context(), command, fail)
		require.Equal(t, breaker.Closed, command.State())
		_, _ = breaker.Do(t.Context(), command, fail)
		assert.Equal(t, breaker.Open, command.State())
	})
}

func TestRacingCallsNeverWedgeTheCircuit(t *testing.T) {
	underLoad(t, with(breaker.VolumeThreshold(1), breaker.SleepWindow(0)), func(t *testing.T, reg *breaker.Registry, command *breaker.Command) {
		last := breaker.Closed
		outOfOrder := 0
		reg.OnStateChange(func(c breaker.StateChange) {
			if c.From != last {
				outOfOrder++
			}
			last = c.To
		})
		inParallel(8, 3000, func(i int) { _, _ = breaker.Do(t.Context(), command, []work{fail, succeed, badInput}[i%3]) })
		inParallel(1, 3, func(int) { _, _ = breaker.Do(t.Context(), command, succeed) })
		assert.Equal(t, breaker.Closed, command.State())
		assert.Zero(t, outOfOrder)
	})
}

func TestReusedTimersKeepEachCallsTimeoutAndResult(t *testing.T) {
	reg := breaker.NewRegistry(breaker.ForceClosed(true))
	patient := reg.Command("Patient", breaker.Timeout(time.Hour))
	hasty := reg.Command("Hasty", breaker.Timeout(ms))
	inParallel(4, 2000, func(i int) {
		got, err := breaker.Do(t.Context(), patient, func(context.Context) (int, error) { return i, nil })
		assert.NoError(t, err)
		assert.Equal(t, i, got)
		if i%50 == 0 {
			release := make(chan struct{})
			_, err = breaker.Do(t.Context(), hasty, func(context.Context) (struct{}, error) { return <-release, nil })
			close(release)
			assert.ErrorIs(t, err, breaker.ErrTimeout)
		}
	})
}

func TestEveryRefusalIsCountedOnceUnderLoad(t *testing.T) {
	underLoad(t, with(breaker.ForceOpen(true)), func(t *testing.T, reg *breaker.Registry, command *breaker.Command) {
		inParallel(8, 6000, func(i int) {
			if i%1000 == 0 {
				reg.Snapshot()
			}
			_, _ = breaker.DoWithFallback(t.Context(), command, succeed, []fallback{nil, useCopy, noCopy}[i%3])
		})
		assertEvents(t, &reg.Snapshot().Series[0], events{
			m.ShortCircuited: 48000, m.FallbackMissing: 16000, m.FallbackSuccess: 16000, m.FallbackFailure: 16000, m.ErrorReturned: 32000,
		})
	})
}

// The bound follows from the time that has passed, so a slow machine cannot fail it.
func TestRateLimitHoldsUnderSpinningCallers(t *testing.T) {
	const perSecond, burst = 2000, 10
	start := time.Now()
	command := breaker.NewRegistry().Command("Get", breaker.Inline(), breaker.RateLimit(perSecond), breaker.Burst(burst))
	inParallel(5000, 1, func(int) {
		for time.Since(start) < 500*ms {
			_, _ = breaker.Do(t.Context(), command, succeed)
		}
	})
	totals := command.Totals()
	assert.LessOrEqual(t, float64(totals[m.Success]), burst+1+perSecond*time.Since(start).Seconds())
	assert.Positive(t, totals[m.RateLimited])
}
