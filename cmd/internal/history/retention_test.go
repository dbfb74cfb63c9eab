package history

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	m "github.com/fusebox/fusebox/metrics"
)

func TestServicesThatStopAndReturnWithinOnePointLeaveTheIncidentAtItsTime(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		first := w.addHost("a", successes(10))
		w.run(59)
		first.leaving = true
		w.run(361)
		second := w.addHost("a", failures(10))
		second.setOpen("Get", true)
		w.run(29)
		second.setOpen("Get", false)
		second.leaving = true
		w.run(1)
		w.skip(48 * time.Hour)

		week := w.back(eachTier[3])
		require.Len(w, week.Points, 1)
		assert.Equal(w, []int64{600, w.start, 90, 30}, []int64{week.Step, week.Points[0].Start, week.Points[0].Seconds.Length(), week.Points[0].OpenSeconds()})
		assert.Equal(w, [][2]int64{{0, 60}, {420, 450}}, w.since(week.Reported...))
		assert.Equal(w, [][2]int64{{420, 450}}, w.since(week.Open...))
		assert.Equal(w, [][2]int64{{420, 450}}, w.since(week.Hosts[0].Erring...))
	})
}

func TestSecondsAroundTroubleAreKeptForTheWholeRetention(t *testing.T) {
	t.Parallel()
	for name, opens := range map[string]bool{"an opening": true, "a burst of errors": false} {
		simulate(t, func(w *world) {
			h := w.addHost("a", m.Counts{m.Success: 98, m.Failure: 2})
			h.calls["Other"] = m.Counts{m.Success: 98, m.Failure: 2}
			w.run(1000)
			if opens {
				h.setOpen("Get", true)
				w.run(10)
				h.setOpen("Get", false)
			} else {
				h.calls["Get"] = failures(100)
				w.run(10)
				h.calls["Get"] = m.Counts{m.Success: 98, m.Failure: 2}
			}
			w.run(400)
			w.skip(7 * 24 * time.Hour)

			around := w.between(700, 1299)
			assert.Equal(w, []any{int64(1), 600, 60_000.0}, []any{around.Step, len(around.Points), total(around, m.Calls)}, name)
			// A healthy minute in the same ten-minute point is that minute, with no open time.
			healthy := w.between(840, 899)
			assert.Equal(w, []any{int64(1), 120.0, 0}, []any{healthy.Step, total(healthy, m.Errors), len(healthy.Open)}, name)
			// Farther off, and for a command with only its usual errors, the reply states the longer step.
			for _, series := range []*Series{w.between(610, 670), w.of("Other", 990, 1020)} {
				require.Len(w, series.Points, 1, name)
				assert.Equal(w, []int64{600, w.start + 600}, []int64{series.Step, series.Points[0].Start}, name)
			}
			w.skip(2 * 24 * time.Hour)
			for _, s := range w.store.Segments() {
				assert.Greater(w, s.From, w.start+day, "all of the first day has expired")
			}
		})
	}
}

func TestCircuitThatNeverStopsFlappingKeepsOnlySoManySecondsADay(t *testing.T) {
	t.Parallel()
	var s selection
	for second := int64(10 * day); second < 12*day; second += 5 {
		s.keepAround(second)
	}
	assert.InDelta(t, 2*selectedPerDay, s.Seconds.Length(), 2*(2*selectionMargin+minute))
}

func folderBytes(t *testing.T, folder string) (bytes int64) {
	files, err := os.ReadDir(folder)
	require.NoError(t, err)
	for _, file := range files {
		info, err := file.Info()
		require.NoError(t, err)
		bytes += info.Size()
	}
	return bytes
}

func TestSizeCapThinsFinePointsFirstAndSaysSo(t *testing.T) {
	t.Parallel()
	const maxBytes = 500_000
	simulate(t, func(w *world) {
		w.addHost("a", successes(10))
		w.run(10)
		w.skip(6 * 24 * time.Hour)
		h := w.addHost("a", successes(10))
		for i := range 30 {
			h.calls[fmt.Sprint(i)] = successes(10)
		}
		for range 30 {
			w.run(minute)
			require.Less(w, folderBytes(w.T, w.config.Dir), int64(maxBytes))
		}
		assert.Contains(w, w.Problem(), "thinned its fine points")
		assert.EqualValues(w, 18_100, total(w.back(eachTier[3]), m.Calls))
		recent := w.back(15 * time.Minute)
		assert.Greater(w, recent.Step, int64(1))
		assert.EqualValues(w, 10*recent.Reported.Length(), total(recent, m.Calls))
		assert.EqualValues(w, 1, w.back(time.Minute).Step)
	}, func(c *Config) { c.MaxBytes = maxBytes })
}

func TestSizeCapDropsTheOldestPointsLast(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		for range 40 {
			h := w.addHost("a", successes(10))
			for i := range 30 {
				h.calls[fmt.Sprint(i)] = successes(10)
			}
			h.leaving = true
			w.run(2)
			time.Sleep(4 * time.Hour)
		}
		points := w.back(8 * 24 * time.Hour).Points
		assert.Greater(w, len(points), 5)
		assert.Greater(w, points[0].Start, w.start+day)
		assert.Greater(w, points[len(points)-1].Start, time.Now().Unix()-5*hour)
		assert.Contains(w, w.Problem(), "its oldest records")
	}, func(c *Config) { c.MaxBytes = 60_000 })
}

func TestClockAYearAheadErasesNothing(t *testing.T) {
	t.Parallel()
	for _, restarts := range []bool{false, true} {
		simulate(t, func(w *world) {
			w.addHost("a", successes(10)).setOpen("Get", true)
			w.run(300)
			if restarts {
				w.kill()
				w.open()
			}
			ahead := time.Now().AddDate(1, 0, 0)
			w.Record(ahead, w.rollups())
			w.Maintain(w.Context(), ahead)
			if restarts {
				w.kill()
				w.open()
			}
			w.run(400)
			for i, length := range eachTier {
				series := w.back(length)
				assert.Equal(w, []any{tiers[i].step, 7000.0}, []any{series.Step, total(series, m.Calls)})
				assert.Empty(w, series.Gaps)
			}
			assert.Len(w, w.allTransitions(), 1)
			assert.Equal(w, []KnownCommand{{"Get", w.start, w.start + 700}}, w.Commands()["shop"])
		})
	}
}
