package history

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	m "github.com/fusebox/fusebox/metrics"
)

type spansByName = map[string][][2]int64

// bothBeforeAndAfterSettling checks what is worked out for a query, and then what is stored.
func bothBeforeAndAfterSettling(w *world, check func()) {
	check()
	w.run(int(forgetAfter) + 2*minute)
	w.stop()
	w.open()
	check()
}

func TestCatchUpEndsAGapAndTheHostIsStillListedAsMissing(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		w.addHost("a", successes(10))
		b := w.addHost("b", successes(10))
		b.skew = 3600
		w.run(10)
		b.cut = true
		w.run(40)
		assert.Equal(w, [][2]int64{{10, 50}}, w.partial(w.between(0, 60)))
		b.cut = false
		w.run(10)
		bothBeforeAndAfterSettling(w, func() {
			series := w.between(0, 59)
			assert.EqualValues(w, 1200, total(series, m.Calls))
			assert.Empty(w, w.partial(series))
			assert.Empty(w, series.Gaps)
			assert.Equal(w, spansByName{"b": {{11, 51}}}, w.byInstance(series.Missing))
		})
	})
}

func TestWhatIsPastTheBacklogStaysAGap(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		w.addHost("a", successes(10))
		b := w.addHost("b", successes(10))
		b.skew = -7
		w.run(10)
		b.cut = true
		w.run(99)
		b.cut = false
		w.run(10)
		bothBeforeAndAfterSettling(w, func() {
			series := w.between(0, 118)
			assert.Equal(w, spansByName{"b": {{10, 45}}}, w.byInstance(series.Gaps))
			assert.Equal(w, [][2]int64{{10, 45}}, w.partial(series))
			assert.EqualValues(w, 10*(2*119-35), total(series, m.Calls))
		})
	})
}

func TestHostThatEndsWithoutAGoodbyeLeavesAGap(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end  func(*world, *host)
		want spansByName
	}{
		"it says goodbye": {func(_ *world, h *host) { h.leaving = true }, spansByName{}},
		"it is killed":    {func(_ *world, h *host) { h.stopped = true }, spansByName{"b": {{10, 12}}}},
		"it comes back as another origin": {func(w *world, h *host) {
			h.stopped = true
			w.run(20)
			w.addHost("b", successes(1))
		}, spansByName{"b": {{10, 30}}}},
		"it says goodbye, and stays listed": {func(w *world, h *host) {
			h.leaving, h.listed = true, true
			w.run(20)
			h.listed = false
		}, spansByName{}},
		"it stays listed": {func(w *world, h *host) {
			h.stopped, h.listed = true, true
			w.run(20)
			h.listed = false
		}, spansByName{"b": {{10, 31}}}},
	} {
		simulate(t, func(w *world) {
			w.addHost("a", successes(1))
			b := w.addHost("b", successes(1))
			w.run(10)
			c.end(w, b)
			w.run(10)
			bothBeforeAndAfterSettling(w, func() { assert.Equal(w, c.want, w.byInstance(w.between(0, 60).Gaps), name) })
		})
	}
}

func TestMissingTurbineIsAGapOnlyAsFarAsItDoesNotCatchUp(t *testing.T) {
	t.Parallel()
	for down, want := range map[int][][2]int64{30: nil, 99: {{10, 45}}} {
		simulate(t, func(w *world) {
			behind := w.addHost("behind", successes(1))
			w.run(10)
			for range down {
				behind.work(time.Now().Unix())
				time.Sleep(time.Second)
				w.Record(time.Now(), map[string]*m.Snapshot{"shop": {MissingHosts: 1, Missing: []string{"turbine"}}})
			}
			w.run(10)
			bothBeforeAndAfterSettling(w, func() {
				series := w.between(0, 120)
				var gaps [][2]int64
				for _, gap := range series.Gaps {
					gaps = [][2]int64{{10, gap.To - w.start}}
					assert.InDelta(w, w.start+10, gap.From, 1)
				}
				assert.Equal(w, want, gaps)
				assert.Equal(w, spansByName{"turbine": {{11, int64(11 + down)}}}, w.byInstance(series.Missing))
			})
		})
	}
}

