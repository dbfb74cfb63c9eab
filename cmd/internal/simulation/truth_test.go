package simulation_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/cmd/internal/history"
	"github.com/fusebox/fusebox/metrics"
)

// truth is the calls that were made, as their callers saw them.
type truth struct {
	mu       sync.Mutex
	calls    []call
	openings atomic.Int64
	// heardAt is when a dashboard first heard of each origin.
	heardAt map[string]time.Time
}

type call struct {
	by      *service
	command string
	endedAt time.Time
	failed  bool
}

func (t *truth) add(c call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls = append(t.calls, c)
}

func (t *truth) noteHeard(d *metrics.Delta) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, cover := range d.Covers {
		origin := metrics.OriginText(cover.Origin)
		t.heardAt[origin] = cmp.Or(t.heardAt[origin], time.Now())
	}
}

// forgetUnwritten is for a dashboard that is killed, with what it has heard since its last write.
func (t *truth) forgetUnwritten() {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.heardAt, func(_ string, at time.Time) bool { return time.Since(at) <= time.Second })
}

// couldBeMissed reports whether history has any way to know that it lacks a call. It has none for a service
// that it has never heard of, or for a pusher that is cut off for good, which looks like one that has died.
func (t *truth) couldBeMissed(c call) bool {
	return !t.heardAt[c.by.origin].IsZero() && (c.by.lostAt.IsZero() || c.endedAt.Before(c.by.lostAt))
}

type counts struct{ successes, errors int64 }

func (c counts) with(failed bool) counts {
	return counts{c.successes + metrics.Flag(!failed), c.errors + metrics.Flag(failed)}
}

func (c counts) exceeds(other counts) bool {
	return c.successes > other.successes || c.errors > other.errors
}

func (w *world) series(command string) *history.Series {
	series, err := w.programs[dashboard].history.Series(cluster, command, w.began, time.Now())
	require.NoError(w, err)
	require.EqualValues(w, 1, series.Step)
	return series
}

// comparison is history beside the truth. Its seconds count from the start of the world.
type comparison struct {
	made, recorded int64
	// surplus has the seconds with calls that were not made, unmarked those that lack some and do not say
	// so, and gaps all that are marked.
	surplus, unmarked, gaps []int64
	reasons                 []string
}

func (w *world) compare(commands ...string) (c comparison) {
	w.truth.mu.Lock()
	defer w.truth.mu.Unlock()
	for _, command := range commands {
		series := w.series(command)
		recorded, made, known := map[int64]counts{}, map[int64]counts{}, map[int64]counts{}
		for _, p := range series.Points {
			recorded[p.Start] = counts{p.Counts.Calls() - p.Counts.Errors(), p.Counts.Errors()}
			c.recorded += p.Counts.Calls()
		}
		for _, call := range w.truth.calls {
			second := call.endedAt.Unix()
			if call.command != command {
				continue
			}
			made[second], c.made = made[second].with(call.failed), c.made+1
			if w.truth.couldBeMissed(call) {
				known[second] = known[second].with(call.failed)
			}
		}
		c.reasons = nil
		for _, gap := range series.Gaps {
			c.reasons = append(c.reasons, fmt.Sprintf("%d to %d %s", gap.From-w.began.Unix(), gap.To-w.began.Unix(), gap.Instance))
		}
		for second := w.began.Unix(); second <= time.Now().Unix(); second++ {
			at := second - w.began.Unix()
			isGap := slices.ContainsFunc(series.Gaps, func(gap history.InstanceSpan) bool { return gap.From <= second && second < gap.To })
			if isGap {
				c.gaps = append(c.gaps, at)
			}
			if recorded[second].exceeds(made[second]) {
				c.surplus = append(c.surplus, at)
			} else if known[second].exceeds(recorded[second]) && !isGap {
				c.unmarked = append(c.unmarked, at)
			}
		}
	}
	for _, seconds := range []*[]int64{&c.surplus, &c.unmarked, &c.gaps} {
		*seconds = slices.Compact(slices.Sorted(slices.Values(*seconds)))
	}
	return c
}

// requireHonest holds history to the calls of each second, unless it marks that as a gap.
func (w *world) requireHonest(commands ...string) comparison {
	w.Helper()
	c := w.compare(commands...)
	require.Positive(w, c.made)
	require.Empty(w, c.surplus, "seconds with calls that were not made")
	require.Empty(w, c.unmarked, "seconds that lack calls, and are not among the gaps %q", c.reasons)
	return c
}

func (w *world) requireExact(commands ...string) {
	w.Helper()
	c := w.requireHonest(commands...)
	require.Equal(w, c.made, c.recorded, "gaps: %q", c.reasons)
	require.Empty(w, c.reasons, "seconds that are marked, although they lack nothing")
}

// requireOpeningsEnded is for when all services have stopped. It returns how many openings history has.
func (w *world) requireOpeningsEnded() (openings int64) {
	w.Helper()
	found, more, err := w.programs[dashboard].history.Transitions(history.Filter{Cluster: cluster, From: w.began, To: time.Now(), Limit: 10_000})
	require.NoError(w, err)
	require.False(w, more)
	isOpen := map[string]bool{}
	for _, transition := range slices.Backward(found) {
		isOpen[transition.Instance+" "+transition.Command] = transition.Open
		openings += metrics.Flag(transition.Open)
	}
	maps.DeleteFunc(isOpen, func(_ string, open bool) bool { return !open })
	require.Empty(w, isOpen, "open for good")
	return openings
}
