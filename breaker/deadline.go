package breaker

import (
	"context"
	"sync/atomic"
	"time"
)

// deadlineContext is context.WithDeadline, put off until somebody needs it. Its timer costs
// several times what the rest of a call does, and many functions never wait on Done.
// It is never reused, because functions keep contexts.
type deadlineContext struct {
	parent   context.Context
	registry *Registry
	deadline time.Duration
	// real is nil until it is needed, or callEnded if the call ended before that.
	real atomic.Pointer[realContext]
	// outlasting lists the contexts that Outlast has made.
	outlasting atomic.Pointer[outlasting]
}

type realContext struct {
	context.Context
	cancel context.CancelFunc
}

var callEnded = new(realContext)

// Deadline counts from now, since the wall clock may have been set since the epoch.
func (c *deadlineContext) Deadline() (time.Time, bool) {
	now := time.Now()
	own := now.Add(c.deadline - now.Sub(c.registry.epoch))
	if parents, ok := c.parent.Deadline(); ok && parents.Before(own) {
		return parents, true
	}
	return own, true
}

func (c *deadlineContext) Done() <-chan struct{} { return c.realize().Done() }

func (c *deadlineContext) Err() error {
	if c.real.Load() == nil && c.parent.Err() == nil && c.registry.now() < c.deadline {
		return nil
	}
	return c.realize().Err()
}

// Value goes through the real context because that is how package context finds a parent
// to attach a child to. Otherwise each child would cost a goroutine.
func (c *deadlineContext) Value(key any) any {
	if made := c.real.Load(); made != nil && made != callEnded {
		return made.Value(key)
	}
	return c.parent.Value(key)
}

// String keeps fmt from printing the fields, which would race with their owners.
func (c *deadlineContext) String() string { return "breaker.WithDeadline" }

func (c *deadlineContext) realize() *realContext {
	for {
		old := c.real.Load()
		if old != nil && old != callEnded {
			return old
		}
		made := new(realContext)
		made.Context, made.cancel = context.WithDeadline(c.parent, c.registry.epoch.Add(c.deadline))
		if old == callEnded {
			made.cancel()
		}
		if c.real.CompareAndSwap(old, made) {
			return made
		}
		made.cancel()
	}
}

// end cancels the context of a function that has returned. Past the deadline it leaves the
// context to expire, so that Err gives the true reason.
func (c *deadlineContext) end(now time.Duration) {
	c.outlasting.Load().stopTimers()
	if now < c.deadline && !c.real.CompareAndSwap(nil, callEnded) {
		c.real.Load().cancel()
	}
}
