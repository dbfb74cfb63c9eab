package breaker

import (
	"context"
	"time"
)

// Outlast is for a result that goes on using its context, such as an HTTP response's body or
// sql.Rows. Given the very context that a command passed to its function, it returns one that is
// interrupted at the timeout too, but does not end when the function returns in time. Call cancel
// once the result has been used.
func Outlast(ctx context.Context) (outlasts context.Context, cancel context.CancelCauseFunc) {
	own, ok := ctx.(*deadlineContext)
	if !ok {
		return context.WithCancelCause(ctx)
	}
	o := new(outlasting)
	outlasts, o.cancel = context.WithCancelCause(own.parent)
	for {
		o.next = own.outlasting.Load()
		// A caller on another goroutine wakes at the deadline anyway, which saves a timer.
		if o.watched = o.next != nil && o.next.watched; !o.watched && o.timer == nil {
			o.timer = time.AfterFunc(own.deadline-own.registry.now(), func() { o.cancel(context.DeadlineExceeded) })
		}
		if own.outlasting.CompareAndSwap(o.next, o) {
			return outlasts, o.cancel
		}
	}
}

// outlasting is an item of a list that only grows at its head.
type outlasting struct {
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	watched bool
	next    *outlasting
}

// These stand at the end of a list, to say whether a caller will interrupt what is added to it.
var callerWaits, callerLeft = &outlasting{watched: true}, &outlasting{}

func (o *outlasting) interrupt() {
	for ; o != nil && o.cancel != nil; o = o.next {
		o.cancel(context.DeadlineExceeded)
	}
}

func (o *outlasting) stopTimers() {
	for ; o != nil; o = o.next {
		if o.timer != nil {
			o.timer.Stop()
		}
	}
}
