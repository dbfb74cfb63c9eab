package breaker_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	m "github.com/fusebox/fusebox/metrics"
)

func returning(err error) work {
	return func(context.Context) (string, error) { return "", err }
}

// giveUpAfter makes a call that hangs, whose caller leaves after some time, and returns how it was counted.
func (f *fixture) giveUpAfter(d time.Duration, byDeadline bool) m.Outcome {
	f.Helper()
	ctx, cancel := context.WithCancel(f.Context())
	want := context.Canceled
	if byDeadline {
		defer cancel()
		ctx, cancel = context.WithTimeout(ctx, d)
		want = context.DeadlineExceeded
	} else {
		time.AfterFunc(d, cancel)
	}
	defer cancel()
	before := f.command.Totals()
	_, err := breaker.DoWithFallback(ctx, f.command, untilCancelled, useCopy)
	assert.Equal(f, want, err, "the caller gets its own error, and no fallback")
	if f.command.Totals()[m.Timeout] > before[m.Timeout] {
		return m.Timeout
	}
	assert.Equal(f, before[m.Cancelled]+1, f.command.Totals()[m.Cancelled])
	return m.Cancelled
}

func TestLeavingIsATimeoutOnceTheAnswerIsOverdue(t *testing.T) {
	for name, c := range map[string]struct {
		usual, idle time.Duration
		byDeadline  bool
		overdue     time.Duration
	}{
		"nothing known, deadline":       {0, 0, true, 100 * ms},
		"nothing known, cancelled":      {0, 0, false, 500 * ms},
		"three times the usual":         {20 * ms, 0, true, 60 * ms},
		"the same when cancelled":       {20 * ms, 0, false, 60 * ms},
		"never within a pause":          {ms, 0, true, 10 * ms},
		"half the timeout at most":      {300 * ms, 0, false, 500 * ms},
		"unless that is near the usual": {600 * ms, 0, true, 750 * ms},
		"a quiet command remembers":     {300 * ms, 4 * time.Minute, true, 500 * ms},
		"but not for ever":              {300 * ms, 6 * time.Minute, true, 100 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			withBothStrategies(t, nil, func(f *fixture) {
				if c.usual > 0 {
					f.repeat(5, after(c.usual, succeed))
				}
				time.Sleep(c.idle)
				assert.Equal(f, m.Cancelled, f.giveUpAfter(c.overdue-ms, c.byDeadline))
				assert.Equal(f, m.Timeout, f.giveUpAfter(c.overdue, c.byDeadline))
			})
		})
	}
}

func TestHangThresholdFallsAfterAWindowWithoutAnswers(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.repeat(1, after(900*ms, succeed))
		f.repeat(9, after(200*ms, succeed))
		for range 34 {
			require.Equal(f, m.Cancelled, f.giveUpAfter(300*ms, true))
		}
		assert.Equal(f, m.Timeout, f.giveUpAfter(300*ms, true), "10 s after the first left")
		assert.Equal(f, m.Cancelled, f.giveUpAfter(150*ms, true), "still before the usual answer")
		f.repeat(1, after(200*ms, succeed))
		assert.Equal(f, m.Cancelled, f.giveUpAfter(300*ms, true))
	})
}

func TestFirstAnswerUndoesWrongGuesses(t *testing.T) {
	for took, want := range map[time.Duration]breaker.State{900 * ms: breaker.Closed, 120 * ms: breaker.Open} {
		withCommand(t, nil, func(f *fixture) {
			impatient, cancel := context.WithTimeout(f.Context(), 150*ms)
			defer cancel()
			for range 30 {
				f.start(impatient, untilCancelled, nil)
			}
			time.Sleep(100 * ms)
			first := f.launch(after(took, succeed))
			time.Sleep(60 * ms)
			require.Equal(f, breaker.Open, f.command.State())
			require.NoError(f, waitFor(first).err)
			assert.Equal(f, want, f.command.State())
		})
	}
}

func TestRefusalByAnInnerCommandOpensNoOuterCircuit(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		inner := f.reg.Command("Inner", breaker.RateLimit(1))
		f.repeat(100, func(ctx context.Context) (string, error) { return breaker.Do(ctx, inner, succeed) })
		assert.EqualValues(f, 99, f.series().Counts[m.Failure])
		assert.Equal(f, breaker.Closed, f.command.State())
	})
}

func TestCallThatWasGivenUpCanBeSlow(t *testing.T) {
	withBothStrategies(t, with(breaker.SlowCallDuration(300*ms)), func(f *fixture) {
		f.repeat(1, after(900*ms, succeed))
		for range 19 {
			require.Equal(f, m.Cancelled, f.giveUpAfter(350*ms, true))
		}
		assert.Equal(f, breaker.Open, f.command.State())
	})
}

