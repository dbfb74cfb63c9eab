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
	alarm  *clock.Alarm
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
	n := &canceller{parent: parent}
	standard, cancel := context.WithCancel(n) //nolint:gosec // cancelStandard does what cancel would, with any error.
	_ = cancel
	n.standard = standard
	return n
}

// neverDone only has to be other than nil, or package context would not call AfterFunc.
var neverDone = make(chan struct{})

func (n *canceller) Deadline() (time.Time, bool) { return time.Time{}, false }
func (n *canceller) Done() <-chan struct{}       { return neverDone }
func (n *canceller) Value(key any) any           { return n.parent.Value(key) }

// Err is called only by cancelStandard, and so under the lock.
func (n *canceller) Err() error { return n.err }

func (n *canceller) AfterFunc(f func()) (stop func() bool) {
	n.cancelStandard = f
	return func() bool { return false }
}

func (n *canceller) cancel(err error, reason cancelReason) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cancelLocked(err, reason)
}

func (n *canceller) cancelLocked(err error, reason cancelReason) {
	if n.err != nil {
		return
	}
	n.err, n.reason = err, reason
	n.stopAlarm()
	if n.link != nil {
		n.link.stop()
	}
	n.cancelStandard()
}

func (n *canceller) stopAlarm() {
	n.alarm.Stop()
	n.alarm = nil
}

func (n *canceller) endedBy(reason cancelReason) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.reason == reason
}
