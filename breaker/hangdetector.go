package breaker

import (
	"cmp"
	"slices"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
)

const (
	answersKept = 32
	// maxAnswerAge is how long past answers can excuse a wait.
	maxAnswerAge = 5 * time.Minute
	// minHangThreshold is above the usual pauses of a scheduler and a garbage collector.
	minHangThreshold = 10 * time.Millisecond
	// guessedHangThreshold is overdue for a dependency of which nothing is known.
	guessedHangThreshold = 100 * time.Millisecond
)

// hangDetector knows how long a dependency takes, so that a caller who leaves can be judged:
// one who left before an answer was due says nothing, and one who left long after has met a
// dependency that hangs. The command's lock guards it.
type hangDetector struct {
	// recentMicros is a ring of microseconds.
	recentMicros []uint32
	next         int
	lastAnswerAt time.Duration
	// excessGiveUps is by how many the callers who gave up have outnumbered the answers, since excessSince.
	excessGiveUps int64
	excessSince   time.Duration
	// longestGuessedHang is the longest wait that was called overdue before any answer was known.
	longestGuessedHang time.Duration
}

// disprovesGuesses reports whether an answer is the first, and shows that the callers who were
// taken to have met a hang had only left early.
func (d *hangDetector) disprovesGuesses(took time.Duration) bool {
	return len(d.recentMicros) == 0 && d.longestGuessedHang > 0 && took > d.longestGuessedHang
}

func (d *hangDetector) addAnswers(micros uint32, times int64, now time.Duration) {
	d.lastAnswerAt = now
	d.excessGiveUps = max(0, d.excessGiveUps-times)
	for range min(times, answersKept) {
		if len(d.recentMicros) < answersKept {
			d.recentMicros = append(d.recentMicros, micros)
			continue
		}
		d.recentMicros[d.next] = micros
		d.next = (d.next + 1) & (answersKept - 1)
	}
}

// addGiveUp notes a caller's leaving, and reports whether the answer was overdue by then.
func (d *hangDetector) addGiveUp(v *settingValues, waited time.Duration, byDeadline bool, now time.Duration) bool {
	volume := max(1, v.number(setting.VolumeThreshold))
	if d.excessGiveUps == 0 {
		d.excessSince = now
	}
	// The bound lets a dependency that has recovered soon work the backlog off.
	d.excessGiveUps = min(d.excessGiveUps+1, 2*volume)
	// Once most callers have been giving up for a whole window, there is no benefit of the doubt.
	suspect := d.excessGiveUps >= volume && now-d.excessSince >= v.duration(setting.Window)

	guessed := guessedThreshold(v, byDeadline, suspect)
	if len(d.recentMicros) == 0 {
		if waited >= guessed {
			d.longestGuessedHang = max(d.longestGuessedHang, waited)
		}
		return waited >= guessed
	}
	learned := d.learnedThreshold(v, suspect, now)
	if now-d.lastAnswerAt > maxAnswerAge {
		learned = min(learned, guessed)
	}
	return waited >= learned
}

func halfTimeout(v *settingValues) time.Duration {
	return cmp.Or(v.duration(setting.Timeout), time.Duration(setting.Table[setting.Timeout].Default)) / 2
}

// guessedThreshold is for a dependency that has given no answer to go by. A deadline is the time that a
// caller expected to be enough, while a cancellation can have any cause.
func guessedThreshold(v *settingValues, byDeadline, suspect bool) time.Duration {
	switch {
	case byDeadline && suspect:
		return minHangThreshold
	case byDeadline || suspect:
		return min(halfTimeout(v), guessedHangThreshold)
	}
	return halfTimeout(v)
}

func (d *hangDetector) learnedThreshold(v *settingValues, suspect bool, now time.Duration) time.Duration {
	if suspect && now-d.lastAnswerAt >= v.duration(setting.Window) {
		// One slow answer must not hide a hang for good.
		var sorted [answersKept]uint32
		n := copy(sorted[:], d.recentMicros)
		slices.Sort(sorted[:n])
		return time.Duration(sorted[n/2]) * time.Microsecond
	}
	slowest := time.Duration(slices.Max(d.recentMicros)) * time.Microsecond
	if suspect {
		return slowest + slowest/4
	}
	// The margin narrows for a slow dependency, or it would reach past the timeout.
	return min(3*slowest, max(halfTimeout(v), slowest+slowest/4))
}

// hasHung reports whether an attempt that was given up had waited for too long.
func (c *Command) hasHung(a *attempt, byDeadline bool) bool {
	waited := a.finalWait()
	if waited < minHangThreshold {
		return false
	}
	// The pauses within an answer have little to do with how soon answers begin.
	if a.answerStarted && waited < max(guessedThreshold(a.settings.settingValues, byDeadline, false), 2*time.Duration(a.progress.longestWait.Load())) {
		return false
	}
	c.lockAndAdvance(a.endedAt)
	defer c.mu.Unlock()
	c.flushRuns()
	return c.hangs.addGiveUp(a.settings.settingValues, waited, byDeadline, a.endedAt)
}
