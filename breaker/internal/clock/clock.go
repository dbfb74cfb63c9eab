// Package clock is time.AfterFunc for timers that are nearly always stopped, as a call's are.
// Making a timer is a third of what such a call costs, so stopped ones are used again.
package clock

import (
	"sync"
	"time"
)

// Handler is what an alarm rings, on a goroutine of its own.
type Handler interface{ Fire() }

// Timer is a timer that has one owner, from [Clock.Set] until [Alarm.Stop].
type Timer struct {
	timer    *time.Timer
	handler  Handler
	reusable bool
}

var stoppedTimers sync.Pool

// Clock tells the time since it was made. Reading the monotonic clock alone costs half of what
// time.Now does.
type Clock struct {
	Epoch time.Time
	// isReal is false for a clock made in a testing/synctest bubble, where it is the year 2000.
	isReal bool
}

// New returns a clock that starts now.
func New() Clock {
	now := time.Now()
	return Clock{now, now.Year() > 2020}
}

// Now returns the time since the epoch.
func (c *Clock) Now() time.Duration { return time.Since(c.Epoch) }

// AfterFunc returns an alarm that rings once, d after now.
func (c *Clock) AfterFunc(now, d time.Duration, handler Handler) *Timer {
	// A timer cannot pass into or out of a bubble. In one, a real clock is before its epoch.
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

// Stop gives up an alarm, which may be nil or have rung. It must not be used afterwards.
func (t *Timer) Stop() {
	if t != nil && t.timer.Stop() && t.reusable {
		t.handler = nil
		stoppedTimers.Put(t)
	}
}
