package breaker

import (
	"cmp"
	"slices"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
)

const (
	// answersKept is how many recent latencies are remembered. It is a power of two.
	answersKept = 32
	// maxAnswerAge is how long after the last answer the remembered latencies are still fully trusted.
	maxAnswerAge = 5 * time.Minute
	// minHangThreshold is the shortest wait that can count as a hang. It is above the usual pauses of
	// the scheduler and the garbage collector.
	minHangThreshold = 10 * time.Millisecond
	// guessedHangThreshold is the wait that counts as a hang when no latency is known yet.
	guessedHangThreshold = 100 * time.Millisecond
)

// hangDetector decides whether a caller who gave up was impatient or had met a dependency that
// hangs. Without it, callers whose deadlines are shorter than the command's timeout would never open
// the circuit. It remembers recent latencies, and takes a wait far beyond them for a hang.
//
// Command.mu protects it.
type hangDetector struct {
	// recentMicros is a ring buffer of the latest latencies, in microseconds.
	recentMicros []uint32
	next         int
	lastAnswerAt time.Duration
	// excessGiveUps is how many more callers have given up than have been answered since excessSince.
	excessGiveUps int64
	excessSince   time.Duration
	// longestGuessedHang is the longest wait that was taken for a hang before any latency was known.
	longestGuessedHang time.Duration
}

// disprovesGuesses reports whether this is the first answer and took longer than every wait that was
// taken for a hang. If so, those callers had only left too early.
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

// addGiveUp records that a caller gave up, and reports whether it had waited long enough for that to
// count as a hang.
func (d *hangDetector) addGiveUp(v *settingValues, waited time.Duration, byDeadline bool, now time.Duration) bool {
	volume := max(1, v.number(setting.VolumeThreshold))
	if d.excessGiveUps == 0 {
		d.excessSince = now
	}
	// The count is capped, so that a dependency that has recovered soon brings it back to zero.
	d.excessGiveUps = min(d.excessGiveUps+1, 2*volume)
	// Once most callers have been giving up for a whole window, a hang is likely, and lower thresholds
	// apply.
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

// guessedThreshold returns the wait that counts as a hang when there are no latencies to go by. It
// is lower for a caller whose deadline passed, since that caller expected the time to be enough,
// while a cancellation can have any cause.
func guessedThreshold(v *settingValues, byDeadline, suspect bool) time.Duration {
	switch {
	case byDeadline && suspect:
		return minHangThreshold
	case byDeadline || suspect:
		return min(halfTimeout(v), guessedHangThreshold)
	}
	return halfTimeout(v)
}

// learnedThreshold returns the wait that counts as a hang, going by the recent latencies.
func (d *hangDetector) learnedThreshold(v *settingValues, suspect bool, now time.Duration) time.Duration {
	if suspect && now-d.lastAnswerAt >= v.duration(setting.Window) {
		// Nothing has been answered for a whole window. The median is used, because the maximum would let
		// one slow answer hide the hang for good.
		var sorted [answersKept]uint32
		n := copy(sorted[:], d.recentMicros)
		slices.Sort(sorted[:n])
		return time.Duration(sorted[n/2]) * time.Microsecond
	}
	slowest := time.Duration(slices.Max(d.recentMicros)) * time.Microsecond
	if suspect {
		return slowest + slowest/4
	}
	// The threshold is three times the slowest answer, but less for a slow dependency, where that would
	// lie beyond the timeout.
	return min(3*slowest, max(halfTimeout(v), slowest+slowest/4))
}

// hasHung reports whether an attempt that was given up had waited so long that the dependency is at
// fault.
func (c *Command) hasHung(a *attempt, byDeadline bool) bool {
	waited := a.finalWait()
	if waited < minHangThreshold {
		return false
	}
	// The remembered latencies say how soon answers begin, and little about the pauses within one. So a
	// pause must also be long by this attempt's own standard.
	if a.answerStarted && waited < max(guessedThreshold(a.settings.settingValues, byDeadline, false), 2*time.Duration(a.progress.longestWait.Load())) {
		return false
	}
	c.lockAndAdvance(a.endedAt)
	defer c.mu.Unlock()
	c.flushRuns()
	return c.hangs.addGiveUp(a.settings.settingValues, waited, byDeadline, a.endedAt)
}
