package breaker

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// This file is the one place where the figures, the circuit and the hooks learn of an outcome.
//
// The commonest outcomes of a busy command are buffered without the lock: a prompt success in its
// lane, and a short circuit in its fallback's lane or in a counter. The buffers are flushed before
// anything reads or moves the window, and before the circuit hears of anything else, so nobody can tell.

// busyBucket is how many calls within one bucket earn a gate its lanes. Below that rate
// the lock is cheap and the memory is better saved.
const busyBucket = 256

// record frees an attempt's place at the gate, and counts it with what came of its fallback.
func (c *Command) record(a *attempt, fallbackOutcome metrics.Outcome) {
	switch a.outcome {
	case metrics.Success:
		if a.lane != nil && a.began == a.start && c.isRoutine(a) && a.lane.leaveWith(sample{a.end, micros(a.took)}) {
			return
		}
	case metrics.ShortCircuited:
		if int64(a.end) >= c.bufferUntil.Load() {
			break
		}
		if fallbackOutcome == metrics.FallbackMissing {
			c.shortCircuits.add(a.end)
			return
		}
		if fallbackOutcome == fallbackPending {
			a.fallbackLane, _ = c.fallbacks.tryLane(oneShortCircuit)
			if a.fallbackLane != nil {
				return
			}
		}
	}
	c.recordUnderLock(a, fallbackOutcome)
}

// isRoutine reports whether a success can wait to be told.
func (c *Command) isRoutine(a *attempt) bool {
	return int64(a.end) < c.routineUntil.Load() && !a.isSlow() &&
		(a.admittedBy == c.circuit.phase.Load() || !a.settings.on(setting.CircuitEnabled))
}

func (a *attempt) isSlow() bool {
	limit := a.settings.duration(setting.SlowCallDuration)
	return limit != 0 && a.took >= limit
}

func (c *Command) recordUnderLock(a *attempt, fallbackOutcome metrics.Outcome) {
	c.lockAt(a.end)
	// Reading the lanes slows the cores that write to them, so a success that has none passes them by.
	if a.lane != nil || a.outcome != metrics.Success || !c.isRoutine(a) {
		c.flushRuns()
	}
	if a.inGate {
		c.runs.leave(a.lane)
	}
	b := c.window.bucketFor(a.end)
	b.counts[a.outcome]++
	b.countFallback(fallbackOutcome, 1)
	// How long a caller chose to wait is not how long the dependency takes.
	if a.ran && a.outcome != metrics.Cancelled {
		b.recordLatency(a, fallbackOutcome == fallbackPending)
	}
	c.judge(a, false)
	c.unlockAndRunHooks()
}

// judgeEarly tells the circuit of an answer that is still arriving, and will be counted later.
// Otherwise it would hear of quick errors long before it heard of slow successes.
func (c *Command) judgeEarly(a *attempt) {
	c.lockAt(a.end)
	if !c.isRoutine(a) {
		c.flushRuns()
	}
	c.judge(a, true)
	c.unlockAndRunHooks()
}

// judge tells the circuit of an attempt. It needs the command's lock.
func (c *Command) judge(a *attempt, early bool) {
	s := c.settings.Load().values
	if a.verdict == answered && (!a.heard || a.answerTime() > a.took) {
		if c.answers.disprovesGuesses(a.answerTime()) {
			c.circuit.close()
			c.announce(a.end)
		}
		c.answers.add(micros(a.answerTime()), 1, a.end)
	}
	if before := a.admittedBy; before != nil {
		c.circuit.judge(s, before, &evidence{a.verdict, a.isSlow(), early, a.heard, a.began, a.end, a.retryAfter})
		if c.circuit.phase.Load() != before {
			c.announce(a.end)
		}
	}
	// Every call reads these, so a needless write would slow the other cores.
	storeIfChanged(&c.bufferUntil, c.window.endsAt)
	storeIfChanged(&c.routineUntil, min(c.window.endsAt, c.circuit.settledUntil(s)))
}

func storeIfChanged(into *atomic.Int64, t time.Duration) {
	if into.Load() != int64(t) {
		into.Store(int64(t))
	}
}

// recordFallback frees a fallback's place, if it got one, and counts what came of it.
func (c *Command) recordFallback(a *attempt, l *lane, outcome metrics.Outcome) {
	if outcome != metrics.FallbackSuccess || a.ran || l == nil || !l.leaveWith(sample{end: a.end}) {
		c.recordFallbackUnderLock(a, l, outcome)
	}
}