func TestSharedRunKnowsADeadlineFromACancellation(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		ctx, cancel := context.WithTimeout(breaker.WithScope(f.Context()), 300*ms)
		defer cancel()
		_, err := breaker.DoCached(ctx, f.command, 1, untilCancelled, nil)
		require.ErrorIs(f, err, context.DeadlineExceeded)
		synctest.Wait()
		f.assertEvents(events{m.Timeout: 1, m.ErrorReturned: 1})
	})
}

func TestCancelledCallIsNotInTheLatency(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.repeat(1, after(20*ms, succeed))
		f.giveUpAfter(ms, true)
		assert.EqualValues(f, 1, f.series().Histogram.Count())
	})
}

func TestErrorsInARowOpenItHoweverSlowlyTheyCome(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		for _, fn := range []work{succeed, badInput, fail} {
			require.Equal(f, breaker.Closed, f.command.State())
			f.repeat(19, fail)
			time.Sleep(time.Hour)
			f.repeat(3, ignored)
			f.repeat(1, fn)
			time.Sleep(time.Hour)
		}
		assert.Equal(f, breaker.Open, f.command.State())
	})
}

func TestStreakOfABusyCommand(t *testing.T) {
	withBothStrategies(t, with(breaker.VolumeThreshold(3)), func(f *fixture) {
		f.repeat(1000, succeed)
		f.repeat(19, fail)
		f.repeat(1, succeed)
		require.Equal(f, breaker.Closed, f.command.State(), "a low threshold does not make chance an outage")
		for range 50 {
			f.launch(after(10*ms, fail))
		}
		time.Sleep(20 * ms)
		require.Equal(f, breaker.Closed, f.command.State(), "calls that failed together")
		f.repeat(1, fail)
		assert.Equal(f, breaker.Open, f.command.State())
	})
}

func TestBadRequestClosesAHalfOpenCircuit(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		f.trip()
		time.Sleep(sleepWindow)
		f.repeat(1, badInput)
		assert.Equal(f, breaker.Closed, f.command.State())
	})
}

func TestOurOwnRefusalsAreErrorsThatOpenNothing(t *testing.T) {
	withBothStrategies(t, with(breaker.MaxConcurrent(10)), func(f *fixture) {
		for range 100 {
			f.launch(after(50*ms, succeed))
		}
		time.Sleep(time.Second)
		assert.InDelta(f, 90, f.series().Counts.ErrorPercent(), 0)
		assert.Equal(f, breaker.Closed, f.command.State())
	})
	withCommand(t, with(breaker.CoreSize(1), breaker.QueueSize(100), breaker.QueueThreshold(100)), func(f *fixture) {
		for range 100 {
			f.launch(after(90*ms, succeed))
		}
		time.Sleep(2 * time.Second)
		assert.EqualValues(f, 89, f.series().Counts[m.Timeout])
		assert.Equal(f, breaker.Closed, f.command.State(), "the time went in our queue")
	})
}

func TestProbeWaitsForRetryAfter(t *testing.T) {
	for asked, want := range map[time.Duration]time.Duration{time.Second: sleepWindow, 30 * time.Second: 30 * time.Second, 24 * time.Hour: time.Minute} {
		withCommand(t, nil, func(f *fixture) {
			busy := returning(breaker.WithRetryAfter(errDown, asked))
			f.repeat(20, busy)
			for range 2 {
				require.Equal(f, want, f.command.RetryAfter())
				time.Sleep(want - ms)
				require.ErrorIs(f, f.do(busy), breaker.ErrOpen)
				time.Sleep(ms)
				require.ErrorIs(f, f.do(busy), errDown)
			}
		})
	}
}

func TestSlowCallsOpenIt(t *testing.T) {
	withBothStrategies(t, with(breaker.SlowCallDuration(100*ms), breaker.SlowCallThreshold(25)), func(f *fixture) {
		f.repeat(15, after(99*ms, succeed))
		f.repeat(4, after(100*ms, succeed))
		require.Equal(f, breaker.Closed, f.command.State())
		f.repeat(1, after(100*ms, succeed))
		require.Equal(f, breaker.Open, f.command.State())
		f.assertEvents(events{m.Success: 20})

		for probe, want := range []breaker.State{breaker.Open, breaker.Closed} {
			time.Sleep(sleepWindow)
			require.NoError(f, f.do(after(time.Duration(100-probe)*ms, succeed)))
			assert.Equal(f, want, f.command.State())
		}
	})
}

