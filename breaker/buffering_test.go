package breaker_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	m "github.com/fusebox/fusebox/metrics"
)

// A command that has been busy buffers outcomes without its lock. These tests make it busy, and then
// check that the buffering cannot be seen from outside.

const busy = 300

func TestBufferedCallsLeaveTheWindowWithTheirOwnBucket(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.repeat(busy, succeed)
		time.Sleep(5 * time.Second)
		f.repeat(1, succeed)
		time.Sleep(5 * time.Second)
		f.assertEvents(events{m.Success: 1})
	})
	for _, fb := range []fallback{nil, useCopy} {
		withCommand(t, with(breaker.ForceOpen(true)), func(f *fixture) {
			for _, calls := range []int{2 * busy, 1} {
				for range calls {
					_, _ = breaker.DoWithFallback(f.Context(), f.command, succeed, fb)
				}
				time.Sleep(5 * time.Second)
			}
			assert.EqualValues(f, 1, f.series().Counts[m.ShortCircuited])
			assert.EqualValues(f, 2*busy+1, f.command.Totals()[m.ShortCircuited])
		})
	}
}

func TestPeakIsSeenInEachWindowOfABusyCommand(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.repeat(busy, succeed)
		for range 2 {
			f.launch(after(10*ms, succeed))
			f.launch(after(10*ms, succeed))
			time.Sleep(20 * ms)
			require.EqualValues(f, 2, f.series().Levels.PeakActive)
			time.Sleep(11 * time.Second)
			require.Zero(f, f.series().Levels.PeakActive)
		}
	})
}

func TestSuccessThatReachesTheVolumeIsNeverBuffered(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.repeat(busy, succeed)
		time.Sleep(time.Minute)
		f.repeat(12, fail)
		f.repeat(7, succeed)
		require.Equal(f, breaker.Closed, f.command.State())
		f.repeat(1, succeed)
		assert.Equal(f, breaker.Open, f.command.State())
	})
}

func TestBufferedSuccessEndsAStreak(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.repeat(busy, succeed)
		for range 5 {
			f.repeat(19, fail)
			f.repeat(1, succeed)
		}
		assert.Equal(f, breaker.Closed, f.command.State())
	})
}

func TestSuccessFromBeforeATripIsIgnoredAfterIt(t *testing.T) {
	withBothStrategies(t, with(breaker.SleepWindow(0)), func(f *fixture) {
		f.repeat(busy, succeed)
		old := f.launch(after(ms, succeed))
		f.trip()
		f.repeat(100, succeed)
		f.repeat(19, fail)
		require.NoError(f, waitFor(old).err)
		f.repeat(1, fail)
		assert.Equal(f, breaker.Open, f.command.State())
	})
}

func TestSlowCallIsNeverBuffered(t *testing.T) {
	withBothStrategies(t, with(breaker.SlowCallDuration(ms)), func(f *fixture) {
		f.repeat(busy, succeed)
		f.repeat(20, after(ms, succeed))
		assert.Equal(f, breaker.Open, f.command.State())
	})
}

func TestBufferedLatenciesRaiseTheHangThreshold(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.repeat(busy, succeed)
		f.repeat(1, after(100*ms, succeed))
		assert.Equal(f, m.Cancelled, f.giveUpAfter(200*ms, true))
	})
}

func TestSteadyRateReadsTrueAfterABurst(t *testing.T) {
	for name, c := range map[string]struct {
		option   breaker.Option
		fallback fallback
	}{"successes": {}, "refusals": {breaker.ForceOpen(true), nil}, "fallbacks": {breaker.ForceOpen(true), useCopy}} {
		withBothStrategies(t, with(c.option), func(f *fixture) {
			for i := range busy + 1400 {
				_, _ = breaker.DoWithFallback(f.Context(), f.command, succeed, c.fallback)
				if i >= busy {
					time.Sleep(10 * ms)
				}
				// A look at every call would flush each one, and hide the fault.
				if i > busy+1200 && i%37 == 0 {
					require.InDelta(f, 100, f.series().Rates.CallsPerSecond(), 0.2, name)
				}
			}
		})
	}
}

func TestShortCircuitIsCountedWhileItsFallbackRuns(t *testing.T) {
	for _, earlier := range []int64{0, 2 * busy} {
		withCommand(t, with(breaker.ForceOpen(true)), func(f *fixture) {
			slow := false
			fb := func(context.Context, error) (string, error) {
				if slow {
					time.Sleep(time.Second)
				}
				return "copy", nil
			}
			// One goroutine makes them all, so that the last finds the fast slot of the others.
			go func() {
				for i := range earlier + 1 {
					slow = i == earlier
					_, _ = breaker.DoWithFallback(f.Context(), f.command, succeed, fb)
				}
			}()
			synctest.Wait()
			f.assertEvents(events{m.ShortCircuited: earlier + 1, m.FallbackSuccess: earlier})
			time.Sleep(2 * time.Second)
			f.assertEvents(events{m.ShortCircuited: earlier + 1, m.FallbackSuccess: earlier + 1})
		})
	}
}
