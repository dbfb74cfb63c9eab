package breaker

import (
	"context"
	"errors"
	"sync"
)

// Outlast is for work that goes on after a command's function has returned, in a way that [Do]
// cannot see from the result's type, such as a goroutine that feeds a channel. Call cancel once the
// work is done.
//
// Given the function's context, or one made from it, Outlast returns a context with the same values.
// The new context ends when the call times out, when ctx passes a deadline while the function is
// running, or when the caller's context ends. It does not end when the function returns in time.
func Outlast(ctx context.Context) (outlasts context.Context, cancel context.CancelCauseFunc) {
	own := enclosingCall(ctx)
	if own == nil {
		return context.WithCancelCause(ctx)
	}
	base, cancelBase := context.WithCancelCause(own.parent)
	stopOwn := context.AfterFunc(own, func() {
		if !own.canceller.Load().endedBy(byReturn) {
			cancelBase(context.Cause(own))
		}
	})
	// Only a deadline of ctx is passed on. A cancellation is not, since functions usually defer a
	// cancel, which would end the work as soon as they return.
	stopWrapper := context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			cancelBase(context.Cause(ctx))
		}
	})
	// The caller's context may be that of another call, which must then stay alive too.
	countInOuterCalls(own, 1)
	release := sync.OnceFunc(func() {
		stopOwn()
		stopWrapper()
		countInOuterCalls(own, -1)
	})
	return &outlastContext{base, context.WithoutCancel(ctx)}, func(cause error) {
		cancelBase(cause)
		release()
	}
}

// enclosingCall returns the context of the call whose end would end ctx, if there is one.
func enclosingCall(ctx context.Context) *callContext {
	if ctx.Done() == nil {
		return nil
	}
	own, _ := ctx.Value(callContextKey{}).(*callContext)
	return own
}

func countInOuterCalls(own *callContext, change int32) {
	outer := enclosingCall(own.parent)
	for outer != nil {
		outer.outlasting.Add(change)
		outer = enclosingCall(outer.parent)
	}
}

// outlastContext takes its deadline and cancellation from one context and its values from another.
type outlastContext struct {
	context.Context
	values context.Context
}

func (c *outlastContext) Value(key any) any {
	if key != (callContextKey{}) {
		value := c.values.Value(key)
		if value != nil {
			return value
		}
	}
	return c.Context.Value(key)
}
