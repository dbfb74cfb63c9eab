// Package clock gives the breaker a cheap monotonic clock and reusable timers.
//
// A call's timer is nearly always stopped before it fires, and making one is a third of what such a
// call costs. So [Clock.AfterFunc] works like time.AfterFunc, but reuses timers that have been
// stopped. Timers are never reused inside a testing/synctest bubble.
package clock

import (
	"sync"
	"time"
)

// Handler is what a timer calls when it fires, on a goroutine of its own.
type Handler interface{ Fire() }

// Timer is a timer that has one owner, from [Clock.AfterFunc] until [Timer.Stop].
type Timer struct {
	timer    *time.Timer
	handler  Handler
	reusable bool
}

var stoppedTimers sync.Pool

// Clock tells the time since about when it was made. Reading the monotonic clock alone costs half of what
// time.Now does.
type Clock struct {
	Epoch time.Time
	// isReal is false for a clock made in a testing/synctest bubble, where it is the year 2000.
	isReal bool
}

// New returns a clock that starts at the last whole second, so that its seconds are the calendar's.
func New() Clock {
	now := time.Now()
	return Clock{now.Add(-time.Duration(now.Nanosecond())), now.Year() > 2020}
}

// Now returns the time since the epoch.
func (c *Clock) Now() time.Duration { return time.Since(c.Epoch) }

// AfterFunc returns a timer that calls the handler once, after d. now is a recent result of
// [Clock.Now].
func (c *Clock) AfterFunc(now, d time.Duration, handler Handler) *Timer {
	// A timer must not move into or out of a synctest bubble. A real clock that is read inside one
	// gives a negative time, which is how that case is spotted.
	reusable := c.isReal && now >= 0
	if reusable {
		if t, ok := stoppedTimers.Get().(*Timer); ok {
			t.handler = handler
			t.timer.Reset(d)
			return t
		}
	}
	t := &Timer{handler: handler, reusable: reusable}
	t.timer = time.AfterFunc(d, func() { t.handler.Fire() })
	return t
}

// Stop stops a timer, which may be nil or have fired already. The timer must not be used afterwards.
func (t *Timer) Stop() {
	if t != nil && t.timer.Stop() && t.reusable {
		t.handler = nil
		stoppedTimers.Put(t)
	}
}
