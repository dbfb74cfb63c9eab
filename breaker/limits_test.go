package breaker_test

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/internal/testkit"
	m "github.com/fusebox/fusebox/metrics"
)

func TestRateLimitRejectsWithoutTripping(t *testing.T) {
	withBothStrategies(t, with(breaker.RateLimit(2), breaker.Burst(5)), func(f *fixture) {
		for range 100 {
			<-f.start(f.Context(), succeed, useCopy)
		}
		f.assertEvents(events{m.Success: 5, m.RateLimited: 95, m.FallbackSuccess: 95})
		assert.EqualValues(f, 95, f.series().Counts.Sum(m.Rejections))
		assert.Equal(f, breaker.Closed, f.command.State())

		require.NoError(f, f.command.Configure(breaker.Timeout(time.Minute)))
		err := f.do(succeed)
		require.ErrorIs(f, err, breaker.ErrRateLimited, "another setting's change gives no new burst")
		require.NotErrorIs(f, err, breaker.ErrRejected)
		assert.Equal(f, 500*ms, f.command.RetryAfter())
		time.Sleep(500 * ms)
		assert.NoError(f, f.do(succeed))
	})
	for _, rate := range []float64{-0.5, math.NaN(), math.Inf(1)} {
		assert.ErrorContains(t, breaker.RateLimit(rate).Err(), "RateLimit(")
	}
}

func TestNextCallProbesAfterARateLimitedProbe(t *testing.T) {
	withCommand(t, with(breaker.RateLimit(0.1), breaker.VolumeThreshold(1)), func(f *fixture) {
		f.trip()
		assert.Equal(f, sleepWindow, f.command.RetryAfter())
		time.Sleep(9 * time.Second)
		require.ErrorIs(f, f.do(succeed), breaker.ErrRateLimited)
		time.Sleep(time.Second)
		require.NoError(f, f.do(succeed))
		assert.Equal(f, breaker.Closed, f.command.State())
	})
}

func TestDisabledCircuitIgnoresErrorsAndForcing(t *testing.T) {
	withBothStrategies(t, with(breaker.CircuitEnabled(false), breaker.ForceOpen(true)), func(f *fixture) {
		f.repeat(50, fail)
		require.NoError(f, f.do(succeed))
		assert.EqualValues(f, 50, f.series().Counts[m.Failure])
		assert.Empty(f, f.transitions())
	})
}

func TestUnboundedNamesShareAProtectedCommand(t *testing.T) {
	var log testkit.Output
	reg := breaker.NewRegistry(breaker.MaxCommands(10))
	reg.SetLogger(log.Logger())
	var err error
	for i := range 5000 {
		name := "/users/" + strconv.Itoa(i)
		_, err = breaker.Do(t.Context(), reg.Command(name, breaker.Group(name), breaker.Timeout(time.Minute)), fail)
	}
	require.ErrorIs(t, err, breaker.ErrOpen)
	assert.Len(t, reg.Snapshot().Series, 22, "11 commands and their pools")
	assert.Equal(t, "(overflow) Timeout(1m0s)", reg.Commands()[0].Name())
	assert.Equal(t, 1, strings.Count(log.String(), "too many commands"))

	for i := range 5000 {
		reg.Command("other"+strconv.Itoa(i), breaker.VolumeThreshold(i))
	}
	assert.Len(t, reg.Commands(), 10+64+1)

	ctx := breaker.WithScope(t.Context())
	_, _ = breaker.DoCached(ctx, reg.Command("a"), 1, succeed, nil)
	_, err = breaker.DoCached(ctx, reg.Command("b"), 1, fail, nil)
	assert.ErrorIs(t, err, errDown, "one name must not get another's cached value")
}

func TestTotalsOutliveTheWindow(t *testing.T) {
	withCommand(t, nil, func(f *fixture) {
		for range 3 {
			f.repeat(500, succeed)
			time.Sleep(time.Minute)
		}
		f.repeat(1, fail)
		require.NoError(f, f.command.Configure(breaker.Window(time.Second)))
		assert.Equal(f, m.Counts{m.Success: 1500, m.Failure: 1, m.FallbackMissing: 1, m.ErrorReturned: 1}, f.command.Totals())
	})
}

func TestBurstIsInTheRateForExactlyOneWindow(t *testing.T) {
	withCommand(t, nil, func(f *fixture) {
		time.Sleep(700 * ms)
		f.repeat(100, succeed)
		time.Sleep(9990 * ms)
		assert.InDelta(f, 10, f.series().Rates.CallsPerSecond(), 0)
		time.Sleep(20 * ms)
		assert.Zero(f, f.series().Rates.CallsPerSecond())
	})
}