func TestSeveralProbesMustAllPass(t *testing.T) {
	withBothStrategies(t, with(breaker.Probes(3)), func(f *fixture) {
		f.trip()
		time.Sleep(sleepWindow)
		f.repeat(2, succeed)
		f.repeat(2, ignored)
		require.Equal(f, breaker.HalfOpen, f.command.State())
		f.repeat(1, fail)
		require.Equal(f, breaker.Open, f.command.State())

		time.Sleep(sleepWindow)
		for i := range 3 {
			f.launch(after(time.Duration(i+1)*10*ms, succeed))
		}
		time.Sleep(25 * ms)
		require.ErrorIs(f, f.do(succeed), breaker.ErrOpen)
		time.Sleep(10 * ms)
		assert.Equal(f, breaker.Closed, f.command.State())
	})
}

func TestConfirmedProbePassesOnce(t *testing.T) {
	withBothStrategies(t, with(breaker.Probes(2)), func(f *fixture) {
		f.trip()
		time.Sleep(sleepWindow)
		for _, want := range []breaker.State{breaker.HalfOpen, breaker.Closed} {
			permit, err := f.command.Begin(f.Context())
			require.NoError(f, err)
			permit.Release()
			permit.Confirm()
			require.NoError(f, permit.End(nil))
			assert.Equal(f, want, f.command.State())
		}
	})
}

func TestSleepBacksOffWithJitter(t *testing.T) {
	withCommand(t, with(breaker.MaxSleepWindow(time.Minute)), func(f *fixture) {
		f.trip()
		require.Equal(f, sleepWindow, f.command.RetryAfter())
		atTheCap := map[time.Duration]bool{}
		for _, seconds := range []time.Duration{10, 20, 40, 60, 60, 60, 60} {
			time.Sleep(f.command.RetryAfter())
			require.ErrorIs(f, f.do(fail), errDown)
			sleep := f.command.RetryAfter()
			assert.LessOrEqual(f, sleep, seconds*time.Second)
			assert.GreaterOrEqual(f, sleep, seconds*750*ms)
			if seconds == 60 {
				atTheCap[sleep] = true
			}
		}
		assert.Greater(f, len(atTheCap), 1)
		time.Sleep(time.Minute)
		f.repeat(1, succeed)
		f.trip()
		assert.Equal(f, sleepWindow, f.command.RetryAfter(), "closing starts it anew")
	})
}

func TestObserveOnlyRefusesNothing(t *testing.T) {
	withBothStrategies(t, with(breaker.ObserveOnly(true), breaker.MaxConcurrent(1), breaker.MaxConcurrentFallbacks(1), breaker.RateLimit(1)), func(f *fixture) {
		var heard []string
		f.reg.OnStateChange(func(c breaker.StateChange) { heard = append(heard, fmt.Sprint(c.To, " ", c.ObserveOnly)) })
		for range 30 {
			f.start(f.Context(), after(10*ms, fail), slowCopy(10*ms))
		}
		time.Sleep(time.Second)
		f.repeat(1, succeed)
		f.assertEvents(events{m.Failure: 30, m.FallbackSuccess: 30, m.Success: 1})
		assert.Equal(f, breaker.Closed, f.command.State())
		assert.True(f, f.command.WouldBeOpen())
		assert.Equal(f, []int64{0, 1}, []int64{f.series().Levels.OpenHosts, f.series().Levels.WouldOpenHosts})
		assert.Empty(f, f.transitions())

		require.NoError(f, f.command.Configure(breaker.ObserveOnly(false)))
		require.ErrorIs(f, f.do(succeed), breaker.ErrOpen)
		assert.Equal(f, []string{"open true", "closed true", "open false"}, heard)
	})
}

type nilError struct{ text string }

func (e *nilError) Error() string { return e.text }

