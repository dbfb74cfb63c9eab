package breaker_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	m "github.com/fusebox/fusebox/metrics"
)

func (f *fixture) pool() *m.Series { return f.reg.Snapshot().Find(m.Pool, "Get") }

func (f *fixture) launch(fn work) *breaker.Future[string] {
	return breaker.Start(f.Context(), f.command, fn, nil)
}

func waitFor(future *breaker.Future[string]) result {
	value, err := future.Wait()
	return result{value, err}
}

func TestPoolAdmission(t *testing.T) {
	pool := func(core, queue, threshold int, more ...breaker.Option) []breaker.Option {
		return append(more, breaker.CoreSize(core), breaker.QueueSize(queue), breaker.QueueThreshold(threshold), breaker.ForceClosed(true))
	}
	grow := with(breaker.MaximumSize(4), breaker.GrowToMaximum(true))
	for name, c := range map[string]struct {
		options                []breaker.Option
		calls, running, queued int64
	}{
		"5 workers, queue 5, threshold 3":           {pool(5, 5, 3), 20, 5, 3},
		"the queue is full":                         {pool(1, 1, 5), 3, 1, 1},
		"the threshold comes before the size":       {pool(1, 10, 1), 3, 1, 1},
		"without a queue the threshold is idle":     {pool(2, 0, 0), 3, 2, 0},
		"a threshold of 0 refuses all":              {pool(2, 5, 0), 3, 0, 0},
		"the maximum alone does nothing":            {pool(2, 0, 5, breaker.MaximumSize(4)), 9, 2, 0},
		"it grows when there is no queue":           {pool(2, 0, 5, grow...), 9, 4, 0},
		"it grows only once the queue is full":      {pool(2, 2, 5, grow...), 5, 3, 2},
		"a threshold within the queue stops growth": {pool(2, 2, 2, grow...), 9, 2, 2},
	} {
		t.Run(name, func(t *testing.T) {
			withCommand(t, c.options, func(f *fixture) {
				var running, peak atomic.Int64
				for range c.calls {
					f.start(f.Context(), func(ctx context.Context) (string, error) {
						n := running.Add(1)
						if n > peak.Load() {
							peak.Store(n)
						}
						defer running.Add(-1)
						return after(100*ms, succeed)(ctx)
					}, useCopy)
				}
				assert.Equal(f, c.running, running.Load())
				if c.running > 0 {
					assert.Equal(f, c.queued, f.pool().Levels.Queued)
				}
				time.Sleep(time.Second)
				served := c.running + c.queued
				f.assertEvents(events{m.Success: served, m.PoolRejected: c.calls - served, m.FallbackSuccess: c.calls - served})
				assert.Equal(f, c.running, peak.Load())
			})
		})
	}
}

var oneWithAQueue = with(breaker.CoreSize(1), breaker.QueueSize(5))

func mustNotRun(f *fixture) work {
	return func(context.Context) (string, error) {
		f.Error("the function ran")
		return "", nil
	}
}

func TestTimeInTheQueueCountsTowardTheTimeout(t *testing.T) {
	withCommand(t, oneWithAQueue, func(f *fixture) {
		start := time.Now()
		first := f.launch(after(600*ms, succeed))
		second := f.launch(after(600*ms, succeed))
		third := f.launch(mustNotRun(f))
		require.NoError(f, waitFor(first).err)
		require.ErrorIs(f, waitFor(second).err, breaker.ErrTimeout)
		require.ErrorIs(f, waitFor(third).err, breaker.ErrTimeout)
		assert.Equal(f, time.Second, time.Since(start))
		assert.Zero(f, f.pool().Levels.Queued)
		assertEvents(f.T, f.pool(), events{m.Executed: 2})
	})
}

func TestQueueingIsInTheTotalLatencyAlone(t *testing.T) {
	withCommand(t, oneWithAQueue, func(f *fixture) {
		f.launch(after(100*ms, succeed))
		require.NoError(f, f.do(after(10*ms, succeed)))
		function, _ := f.series().Histogram.Percentiles()
		total, _ := f.series().TotalLatency.Percentiles()
		assert.EqualValues(f, 10_000, function[m.P0])
		assert.EqualValues(f, 110_000, total[m.P100])
	})
}

func TestCancelledCallLeavesTheQueue(t *testing.T) {
	withCommand(t, oneWithAQueue, func(f *fixture) {
		f.launch(after(100*ms, succeed))
		queued := f.launch(mustNotRun(f))
		queued.Cancel()
		require.ErrorIs(f, waitFor(queued).err, context.Canceled)
		synctest.Wait()
		assert.Zero(f, f.pool().Levels.Queued)
		f.assertEvents(events{m.Cancelled: 1})
	})
}

