package breaker

import (
	"context"
	"sync"
	"time"

	"github.com/fusebox/fusebox/breaker/internal/clock"
)

// canceller is the part of a callContext that is made only when somebody waits on it. It holds a
// standard context, and can end that context with any error at any time.
//
// Package context has no function for that. However, a parent with an AfterFunc method decides when
// its child ends, and the child takes the parent's error. So the canceller acts as the parent of the
// standard context.
//
// A canceller must not refer to its callContext, except through a running timer, or the context
// could never be collected: see [parentLink].
type canceller struct {
	standard context.Context
	parent   context.Context
	// cancelStandard is what package context gave to AfterFunc.
	cancelStandard func()
	// shared is set on endedByReturn and endedByExpiry, which many contexts use at once.
	shared bool

	// mu protects the fields below.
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

// A context that ends before anybody has waited on it uses one of these, which saves an allocation.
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

// neverDone is never closed. It only has to be other than nil, or package context would not call
// AfterFunc.
var neverDone = make(chan struct{})

func (c *canceller) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *canceller) Done() <-chan struct{}       { return neverDone }
func (c *canceller) Value(key any) any           { return c.parent.Value(key) }

// Err takes no lock, because only cancelStandard calls it, and that runs with c.mu held.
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
