package breaker

import (
	"cmp"
	"slices"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
)

const (
	answersKept = 32
	// answerLife is how long past answers can excuse a wait.
	answerLife = 5 * time.Minute
	// shortestOverdue is above the usual pauses of a scheduler and a garbage collector.
	shortestOverdue = 10 * time.Millisecond
	// shortestGuess is overdue for a dependency of which nothing is known.
	shortestGuess = 100 * time.Millisecond
)

// answerTimes knows how long a dependency takes, so that a caller who leaves can be judged:
// one who left before an answer was due says nothing, and one who left long after has met a
// dependency that hangs. The command's lock guards it.
type answerTimes struct {
	// recent is a ring of microseconds.
	recent []uint32
	next   int
	lastAt time.Duration
	// gaveUp counts the callers who have left since the last answer, from firstGaveUp on.
	gaveUp      int64
	firstGaveUp time.Duration
}

func (t *answerTimes) add(micros uint32, times int64, now time.Duration) {
	t.lastAt, t.gaveUp = now, 0
	for range min(times, answersKept) {
		if len(t.recent) < answersKept {
			t.recent = append(t.recent, micros)
			continue
		}
		t.recent[t.next] = micros
		t.next = (t.next + 1) & (answersKept - 1)
	}
}

func (t *answerTimes) noteGivingUp(now time.Duration) {
	if t.gaveUp == 0 {
		t.firstGaveUp = now
	}
	t.gaveUp++
}

// overdueAfter returns the wait from which on a caller's leaving is a timeout.
func (t *answerTimes) overdueAfter(s *values, byDeadline bool, now time.Duration) time.Duration {
	halfTimeout := cmp.Or(s.duration(setting.Timeout), time.Duration(setting.Table[setting.Timeout].Default)) / 2
	// Once many callers have left and none has been answered for a whole window, the dependency
	// no longer gets the benefit of the doubt.
	silent := t.gaveUp >= max(1, s.number(setting.VolumeThreshold)) && now-t.firstGaveUp >= s.duration(setting.Window)

	// A deadline is the time that a caller expected to be enough. A cancellation can have any cause.
	guess := halfTimeout
	if byDeadline || silent {
		guess = min(guess, shortestGuess)
	}
	if len(t.recent) == 0 {
		return guess
	}
	slowest := time.Duration(slices.Max(t.recent)) * time.Microsecond
	// The margin narrows for a slow dependency, or it would reach past the timeout.
	limit := min(3*slowest, max(halfTimeout, slowest+slowest/4))
	if silent {
		var sorted [answersKept]uint32
		n := copy(sorted[:], t.recent)
		slices.Sort(sorted[:n])
		limit = time.Duration(sorted[n/2]) * time.Microsecond
	}
	if now-t.lastAt > answerLife {
		limit = min(limit, guess)
	}
	return max(limit, shortestOverdue)
}

// isOverdue reports whether an attempt that was given up had waited for too long.
func (c *Command) isOverdue(a *attempt, byDeadline bool) bool {
	waited := a.silence()
	if waited < shortestOverdue {
		return false
	}
	c.lockAt(a.end)
	defer c.mu.Unlock()
	c.flushRuns()
	c.answers.noteGivingUp(a.end)
	return waited >= c.answers.overdueAfter(a.settings.values, byDeadline, a.end)
}
