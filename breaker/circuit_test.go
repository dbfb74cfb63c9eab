package breaker_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	m "github.com/fusebox/fusebox/metrics"
)

const sleepWindow = 5 * time.Second

func TestTripping(t *testing.T) {
	limits := func(volume, percent int) []breaker.Option {
		return with(breaker.VolumeThreshold(volume), breaker.ErrorThreshold(percent), breaker.Timeout(10*ms))
	}
	for _, c := range []struct {
		name              string
		options           []breaker.Option
		successes, errors int
		failing           work
		want              breaker.State
	}{
		{"by default 19 failures are too few", nil, 0, 19, fail, breaker.Closed},
		{"by default 10 of 20 open", nil, 10, 10, fail, breaker.Open},
		{"by default 10 of 21 do not", nil, 11, 10, fail, breaker.Closed},
		{"6 of 10 at 60%", limits(10, 60), 4, 6, fail, breaker.Open},
		{"4 of 8 at 40%", limits(1, 40), 4, 4, fail, breaker.Open},
		{"3 of 8 at 40%", limits(1, 40), 5, 3, fail, breaker.Closed},
		{"timeouts count", limits(1, 40), 4, 5, untilCancelled, breaker.Open},
		{"below the volume", limits(5, 40), 0, 4, fail, breaker.Closed},
		{"29 of 100 is 29%", limits(100, 29), 71, 29, fail, breaker.Open},
	} {
		t.Run(c.name, func(t *testing.T) {
			withBothStrategies(t, c.options, func(f *fixture) {
				f.repeat(c.successes, succeed)
				f.repeat(c.errors, c.failing)
				assert.Equal(f, c.want, f.command.State())
				err := f.do(succeed)
				if c.want == breaker.Open {
					assert.ErrorIs(f, err, breaker.ErrOpen)
				} else {
					assert.NoError(f, err)
				}
			})
		})
	}
}

func TestErrorsOlderThanTheWindowDoNotCount(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.repeat(18, fail)
		f.repeat(1, succeed)
		time.Sleep(10 * time.Second)
		f.repeat(18, fail)
		f.repeat(1, succeed)
		assert.Equal(f, breaker.Closed, f.command.State())
		time.Sleep(9 * time.Second)
		f.repeat(1, fail)
		assert.Equal(f, breaker.Open, f.command.State())
	})
}

func TestNeitherTimeNorLookingClosesACircuit(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.trip()
		opened := time.Now()
		time.Sleep(time.Hour)
		assert.EqualValues(f, 1, f.series().Levels.OpenHosts)
		assert.WithinDuration(f, opened, f.series().OpenSince, 0)
		assert.Equal(f, breaker.Open, f.command.State())
	})
}

func TestExactlyOneOfFiftyCallersProbes(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.trip()
		time.Sleep(sleepWindow - ms)
		require.ErrorIs(f, f.do(succeed), breaker.ErrOpen)
		time.Sleep(ms)
		var runs atomic.Int64
		for range 50 {
			go f.repeat(1, func(ctx context.Context) (string, error) {
				runs.Add(1)
				return after(100*ms, succeed)(ctx)
			})
		}
		time.Sleep(50 * ms)
		assert.Equal(f, breaker.HalfOpen, f.command.State(), "the refused calls must not void the probe")
		assert.EqualValues(f, 1, f.series().Levels.OpenHosts)
		time.Sleep(100 * ms)
		assert.EqualValues(f, 1, runs.Load())
		assert.Equal(f, breaker.Closed, f.command.State())
	})
}

func TestEachFailedProbeRestartsTheSleep(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.trip()
		for _, probe := range []work{fail, untilCancelled} {
			time.Sleep(sleepWindow)
			assert.Equal(f, result{value: "copy"}, <-f.start(f.Context(), probe, useCopy))
			time.Sleep(sleepWindow - ms)
			require.ErrorIs(f, f.do(succeed), breaker.ErrOpen)
		}
		time.Sleep(ms)
		require.NoError(f, f.do(succeed))
		assert.Equal(f, breaker.Closed, f.command.State())
	})
}

func TestClosingForgetsTheErrorsButKeepsTheFigures(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.trip()
		time.Sleep(sleepWindow)
		f.repeat(1, succeed)
		f.repeat(19, fail)
		assert.Equal(f, breaker.Closed, f.command.State())
		assert.EqualValues(f, 39, f.series().Counts[m.Failure])
	})
}

func TestNextCallProbesAfterACancelledOrIgnoredProbe(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.trip()
		time.Sleep(sleepWindow)
		require.ErrorIs(f, f.do(ignored), errDown)

		ctx, cancel := context.WithCancel(f.Context())
		probe := f.start(ctx, untilCancelled, nil)
		cancel()
		require.ErrorIs(f, (<-probe).err, context.Canceled)

		require.NoError(f, f.do(succeed))
		assert.Equal(f, breaker.Closed, f.command.State())
	})
}

func TestHungProbeExpires(t *testing.T) {
	withBothStrategies(t, with(breaker.Timeout(0)), func(f *fixture) {
		f.trip()
		time.Sleep(sleepWindow)
		hung := f.start(f.Context(), after(time.Minute, fail), nil)
		time.Sleep(sleepWindow)
		require.NoError(f, f.do(succeed))
		<-hung
		assert.Equal(f, breaker.Closed, f.command.State())
	})
}

func TestCallFromBeforeTheTripDecidesNothing(t *testing.T) {
	for name, ending := range map[string]work{"success": succeed, "failure": fail} {
		t.Run(name, func(t *testing.T) {
			withBothStrategies(t, with(breaker.Timeout(0)), func(f *fixture) {
				old := f.start(f.Context(), after(sleepWindow+time.Second, ending), nil)
				f.trip()
				time.Sleep(sleepWindow)
				f.start(f.Context(), after(2*time.Second, succeed), nil)
				<-old
				assert.Equal(f, breaker.HalfOpen, f.command.State())
			})
		})
	}
}

func TestForcedClosedCircuitKeepsJudging(t *testing.T) {
	withBothStrategies(t, with(breaker.ForceClosed(true)), func(f *fixture) {
		f.repeat(30, fail)
		assert.EqualValues(f, 30, f.series().Counts[m.Failure])
		assert.Equal(f, breaker.Closed, f.command.State())
		require.NoError(f, f.command.Configure(breaker.ForceClosed(false)))
		assert.Equal(f, breaker.Open, f.command.State())
	})
}

func TestHookHearsEveryChangeInOrder(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		var heard []string
		f.reg.OnStateChange(func(breaker.StateChange) { panic("careless hook") })
		f.reg.OnStateChange(func(c breaker.StateChange) {
			f.reg.Snapshot() // would hang if a lock were held
			heard = append(heard, c.Command+" "+c.From.String()+" to "+c.To.String())
		})
		changed := f.reg.Changed()
		f.trip()
		<-changed
		for _, probe := range []work{fail, succeed} {
			time.Sleep(sleepWindow)
			f.repeat(1, probe)
		}
		require.NoError(f, f.command.Configure(breaker.ForceOpen(true)))

		assert.Equal(f, []string{
			"Get closed to open", "Get open to half-open", "Get half-open to open",
			"Get open to half-open", "Get half-open to closed", "Get closed to open",
		}, heard)
		assert.Contains(f, f.log.String(), "careless hook")
		assert.Equal(f, []bool{true, false, true}, f.transitions())
	})
}
