package breaker

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// busyBucket is how many calls within one bucket earn a gate its lanes. Below that rate
// the lock is cheap and the memory is better saved.
const busyBucket = 256

// lockAt takes the command's lock and brings the window up to now.
func (c *Command) lockAt(now time.Duration) {
	c.mu.Lock()
	if now < c.window.endsAt {
		return
	}
	c.collectNotes()
	c.window.advance(now)
	// With the lanes closed, any rise in concurrency goes through enterRunGate and is seen.
	c.runs.closeLanes()
	c.window.notePeak(c.runs.active())
	c.quietUntil.Store(0)
}

// count adds events that the circuit has no interest in.
func (c *Command) count(event metrics.Count, n int64) {
	c.lockAt(c.registry.now())
	defer c.mu.Unlock()
	c.window.current().counts[event] += n
}

// collectNotes counts the calls that ended in lanes. A note from the run gate is a success
// with its time; one from the fallback gate is a short circuit whose fallback worked.
func (c *Command) collectNotes() {
	c.runs.collect(func(took uint32, times int64) {
		b := c.window.current()
		b.counts[metrics.Success] += times
		b.both.Record(int64(took), times)
		c.window.addHealth(times, 0)
	})
	c.fallbacks.collect(func(_ uint32, times int64) {
		b := c.window.current()
		b.counts[metrics.ShortCircuited] += times
		b.counts[metrics.FallbackSuccess] += times
	})
}

// enterRunGate takes a permit for a call that found no lane. Limits are read under the
// lock, so that no lane opens under one that has just been lowered.
func (c *Command) enterRunGate(hint *atomic.Pointer[lane], s *settings, now time.Duration) (*lane, bool) {
	c.lockAt(now)
	defer c.mu.Unlock()
	limit := int64(math.MaxInt64) // the pool has let it in
	if s.inline {
		limit = c.settings.Load().maxConcurrent
	}
	if c.window.current().counts[metrics.Success] >= busyBucket {
		c.runs.enableLanes()
	}
	l, inside := c.runs.enter(limit, hint)
	c.window.notePeak(inside)
	return l, inside > 0
}

func (c *Command) enterFallbackGate(hint *atomic.Pointer[lane], now time.Duration) (*lane, bool) {
	c.lockAt(now)
	defer c.mu.Unlock()
	if c.window.current().counts[metrics.ShortCircuited] >= busyBucket {
		c.fallbacks.enableLanes()
	}
	l, inside := c.fallbacks.enter(c.settings.Load().maxFallbacks, hint)
	return l, inside > 0
}

// quiet reports whether a call that ends at now may leave a note instead of taking the lock.
func (c *Command) quiet(now time.Duration) bool { return int64(now) < c.quietUntil.Load() }

func (c *Command) setQuietUntil(t time.Duration) {
	// Every call reads this, so a needless write would slow the other cores.
	if c.quietUntil.Load() != int64(t) {
		c.quietUntil.Store(int64(t))
	}
}
