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
	// backlog is by how many the callers who gave up have outnumbered the answers, since backlogSince.
	backlog      int64
	backlogSince time.Duration
	// longestGuess is the longest wait that was called overdue before any answer was known.
	longestGuess time.Duration
}

// disprovesGuesses reports whether an answer is the first, and shows that the callers who were
// taken to have met a hang had only left early.
func (t *answerTimes) disprovesGuesses(took time.Duration) bool {
	return len(t.recent) == 0 && t.longestGuess > 0 && took > t.longestGuess
}

func (t *answerTimes) add(micros uint32, times int64, now time.Duration) {
	t.lastAt, t.backlog = now, max(0, t.backlog-times)
	for range min(times, answersKept) {
		if len(t.recent) < answersKept {
			t.recent = append(t.recent, micros)
			continue
		}
		t.recent[t.next] = micros
		t.next = (t.next + 1) & (answersKept - 1)
	}
}

// giveUp notes a caller's leaving, and reports whether the answer was overdue by then.
func (t *answerTimes) giveUp(s *values, waited time.Duration, byDeadline bool, now time.Duration) bool {
	volume := max(1, s.number(setting.VolumeThreshold))
	if t.backlog == 0 {
		t.backlogSince = now
	}
	// The bound lets a dependency that has recovered soon work the backlog off.
	t.backlog = min(t.backlog+1, 2*volume)
	// Once most callers have been giving up for a whole window, there is no benefit of the doubt.
	suspect := t.backlog >= volume && now-t.backlogSince >= s.duration(setting.Window)

	limit := guessOverdue(s, byDeadline, suspect)
	if len(t.recent) == 0 {
		if waited >= limit {
			t.longestGuess = max(t.longestGuess, waited)
		}
		return waited >= limit
	}
	learned := t.learnedOverdue(s, suspect, now)
	if now-t.lastAt > answerLife {
		learned = min(learned, limit)
	}
	return waited >= learned
}

func halfTimeout(s *values) time.Duration {
	return cmp.Or(s.duration(setting.Timeout), time.Duration(setting.Table[setting.Timeout].Default)) / 2
}

// guessOverdue is for a dependency that has given no answer to go by. A deadline is the time that a
// caller expected to be enough, while a cancellation can have any cause.
func guessOverdue(s *values, byDeadline, suspect bool) time.Duration {
	switch {
	case byDeadline && suspect:
		return shortestOverdue
	case byDeadline || suspect:
		return min(halfTimeout(s), shortestGuess)
	}
	return halfTimeout(s)
}

func (t *answerTimes) learnedOverdue(s *values, suspect bool, now time.Duration) time.Duration {
	if suspect && now-t.lastAt >= s.duration(setting.Window) {
		// One slow answer must not hide a hang for good.
		var sorted [answersKept]uint32
		n := copy(sorted[:], t.recent)
		slices.Sort(sorted[:n])
		return time.Duration(sorted[n/2]) * time.Microsecond
	}
	slowest := time.Duration(slices.Max(t.recent)) * time.Microsecond
	if suspect {
		return slowest + slowest/4
	}
	// The margin narrows for a slow dependency, or it would reach past the timeout.
	return min(3*slowest, max(halfTimeout(s), slowest+slowest/4))
}

// isOverdue reports whether an attempt that was given up had waited for too long.
func (c *Command) isOverdue(a *attempt, byDeadline bool) bool {
	waited := a.silence()
	if waited < shortestOverdue {
		return false
	}
	// The pauses within an answer have little to do with how soon answers begin.
	if a.answering && waited < max(guessOverdue(a.settings.values, byDeadline, false), 2*time.Duration(a.progress.longestWait.Load())) {
		return false
	}
	c.lockAt(a.end)
	defer c.mu.Unlock()
	c.flushRuns()
	return c.answers.giveUp(a.settings.values, waited, byDeadline, a.end)
}
