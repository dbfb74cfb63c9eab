package breaker

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
)

// circuit is the state machine. It is told what attempts say about the dependency, and knows
// nothing of how they ran or are counted. The command's lock guards all but the reading of phase.
type circuit struct {
	generation atomic.Pointer[generation]
	stats      circuitStats
}

// generation is one stay of a circuit in a state. An attempt carries the phase that admitted it, and is
// ignored once that has ended, so a slow call cannot decide a later one.
type generation struct {
	state State
	// openedAt is when an open phase began.
	openedAt time.Duration
	// nextProbe is the time from which on the phase admits a probe. It is read without the lock.
	nextProbe atomic.Int64
	// failedProbes counts the failed probes since the circuit was last closed.
	failedProbes int32
	// jitter is the share, from 0 to 1, of the most that chance takes off a sleep.
	jitter float32
	// retryAfter is how long the dependency asked to be left alone.
	retryAfter time.Duration
	// probesAdmitted counts the probes that are running or have passed.
	probesAdmitted, probesPassed int32
}

// attemptSummary is what one attempt says about the dependency.
type attemptSummary struct {
	verdict verdict
	slow    bool
	// earlyAnswer is an answer that is still arriving, and followsEarlyAnswer how that attempt then ended.
	earlyAnswer, followsEarlyAnswer bool
	startedAt, endedAt              time.Duration
	retryAfter                      time.Duration
}

func (summary *attemptSummary) failedOrSlow() bool {
	return summary.verdict == verdictFailed || summary.slow
}

func (gen *generation) isProbeDue(now time.Duration) bool { return int64(now) >= gen.nextProbe.Load() }

func (c *circuit) close() {
	c.stats = circuitStats{}
	c.generation.Store(&generation{state: Closed})
}

func (c *circuit) open(v *settingValues, failedProbes int32, retryAfter, now time.Duration) {
	gen := &generation{state: Open, openedAt: now, failedProbes: failedProbes, jitter: rand.Float32(), retryAfter: retryAfter}
	gen.scheduleProbe(v)
	c.generation.Store(gen)
}

// scheduleProbe works out an open phase's sleep, also anew when the settings change.
func (gen *generation) scheduleProbe(v *settingValues) {
	shortest, longest := v.duration(setting.SleepWindow), v.duration(setting.MaxSleepWindow)
	sleep := shortest
	for range min(gen.failedProbes, 64) {
		sleep = min(2*max(sleep, time.Millisecond), longest)
	}
	// Jitter keeps the instances of a fleet from probing in step.
	sleep = max(shortest, sleep-time.Duration(float64(sleep/4)*float64(gen.jitter)))
	gen.nextProbe.Store(int64(gen.openedAt + max(sleep, min(gen.retryAfter, v.duration(setting.MaxRetryAfter)))))
}

// reconfigure takes in new settings.
func (c *circuit) reconfigure(v *settingValues) {
	gen := c.generation.Load()
	switch {
	case gen == nil || !v.on(setting.CircuitEnabled):
		c.close()
	case gen.state == Open:
		gen.scheduleProbe(v)
	}
}

// admitProbe returns the phase that admits an attempt which found the circuit wanting a probe,
// or nil if another was quicker.
func (c *circuit) admitProbe(v *settingValues, now time.Duration) *generation {
	gen := c.generation.Load()
	switch {
	case gen.state == Closed:
		return gen
	case !gen.isProbeDue(now):
		return nil
	case gen.state == Open:
		gen = &generation{state: HalfOpen, failedProbes: gen.failedProbes}
		gen.nextProbe.Store(int64(longAgo))
	case int64(gen.probesAdmitted) >= v.number(setting.Probes):
		gen.probesAdmitted = gen.probesPassed // The running ones have had their time.
	}
	gen.probesAdmitted++
	if int64(gen.probesAdmitted) >= v.number(setting.Probes) {
		// A probe that hangs must not hold the circuit for ever. Its outcome still counts,
		// though, or a dependency that is merely slow could never close it.
		gen.nextProbe.Store(int64(now + max(v.duration(setting.Timeout)+v.duration(setting.SleepWindow), time.Second)))
	}
	c.generation.Store(gen)
	return gen
}

// record lets an attempt that has ended move the circuit.
func (c *circuit) record(v *settingValues, admittedBy *generation, summary *attemptSummary) {
	switch {
	case admittedBy != c.generation.Load():
	case admittedBy.state == HalfOpen:
		c.recordProbe(v, admittedBy, summary)
	case summary.verdict != verdictNone:
		c.stats.add(v, summary)
		if c.stats.shouldTrip(v, summary) {
			c.open(v, 0, c.stats.retryAfterAt(summary.endedAt), summary.endedAt)
		}
	}
}

func (c *circuit) recordProbe(v *settingValues, gen *generation, summary *attemptSummary) {
	switch {
	case summary.followsEarlyAnswer && summary.verdict != verdictFailed:
		return // It has passed already.
	case summary.verdict == verdictNone:
		gen.probesAdmitted = max(gen.probesPassed, gen.probesAdmitted-1)
	case summary.failedOrSlow():
		c.open(v, gen.failedProbes+1, summary.retryAfter, summary.endedAt)
		return
	default:
		gen.probesPassed++
	}
	probes := v.number(setting.Probes)
	switch {
	case int64(gen.probesPassed) >= probes:
		c.close()
	case int64(gen.probesAdmitted) < probes:
		gen.nextProbe.Store(int64(longAgo))
	}
}

// stableUntil returns the time until which no prompt answer can move the circuit. Such answers
// may be told late, through addAnswers, as long as that is before any other evidence.
func (c *circuit) stableUntil(v *settingValues) time.Duration {
	switch {
	case !v.on(setting.CircuitEnabled):
		return never
	case c.generation.Load().state != Closed:
		return longAgo
	}
	return c.stats.stableUntil(v)
}

func (c *circuit) addAnswers(n int64) {
	if c.generation.Load().state == Closed {
		c.stats.addAnswers(n)
	}
}
