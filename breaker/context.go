package breaker

import (
	"context"
	"sync/atomic"
	"time"
)

// callContext is the context that a function gets. It is context.WithDeadline with two
// differences: the deadline can be moved or lifted, and no timer or channel is made until somebody
// waits, since those cost several times what the rest of a call does. It is never reused, because
// functions keep contexts.
type callContext struct {
	parent   context.Context
	registry *Registry
	deadline time.Duration
	// moved, unless it is 0, replaces the deadline.
	moved atomic.Int64
	// canceller is nil until it is needed.
	canceller atomic.Pointer[canceller]
	// reported is what Deadline returned first.
	reported atomic.Pointer[time.Time]
	// outlasting counts the contexts from Outlast, in calls within this one, that are in use.
	outlasting atomic.Int32
	ofPermit   bool
	// neverExpires is for a permit whose timeout does not interrupt.
	neverExpires bool
}

// callContextKey finds the nearest call around a context.
type callContextKey struct{}

// due returns when the timeout passes.
func (c *callContext) due() time.Duration {
	if moved := c.moved.Load(); moved != 0 {
		return time.Duration(moved)
	}
	return c.deadline
}

// expiry returns when the context ends by itself.
func (c *callContext) expiry() time.Duration {
	if c.neverExpires {
		return never
	}
	return c.due()
}

func (c *callContext) Deadline() (time.Time, bool) {
	parents, parentHasOne := c.parent.Deadline()
	// A deadline that no longer holds must go: it would fail dials, and a child with a later one
	// would set no timer.
	if c.deadline == never || c.neverExpires || c.moved.Load() != 0 {
		return parents, parentHasOne
	}
	if c.reported.Load() == nil {
		// This counts from now, since the wall clock may have been set since the epoch.
		now := time.Now()
		c.reported.CompareAndSwap(nil, new(now.Add(c.deadline-now.Sub(c.registry.clock.Epoch))))
	}
	own := *c.reported.Load()
	if parentHasOne && parents.Before(own) {
		return parents, true
	}
	return own, true
}

func (c *callContext) Done() <-chan struct{} { return c.ensureCanceller().standard.Done() }

func (c *callContext) Err() error {
	n := c.canceller.Load()
	if n != nil && n.standard.Err() != nil {
		return n.standard.Err()
	}
	if c.parent.Err() == nil && c.registry.now() < c.expiry() {
		return nil
	}
	// The answer is stored, so that it never changes.
	n = c.ensureCanceller()
	c.check(n)
	return n.standard.Err()
}

// Value goes through the standard context because that is how package context finds a parent
// to attach a child to. Otherwise each child would cost a goroutine.
func (c *callContext) Value(key any) any {
	if key == (callContextKey{}) && !c.ofPermit {
		return c
	}
	if n := c.canceller.Load(); n != nil {
		if value := n.standard.Value(key); value != nil || !n.shared {
			return value
		}
	}
	return c.parent.Value(key)
}

// String keeps fmt from printing the fields, which would race with their owners.
func (c *callContext) String() string { return "breaker.WithDeadline" }

func (c *callContext) ensureCanceller() *canceller {
	if n := c.canceller.Load(); n != nil {
		return n
	}
	n := newCanceller(c.parent)
	if !c.canceller.CompareAndSwap(nil, n) {
		return c.canceller.Load()
	}
	n.followParent()
	c.check(n)
	return n
}

// check ends the context if it is time, and otherwise makes sure of being called again then.
func (c *callContext) check(n *canceller) {
	n.mu.Lock()
	defer n.mu.Unlock()
	expiry, now := c.expiry(), c.registry.now()
	switch {
	case n.err != nil:
	case now >= expiry:
		n.cancelLocked(context.DeadlineExceeded, byExpiry)
	case c.parent.Err() != nil:
		n.cancelLocked(c.parent.Err(), byCaller)
	case expiry != never:
		n.stopAlarm()
		n.alarm = c.registry.clock.Set(now, expiry-now, (*contextAlarm)(c))
	}
}

// contextAlarm keeps Ring out of the methods that a function can find on its context.
type contextAlarm callContext

func (a *contextAlarm) Ring() { (*callContext)(a).check(a.canceller.Load()) }

// moveDeadline puts off the deadline, and reports whether it had yet to pass at now.
func (c *callContext) moveDeadline(to, now time.Duration) bool {
	for {
		moved := c.moved.Load()
		due := c.deadline
		if moved != 0 {
			due = time.Duration(moved)
		}
		if now >= due {
			return false
		}
		if c.moved.CompareAndSwap(moved, int64(max(due, to))) {
			break
		}
	}
	n := c.canceller.Load()
	if n == nil {
		return true
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.reason == byExpiry {
		c.moved.Store(0) // The timer came first.
		return false
	}
	if to == never {
		n.stopAlarm()
	}
	return true
}

// keep lets the context last as long as its parent, and reports whether it had yet to expire.
func (c *callContext) keep(now time.Duration) bool {
	if !c.moveDeadline(never, now) {
		return false
	}
	if c.parent.Done() != nil {
		c.unlinkWhenUnused(c.ensureCanceller())
	}
	return true
}

// end ends the context of a function that has returned.
func (c *callContext) end(now time.Duration) {
	ended := endedByReturn
	if now >= c.expiry() {
		ended = endedByExpiry
	}
	if c.canceller.Load() != nil || !c.canceller.CompareAndSwap(nil, ended) {
		c.canceller.Load().cancel(ended.err, ended.reason)
	}
}

// interrupt ends the context of a function that is no longer wanted.
func (c *callContext) interrupt(err error) { c.ensureCanceller().cancel(err, byCaller) }

func (c *callContext) isOutlasted() bool { return c.outlasting.Load() > 0 }
