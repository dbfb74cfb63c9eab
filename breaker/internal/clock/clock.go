// Package clock is time.AfterFunc for timers that are nearly always stopped, as a call's are.
// Making a timer is a third of what such a call costs, so stopped ones are used again.
package clock

import (
	"sync"
	"time"
)

// Target is what an alarm rings, on a goroutine of its own.
type Target interface{ Ring() }

// Alarm is a timer that has one owner, from [Clock.Set] until [Alarm.Stop].
type Alarm struct {
	timer    *time.Timer
	target   Target
	reusable bool
}

var stopped sync.Pool

// Clock tells the time since it was made. Reading the monotonic clock alone costs half of what
// time.Now does.
type Clock struct {
	Epoch time.Time
	// real is false for a clock made in a testing/synctest bubble, where it is the year 2000.
	real bool
}

// NewClock returns a clock that starts now.
func NewClock() Clock {
	now := time.Now()
	return Clock{now, now.Year() > 2020}
}

// Now returns the time since the epoch.
func (c *Clock) Now() time.Duration { return time.Since(c.Epoch) }

// Set returns an alarm that rings once, d after now.
func (c *Clock) Set(now, d time.Duration, target Target) *Alarm {
	// A timer cannot pass into or out of a bubble. In one, a real clock is before its epoch.
	reusable := c.real && now >= 0
	if reusable {
		if a, ok := stopped.Get().(*Alarm); ok {
			a.target = target
			a.timer.Reset(d)
			return a
		}
	}
	a := &Alarm{target: target, reusable: reusable}
	a.timer = time.AfterFunc(d, func() { a.target.Ring() })
	return a
}

// Stop gives up an alarm, which may be nil or have rung. It must not be used afterwards.
func (a *Alarm) Stop() {
	if a != nil && a.timer.Stop() && a.reusable {
		a.target = nil
		stopped.Put(a)
	}
}