func TestEnlargingAPoolStartsWhatIsQueued(t *testing.T) {
	withCommand(t, oneWithAQueue, func(f *fixture) {
		f.launch(after(time.Minute, succeed))
		queued := f.launch(succeed)
		require.NoError(f, f.command.Configure(breaker.CoreSize(2)))
		assert.NoError(f, waitFor(queued).err)
	})
}

func TestPoolKeyBeatsTheGroupAndTheStreamFollowsIt(t *testing.T) {
	withCommand(t, with(breaker.Group("Users"), breaker.Pool("Shared"), breaker.CoreSize(1)), func(f *fixture) {
		f.launch(after(100*ms, succeed))
		_, err := breaker.Do(f.Context(), f.reg.Command("Other", breaker.Pool("Shared")), succeed)
		require.ErrorIs(f, err, breaker.ErrRejected)
		assert.Equal(f, "Shared", f.series().Pool)

		require.NoError(f, f.command.Configure(breaker.Pool("Own")))
		require.NoError(f, f.do(succeed))
		assert.Equal(f, "Own", f.series().Pool)
		assert.Equal(f, "Users", f.series().Group)
	})
}

func TestQueueLosesNoPlaceUnderLoad(t *testing.T) {
	reg := breaker.NewRegistry(breaker.Window(time.Hour))
	command := reg.Command("Get", breaker.CoreSize(2), breaker.QueueSize(4), breaker.Timeout(100*time.Microsecond), breaker.ForceClosed(true))
	inParallel(8, 2000, func(int) { _, _ = breaker.Do(t.Context(), command, succeed) })
	assert.EqualValues(t, 16000, reg.Snapshot().Series[0].Counts.Calls())
	assert.Eventually(t, func() bool {
		pool := reg.Snapshot().Series[1]
		return pool.Levels.Active == 0 && pool.Levels.Queued == 0 && pool.Totals.TasksStarted == pool.Totals.TasksCompleted
	}, time.Minute, ms)
}

// interruption runs for 5 s, and reports whether its context had ended by then.
func interruption() (work, <-chan bool) {
	ended := make(chan bool, 1)
	return after(5*time.Second, func(ctx context.Context) (string, error) {
		ended <- ctx.Err() != nil
		return "", nil
	}), ended
}

func TestInterruptOnTimeout(t *testing.T) {
	for _, on := range []bool{true, false} {
		withBothStrategies(t, with(breaker.InterruptOnTimeout(on), breaker.InterruptOnCancel(true)), func(f *fixture) {
			fn, interrupted := interruption()
			require.ErrorIs(f, f.do(fn), breaker.ErrTimeout)
			assert.Equal(f, on, <-interrupted)
			require.ErrorIs(f, waitFor(f.launch(fn)).err, breaker.ErrTimeout)
			assert.Equal(f, on, <-interrupted)
		})
	}
}

func TestInterruptOnCancel(t *testing.T) {
	for option, want := range map[breaker.Option]bool{{}: false, breaker.InterruptOnCancel(true): true} {
		withCommand(t, with(option, breaker.Timeout(time.Minute)), func(f *fixture) {
			fn, interrupted := interruption()
			future := f.launch(fn)
			time.Sleep(ms)
			future.Cancel()
			require.ErrorIs(f, waitFor(future).err, context.Canceled)
			synctest.Wait()
			f.assertEvents(events{m.Cancelled: 1})
			assert.Zero(f, f.series().Levels.Active)
			assert.Equal(f, want, <-interrupted)
		})
	}
}

func TestStartedCall(t *testing.T) {
	withBothStrategies(t, nil, func(f *fixture) {
		future := breaker.Start(f.Context(), f.command, after(100*ms, fail), useCopy)
		assert.EqualValues(f, 1, f.series().Levels.Active)
		<-future.Done()
		future.Cancel()
		assert.Equal(f, result{value: "copy"}, waitFor(future), "cancelling an ended call changes nothing")

		crashed := f.launch(func(context.Context) (string, error) { panic("oops") })
		assert.PanicsWithValue(f, "oops", func() { waitFor(crashed) })
		assert.Contains(f, f.log.String(), "oops")
		assert.ErrorContains(f, waitFor(breaker.Start(f.Context(), f.reg.Command(""), succeed, nil)).err, "the name is empty")
	})
}
