package breaker

import (
	"context"
	"sync"
	"time"

	"github.com/fusebox/fusebox/breaker/internal/clock"
)

// canceller is the part of a callContext that is made on demand: a standard context, and the means
// to end it with any error at any time. Package context has no such function, but it lets a parent
// with an AfterFunc method decide when its child ends, and gives the child the parent's error. So
// the canceller is that parent.
//
// It must not refer to its callContext, other than by an alarm that is set: see [parentLink].
type canceller struct {
	standard context.Context
	parent   context.Context
	// cancelStandard is what package context gave to AfterFunc.
	cancelStandard func()
	// shared is set on the cancellers that stand for many contexts.
	shared bool

	mu     sync.Mutex
	reason cancelReason
	err    error
	timer  *clock.Timer
	link   *parentLink
}

type cancelReason uint8

const (
	byReturn cancelReason = iota + 1
	byExpiry
	byCaller
)

// These serve the contexts that ended before anybody waited on them.
var (
	endedByReturn = endedCanceller(byReturn, context.WithCancel)
	endedByExpiry = endedCanceller(byExpiry, func(parent context.Context) (context.Context, context.CancelFunc) {
		return context.WithTimeout(parent, 0)
	})
)

func endedCanceller(reason cancelReason, derive func(context.Context) (context.Context, context.CancelFunc)) *canceller {
	standard, cancel := derive(context.Background())
	cancel()
	return &canceller{standard: standard, shared: true, reason: reason, err: standard.Err()}
}

func newCanceller(parent context.Context) *canceller {
	c := &canceller{parent: parent}
	standard, cancel := context.WithCancel(c) //nolint:gosec // cancelStandard does what cancel would, with any error.
	_ = cancel
	c.standard = standard
	return c
}

// neverDone only has to be other than nil, or package context would not call AfterFunc.
var neverDone = make(chan struct{})

func (c *canceller) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *canceller) Done() <-chan struct{}       { return neverDone }
func (c *canceller) Value(key any) any           { return c.parent.Value(key) }

// Err is called only by cancelStandard, and so under the lock.
func (c *canceller) Err() error { return c.err }

func (c *canceller) AfterFunc(f func()) (stop func() bool) {
	c.cancelStandard = f
	return func() bool { return false }
}

func (c *canceller) cancel(err error, reason cancelReason) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancelLocked(err, reason)
}

func (c *canceller) cancelLocked(err error, reason cancelReason) {
	if c.err != nil {
		return
	}
	c.err, c.reason = err, reason
	c.stopTimer()
	if c.link != nil {
		c.link.stop()
	}
	c.cancelStandard()
}

func (c *canceller) stopTimer() {
	c.timer.Stop()
	c.timer = nil
}

func (c *canceller) endedBy(reason cancelReason) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reason == reason
}