func TestClassesOfError(t *testing.T) {
	classifier := breaker.Classify(func(err error) breaker.Class {
		switch {
		case errors.Is(err, io.EOF):
			return breaker.AsSuccess
		case errors.Is(err, os.ErrClosed):
			return breaker.AsIgnored
		case errors.Is(err, os.ErrExist):
			return breaker.AsFailure
		case errors.Is(err, os.ErrInvalid):
			panic("careless")
		}
		return breaker.AsUsual
	})
	listed := breaker.BadRequestErrors("redis: nil", "*json.SyntaxError")
	for _, c := range []struct {
		option breaker.Option
		err    error
		want   m.Outcome
	}{
		{breaker.Option{}, fmt.Errorf("user 7: %w", sql.ErrNoRows), m.BadRequest},
		{breaker.Option{}, breaker.AsFailure.Mark(sql.ErrNoRows), m.Failure},
		{breaker.Option{}, (*nilError)(nil), m.Failure},
		{breaker.BadRequestErrors(), sql.ErrNoRows, m.Failure},
		{listed, errors.Join(errDown, errors.New("redis: nil")), m.BadRequest},
		{listed, fmt.Errorf("body: %w", &json.SyntaxError{}), m.BadRequest},
		{listed, errors.New("redis: nil pool"), m.Failure},
		{classifier, io.EOF, m.Success},
		{classifier, os.ErrClosed, m.Cancelled},
		{classifier, breaker.BadRequest(os.ErrExist), m.Failure},
		{classifier, breaker.BadRequest(errDown), m.BadRequest},
		{classifier, os.ErrInvalid, m.Failure},
	} {
		withCommand(t, with(c.option), func(f *fixture) {
			got := <-f.start(f.Context(), returning(c.err), useCopy)
			assert.EqualValues(f, 1, f.series().Counts[c.want], "%v %#v", c.option, c.err)
			if c.want == m.Failure {
				assert.Equal(f, result{value: "copy"}, got)
			} else {
				assert.Equal(f, c.err, got.err)
			}
		})
	}
}

func TestClassifierCanBeWrittenOutAtEachCall(t *testing.T) {
	withCommand(t, nil, func(f *fixture) {
		for range 3 {
			f.reg.Command("Get", breaker.Classify(func(error) breaker.Class { return breaker.AsBadRequest }))
			f.repeat(1, fail)
		}
		assert.EqualValues(f, 3, f.series().Counts[m.BadRequest])
		assert.Empty(f, f.log.String())
	})
}

func TestRecordCountsAsDoWould(t *testing.T) {
	for _, c := range []struct {
		took time.Duration
		err  error
	}{
		{20 * ms, nil}, {20 * ms, errDown}, {20 * ms, breaker.BadRequest(errDown)}, {20 * ms, sql.ErrNoRows},
		{3 * time.Second, nil}, {3 * time.Second, errDown},
		{20 * ms, context.Canceled}, {800 * ms, context.Canceled}, {20 * ms, context.DeadlineExceeded}, {200 * ms, context.DeadlineExceeded},
	} {
		withCommand(t, with(breaker.Inline()), func(f *fixture) {
			ctx, cancel := context.WithCancel(f.Context())
			defer cancel()
			if errors.Is(c.err, context.Canceled) {
				time.AfterFunc(c.took-ms, cancel)
			} else if errors.Is(c.err, context.DeadlineExceeded) {
				ctx, cancel = context.WithTimeout(ctx, c.took)
				defer cancel()
			}
			_, _ = breaker.Do(ctx, f.command, after(c.took, returning(c.err)))
			f.reg.Command("Recorded").Record(c.took, c.err)
			recorded := f.reg.Snapshot().Find(m.Command, "Recorded")
			assert.Equal(f, f.command.Totals(), f.reg.Command("Recorded").Totals(), c)
			assert.Equal(f, f.series().Histogram, recorded.Histogram, c)
			assert.Zero(f, recorded.Levels.Active)
		})
	}
}

func TestRecordTakesOurErrorsForTheirOutcomes(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		for _, err := range []error{breaker.ErrOpen, breaker.ErrRejected, breaker.ErrRateLimited, breaker.ErrTimeout} {
			f.command.Record(-time.Second, fmt.Errorf("other library: %w", err))
		}
		f.command.Record(ms, breaker.AsFailure.Mark(context.DeadlineExceeded))
		f.assertEvents(events{m.ShortCircuited: 1, f.rejected(): 1, m.RateLimited: 1, m.Timeout: 1, m.Failure: 1, m.FallbackMissing: 5, m.ErrorReturned: 5})
		f.reg.Command("").Record(ms, nil)
	})
}

func TestRecordOpensAndClosesTheCircuit(t *testing.T) {
	withCommand(t, nil, func(f *fixture) {
		for range 25 {
			f.command.Record(ms, errDown)
		}
		f.command.Record(ms, nil)
		require.Equal(f, breaker.Open, f.command.State())
		time.Sleep(sleepWindow)
		f.command.Record(ms, nil)
		assert.Equal(f, breaker.Closed, f.command.State())
		f.assertEvents(events{m.Failure: 25, m.Success: 2, m.FallbackMissing: 25, m.ErrorReturned: 25})
	})
}
