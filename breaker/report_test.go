package breaker_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/breaker"
	m "github.com/fusebox/fusebox/metrics"
)

// reader follows a registry as a stream does.
type reader struct {
	reg      *breaker.Registry
	extent   m.Extent
	position m.Position
	deltas   []*m.Delta
}

func (r *reader) read() *m.Report {
	report := r.reg.Report(r.position, r.extent)
	r.deltas, r.position = slices.AppendSeq(r.deltas, r.reg.Deltas(r.position, report.Position)), report.Position
	return report
}

func (r *reader) callsBySecond() map[int64]int64 {
	calls := map[int64]int64{}
	for _, d := range r.deltas {
		for key, entry := range d.All {
			if key.Kind == m.Command {
				calls[d.Second] += new(entry.Tally.Counts()).Calls()
			}
		}
	}
	return calls
}

func TestEachCallIsInOneDeltaOfItsOwnSecondForEveryReader(t *testing.T) {
	for _, options := range [][]breaker.Option{nil, with(breaker.Inline()), with(breaker.Window(70 * ms)), with(breaker.Window(time.Hour))} {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			time.Sleep(300 * ms)
			reg := breaker.NewRegistry(options...)
			quick, slow, want := &reader{reg: reg}, &reader{reg: reg}, map[int64]int64{}
			for step := range 3000 {
				for range random.IntN(30) {
					_, _ = breaker.Do(t.Context(), reg.Command(fmt.Sprint(step%3)), []work{succeed, succeed, fail}[random.IntN(3)])
					want[time.Now().Unix()]++
				}
				if random.IntN(10) == 0 {
					quick.extent = random.IntN(2) == 0
					quick.read()
				}
				if step%500 == 499 {
					// Long enough for every command to become idle.
					for range 3 {
						slow.read()
						quick.read()
						time.Sleep(40 * time.Second)
					}
				}
				time.Sleep(time.Duration(random.IntN(3)) * 25 * ms)
			}
			quick.extent = m.UpToNow
			quick.read()
			assert.Equal(t, want, quick.callsBySecond())
			assert.Equal(t, want, slow.callsBySecond())

			var ledger m.Ledger
			for i, d := range quick.deltas {
				require.Equal(t, m.New, ledger.Add(d))
				require.True(t, i == 0 || quick.deltas[i-1].Covers[0].To == d.Covers[0].From, "no time is left out")
			}
			for _, d := range slow.deltas {
				require.Equal(t, m.Repeated, ledger.Add(d))
			}
		})
	}
}

func TestNoCallIsLostToAReportThatIsMadeMeanwhile(t *testing.T) {
	reg := breaker.NewRegistry(breaker.Inline(), breaker.Timeout(0))
	r := &reader{reg: reg}
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			for i := range 5000 {
				_, _ = breaker.Do(t.Context(), reg.Command(fmt.Sprint(i/50)), []work{succeed, fail}[caller%2])
			}
		})
	}
	ctx, done := context.WithCancel(t.Context())
	go func() {
		callers.Wait()
		done()
	}()
	for ctx.Err() == nil {
		r.read()
	}
	r.read()
	var calls int64
	for _, n := range r.callsBySecond() {
		calls += n
	}
	assert.EqualValues(t, 20_000, calls)
}

func TestReaderThatComesLateGetsTheLastMinute(t *testing.T) {
	withCommand(t, nil, func(f *fixture) {
		for range 200 {
			f.repeat(1, succeed)
			time.Sleep(time.Second)
		}
		r := &reader{reg: f.reg}
		r.read()
		assert.Len(f, r.callsBySecond(), int(m.Backlog/time.Second))
		assert.Equal(f, time.Now().Add(-m.Backlog).UnixMicro(), r.deltas[0].Covers[0].From, "and it claims no more than that")
	})
}

func TestReportPassesOverIdleCommandsUntilSomethingChanges(t *testing.T) {
	withCommand(t, with(breaker.Inline()), func(f *fixture) {
		f.reg.Command("Unused")
		f.repeat(1, succeed)
		r := &reader{reg: f.reg}
		assert.Len(f, r.read().Series, 2)
		assert.Len(f, r.read().Series, 1)
		time.Sleep(2 * m.Backlog)
		r.read()
		report := r.read()
		assert.Empty(f, report.Series)
		assert.False(f, report.Complete)

		f.start(f.Context(), after(time.Minute, succeed), useCopy)
		assert.EqualValues(f, 1, r.read().Series[0].Levels.Active, "a call that hangs is news")
		require.NoError(f, f.reg.Command("Unused").Configure(breaker.ForceOpen(true)))
		assert.EqualValues(f, 1, r.read().Find(m.Command, "Unused").Levels.OpenHosts)
	})
}

func TestOnlyAWindowThatReadersCannotMakeIsStated(t *testing.T) {
	for length, stated := range map[time.Duration]int64{10 * time.Second: 0, time.Minute: 3} {
		withCommand(t, with(breaker.Window(length), breaker.Inline()), func(f *fixture) {
			f.repeat(3, succeed)
			r := &reader{reg: f.reg}
			assert.Equal(f, stated, r.read().Series[0].Counts[m.Success])
			assert.Len(f, m.SumDeltas(r.deltas, func(_ m.Key, e *m.Entry) bool { return e.Stated == (stated > 0) }), 1)
		})
	}
}

func TestCountsAreTheRateTimesTheWindowAtAnyMoment(t *testing.T) {
	withCommand(t, nil, func(f *fixture) {
		for step := range 3000 {
			f.repeat(1, succeed)
			time.Sleep(10 * ms)
			series := f.series()
			require.InDelta(f, float64(series.Counts.Calls()), 10*series.Rates.CallsPerSecond(), 1e-6)
			require.InDelta(f, min(step+1, 1000), series.Counts.Calls(), 1)
		}
	})
}

func TestTransitionsAreNeverCut(t *testing.T) {
	withCommand(t, nil, func(f *fixture) {
		for i := range 5000 {
			require.NoError(f, f.command.Configure(breaker.ForceOpen(i%2 == 0)))
		}
		assert.Len(f, f.transitions(), 5000)
	})
}
