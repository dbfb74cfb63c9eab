package breaker

import (
	"slices"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// health is what a closed circuit has heard of its dependency. Unlike a command's figures, it
// leaves out our own refusals, and starts anew when the circuit closes.
type health struct {
	// buckets is those of the window in which something was heard, oldest first.
	buckets []healthBucket
	total   tally
	// streak counts the latest attempts that all failed or were slow. The first ended at streakSince.
	streak      int64
	streakSince time.Duration
	// brokenOff is how many of them failed after an early answer.
	brokenOff int64
	// The dependency last asked, at retrySince, to be left alone for retryAfter.
	retrySince, retryAfter time.Duration
}

type healthBucket struct {
	endsAt time.Duration
	tally
}

type tally struct{ calls, errors, slow int64 }

func (t *tally) add(other tally) {
	t.calls += other.calls
	t.errors += other.errors
	t.slow += other.slow
}

func (h *health) add(s *values, e *evidence) {
	h.roll(s, e.end)
	switch {
	case !e.afterEarly:
		h.count(tally{1, metrics.Flag(e.verdict == failed), metrics.Flag(e.slow)})
	case e.verdict == failed:
		h.count(tally{errors: 1})
		h.brokenOff++
	case e.slow:
		return // That has been heard.
	}
	switch {
	case e.isBad():
		h.extendStreak(e)
	case e.early:
		// A good start says nothing against answers that started well and then broke off.
		h.streak = min(h.streak, h.brokenOff)
	default:
		h.streak, h.brokenOff = 0, 0
	}
}

func (h *health) extendStreak(e *evidence) {
	if h.streak == 0 {
		h.streakSince = e.end
	}
	h.streak++
	if e.retryAfter > 0 {
		h.retrySince, h.retryAfter = e.end, e.retryAfter
	}
}

// retryAfterAt returns what is left of the time that the dependency asked for.
func (h *health) retryAfterAt(now time.Duration) time.Duration {
	return h.retryAfter - min(h.retryAfter, max(0, now-h.retrySince))
}

func (h *health) addAnswers(n int64) {
	if len(h.buckets) > 0 {
		h.count(tally{calls: n})
		h.streak, h.brokenOff = 0, 0
	}
}

func (h *health) count(t tally) {
	h.buckets[len(h.buckets)-1].add(t)
	h.total.add(t)
}

// roll makes the newest bucket the one for now, and drops those that have left the window.
func (h *health) roll(s *values, now time.Duration) {
	if n := len(h.buckets); n > 0 && now < h.buckets[n-1].endsAt {
		return
	}
	width := s.bucketWidth()
	endsAt := now.Truncate(width) + width
	old := 0
	for ; old < len(h.buckets) && h.buckets[old].endsAt <= endsAt-s.duration(setting.Window); old++ {
		b := &h.buckets[old]
		h.total.add(tally{-b.calls, -b.errors, -b.slow})
	}
	h.buckets = append(slices.Delete(h.buckets, 0, old), healthBucket{endsAt: endsAt})
}

// isBad reports whether the circuit should open, given the evidence that was added last.
func (h *health) isBad(s *values, last *evidence) bool {
	volume := s.number(setting.VolumeThreshold)
	if h.total.calls < volume {
		return h.streak >= volume
	}
	// The window has calls enough to go by, so a streak must be more than chance would give under
	// a low VolumeThreshold, and more than the calls that one broken connection took with it.
	longStreak := h.streak >= max(volume, setting.Table[setting.VolumeThreshold].Default) && last.began >= h.streakSince
	return longStreak || h.isOverAThreshold(s)
}

func (h *health) isOverAThreshold(s *values) bool {
	t := &h.total
	return 100*t.errors >= s.number(setting.ErrorThreshold)*t.calls ||
		(t.slow > 0 && 100*t.slow >= s.number(setting.SlowCallThreshold)*t.calls)
}

// settledUntil returns the time until which answers only make a good window better. Before the
// volume is reached, the answer that reaches it can open the circuit.
func (h *health) settledUntil(s *values) time.Duration {
	if len(h.buckets) == 0 || h.total.calls < s.number(setting.VolumeThreshold) || h.isOverAThreshold(s) {
		return longAgo
	}
	return h.buckets[len(h.buckets)-1].endsAt
}