func TestPartialRollupIsAGapWhileItLastsAndNoneOnceAllHostsAreCovered(t *testing.T) {
	t.Parallel()
	simulate(t, func(w *world) {
		a := w.addHost("a", successes(1))
		w.run(10)
		for range 20 {
			a.work(time.Now().Unix())
			time.Sleep(time.Second)
			w.Add("shop", a.backlog[len(a.backlog)-1])
			rollups := w.rollups()
			rollups["shop"].Partial = true
			w.Record(time.Now(), rollups)
		}
		assert.Equal(w, [][2]int64{{11, 30}}, w.partial(w.between(0, 60)))
		w.run(1)
		assert.Empty(w, w.between(0, 60).Gaps)
	})
}

func TestDowntimeIsListedAndIsAGapOnlyAsFarAsItIsNotCaughtUp(t *testing.T) {
	t.Parallel()
	for down, want := range map[int]spansByName{30: {}, 99: {"": {{17, 52}}, "a": {{17, 52}}}} {
		for _, stop := range []func(*world){(*world).stop, (*world).kill} {
			simulate(t, func(w *world) {
				a := w.addHost("a", successes(10))
				a.calls["Idle"] = m.Counts{}
				w.run(17)
				stop(w)
				w.run(down - 10)
				a.setOpen("Get", true)
				w.run(5)
				a.setOpen("Get", false)
				w.run(5)
				w.open()
				w.run(10)
				end := int64(down + 26)
				bothBeforeAndAfterSettling(w, func() {
					series := w.between(1, end)
					assert.Equal(w, [][2]int64{{17, int64(18 + down)}}, w.since(series.Downtime...))
					assert.Equal(w, want, w.byInstance(series.Gaps))
					assert.Equal(w, [][2]int64{{int64(down + 7), int64(down + 13)}}, w.since(series.Open...))
					assert.Equal(w, series.Reported, w.of("Idle", 1, end).Reported, "an idle command has zeros wherever the busy one has calls")
					assert.EqualValues(w, 10*(end-35*m.Flag(down > 65)), total(series, m.Calls))
				})
			})
		}
	}
}

// TestTotalsAreExactThroughFaults has hosts that come, go and reconnect, and a dashboard that is stopped
// and killed, each for less than the backlog.
func TestTotalsAreExactThroughFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		simulate(t, func(w *world) {
			random := rand.New(rand.NewPCG(seed, 1))
			for round := range 12 {
				h := w.addHost(fmt.Sprint("host", round), m.Counts{m.Success: random.Int64N(100), m.Failure: random.Int64N(3)})
				h.skew = random.Int64N(100) - 50
				w.run(1 + random.IntN(10))
				for _, h := range w.hosts {
					h.cut = random.IntN(3) == 0 && !h.stopped
				}
				w.run(random.IntN(25))
				restart := random.IntN(3)
				if restart > 0 {
					// What is queued when the dashboard dies must be counted when it comes again.
					h.work(time.Now().Unix())
					time.Sleep(time.Second)
					w.Add("shop", h.backlog[len(h.backlog)-1])
					for _, other := range w.hosts[:round] {
						if !other.stopped {
							other.work(time.Now().Unix() - 1)
						}
					}
					[]func(){w.stop, w.kill}[restart-1]()
					w.run(random.IntN(30))
					w.open()
				}
				for _, h := range w.hosts {
					h.cut, h.leaving = false, h.leaving || random.IntN(5) == 0
				}
				w.run(1)
			}
			w.run(5)
			var made int64
			for _, h := range w.hosts {
				made, h.leaving = made+h.made+new(h.calls["Get"]).Calls()*m.Flag(!h.stopped), true
			}
			for _, wait := range []int{5, 300} {
				w.run(wait)
				for _, length := range []time.Duration{25 * time.Minute, 3 * time.Hour, 24 * time.Hour, 7 * 24 * time.Hour} {
					require.EqualValues(w, made, total(w.back(length), m.Calls), "seed %d", seed)
					require.Empty(w, w.byInstance(w.back(length).Gaps), "seed %d", seed)
				}
			}
		})
	}
}
