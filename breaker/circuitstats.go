package breaker

import (
	"slices"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// circuitStats is what a closed circuit has heard of its dependency. Unlike a command's figures, it
// leaves out our own refusals, and starts anew when the circuit closes.
type circuitStats struct {
	// buckets is those of the window in which something was heard, oldest first.
	buckets []statsBucket
	total   callCounts
	// streak counts the latest attempts that all failed or were slow. The first ended at streakSince.
	streak      int64
	streakSince time.Duration
	// failedMidAnswer is how many of them failed after an early answer.
	failedMidAnswer int64
	// The dependency last asked, at retryAskedAt, to be left alone for retryAfter.
	retryAskedAt, retryAfter time.Duration
}

type statsBucket struct {
	endsAt time.Duration
	callCounts
}

type callCounts struct{ calls, errors, slow int64 }

func (c *callCounts) add(other callCounts) {
	c.calls += other.calls
	c.errors += other.errors
	c.slow += other.slow
}

func (s *circuitStats) add(v *settingValues, summary *attemptSummary) {
	s.advance(v, summary.endedAt)
	switch {
	case !summary.followsEarlyAnswer:
		s.count(callCounts{1, metrics.Flag(summary.verdict == verdictFailed), metrics.Flag(summary.slow)})
	case summary.verdict == verdictFailed:
		s.count(callCounts{errors: 1})
		s.failedMidAnswer++
	case summary.slow:
		return // That has been heard.
	}
	switch {
	case summary.failedOrSlow():
		s.extendStreak(summary)
	case summary.earlyAnswer:
		// A good start says nothing against answers that started well and then broke off.
		s.streak = min(s.streak, s.failedMidAnswer)
	default:
		s.streak, s.failedMidAnswer = 0, 0
	}
}

func (s *circuitStats) extendStreak(summary *attemptSummary) {
	if s.streak == 0 {
		s.streakSince = summary.endedAt
	}
	s.streak++
	if summary.retryAfter > 0 {
		s.retryAskedAt = summary.endedAt
		s.retryAfter = summary.retryAfter
	}
}

// retryAfterAt returns what is left of the time that the dependency asked for.
func (s *circuitStats) retryAfterAt(now time.Duration) time.Duration {
	return s.retryAfter - min(s.retryAfter, max(0, now-s.retryAskedAt))
}

func (s *circuitStats) addAnswers(n int64) {
	if len(s.buckets) > 0 {
		s.count(callCounts{calls: n})
		s.streak, s.failedMidAnswer = 0, 0
	}
}

func (s *circuitStats) count(counts callCounts) {
	s.buckets[len(s.buckets)-1].add(counts)
	s.total.add(counts)
}

// advance makes the newest bucket the one for now, and drops those that have left the window.
func (s *circuitStats) advance(v *settingValues, now time.Duration) {
	n := len(s.buckets)
	if n > 0 && now < s.buckets[n-1].endsAt {
		return
	}
	width := v.bucketWidth()
	endsAt := now.Truncate(width) + width
	windowStart := endsAt - v.duration(setting.Window)
	expired := 0
	for expired < len(s.buckets) && s.buckets[expired].endsAt <= windowStart {
		b := &s.buckets[expired]
		s.total.add(callCounts{-b.calls, -b.errors, -b.slow})
		expired++
	}
	s.buckets = append(slices.Delete(s.buckets, 0, expired), statsBucket{endsAt: endsAt})
}

// shouldTrip reports whether the circuit should open, given the evidence that was added last.
func (s *circuitStats) shouldTrip(v *settingValues, last *attemptSummary) bool {
	volume := v.number(setting.VolumeThreshold)
	if s.total.calls < volume {
		return s.streak >= volume
	}
	// The window has calls enough to go by, so a streak must be more than chance would give under
	// a low VolumeThreshold, and more than the calls that one broken connection took with it.
	longStreak := s.streak >= max(volume, setting.Table[setting.VolumeThreshold].Default) && last.startedAt >= s.streakSince
	return longStreak || s.isOverAThreshold(v)
}

func (s *circuitStats) isOverAThreshold(v *settingValues) bool {
	total := &s.total
	return 100*total.errors >= v.number(setting.ErrorThreshold)*total.calls ||
		(total.slow > 0 && 100*total.slow >= v.number(setting.SlowCallThreshold)*total.calls)
}

// stableUntil returns the time until which answers only make a good window better. Before the
// volume is reached, the answer that reaches it can open the circuit.
func (s *circuitStats) stableUntil(v *settingValues) time.Duration {
	if len(s.buckets) == 0 || s.total.calls < v.number(setting.VolumeThreshold) || s.isOverAThreshold(v) {
		return longAgo
	}
	return s.buckets[len(s.buckets)-1].endsAt
}