func (c *Command) recordFallbackUnderLock(a *attempt, l *lane, outcome metrics.Outcome) {
	c.lockAt(a.end)
	defer c.mu.Unlock()
	if l != nil {
		c.flushFallbacks()
	}
	if outcome != metrics.FallbackRejected {
		c.fallbacks.leave(l)
	}
	b := c.window.current()
	b.countFallback(outcome, 1)
	if a.ran {
		b.totalOnly.Record(int64(micros(a.end-a.start)), 1)
	}
}

// count adds events that the circuit has no interest in.
func (c *Command) count(event metrics.Outcome, n int64) {
	c.lockAt(c.registry.now())
	defer c.mu.Unlock()
	c.window.current().counts[event] += n
}

// lockAt takes the command's lock and brings the window up to now.
func (c *Command) lockAt(now time.Duration) {
	c.mu.Lock()
	if now < c.window.endsAt {
		return
	}
	c.flush()
	c.window.advance(now)
	// With the lanes closed, any rise in concurrency goes through enterRunGate and is seen.
	c.runs.closeLanes()
	c.window.notePeak(c.runs.active())
	c.stopBuffering()
}

// stopBuffering sends the next outcome through the lock, where buffering may start again.
func (c *Command) stopBuffering() {
	c.bufferUntil.Store(int64(longAgo))
	c.routineUntil.Store(int64(longAgo))
}

// flush counts all that has been buffered. It needs the command's lock.
func (c *Command) flush() {
	c.flushRuns()
	c.flushFallbacks()
	if times, last := c.shortCircuits.flush(); times > 0 {
		b := c.window.bucketFor(last)
		b.counts[metrics.ShortCircuited] += times
		b.countFallback(metrics.FallbackMissing, times)
	}
}

// flushRuns counts the successes that are waiting in lanes.
func (c *Command) flushRuns() {
	c.runs.flush(func(last sample, times int64) {
		b := c.window.bucketFor(last.end)
		b.counts[metrics.Success] += times
		b.both.Record(int64(last.micros), times)
		c.answers.add(last.micros, times, last.end)
		c.circuit.addAnswers(times)
	})
}

// flushFallbacks counts the short circuits that claimed a lane, and the fallbacks that left by one.
func (c *Command) flushFallbacks() {
	c.fallbacks.flush(func(last sample, times int64) {
		b := c.window.current()
		// A slow fallback's call belongs to an earlier bucket.
		if last.end >= c.window.endsAt-c.window.width() {
			b = c.window.bucketFor(last.end)
		}
		b.counts[metrics.FallbackSuccess] += times
	})
	if times := c.fallbacks.flushShortCircuits(); times > 0 {
		c.window.current().counts[metrics.ShortCircuited] += times
	}
}

// enterRunGate takes a place for an attempt that found no lane. Limits are read under the
// lock, so that no lane opens under one that has just been lowered.
func (c *Command) enterRunGate(hint *atomic.Pointer[lane], s *settings, now time.Duration) (*lane, bool) {
	c.lockAt(now)
	defer c.mu.Unlock()
	limit := int64(math.MaxInt64) // the pool has let it in
	if s.pool == nil {
		limit = c.settings.Load().limit(setting.SemaphoreSize)
	}
	if c.window.current().counts[metrics.Success] >= busyBucket {
		c.runs.enableLanes()
	}
	l, inside := c.runs.enter(limit, hint)
	c.window.notePeak(inside)
	return l, inside > 0
}

// leaveRunGate frees the place of an attempt that will be recorded later.
func (c *Command) leaveRunGate(a *attempt) {
	if a.lane == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
	}
	c.runs.leave(a.lane)
	a.lane, a.inGate = nil, false
}

func (c *Command) enterFallbackGate(now time.Duration) (*lane, bool) {
	l, hint := c.fallbacks.tryLane(0)
	if l != nil {
		return l, true
	}
	c.lockAt(now)
	defer c.mu.Unlock()
	if c.window.current().counts[metrics.FallbackSuccess] >= busyBucket {
		c.fallbacks.enableLanes()
	}
	l, inside := c.fallbacks.enter(c.settings.Load().limit(setting.MaxConcurrentFallbacks), hint)
	return l, inside > 0
}
