package breaker

import (
	"context"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Future is a call that was started earlier. It is safe for concurrent use.
type Future[T any] struct {
	cancel context.CancelFunc
	// Whoever sets settled writes the result and then closes done.
	settled atomic.Bool
	done    chan struct{}
	value   T
	err     error
	crash   *crash
}

// Start is [DoWithFallback] without the waiting; the fallback may be nil. The call is admitted,
// queued or refused before Start returns, and its timeout runs from then.
//
// Even an [Inline] command runs on another goroutine here. A panic is logged, and raised
// again in those who wait.
func Start[T any](
	ctx context.Context,
	command *Command,
	fn func(context.Context) (T, error),
	fallback func(ctx context.Context, cause error) (T, error),
) *Future[T] {
	waiting, cancel := context.WithCancel(ctx)
	k := &call{command: command}
	if command.err == nil && !command.settings.Load().interruptOnCancel {
		k.uninterrupted = ctx
	}
	f := newFuture[T](cancel)
	f.launch(waiting, k, fn, fallback)
	return f
}

func newFuture[T any](cancel context.CancelFunc) *Future[T] {
	return &Future[T]{cancel: cancel, done: make(chan struct{})}
}

// launch admits a call, and leaves the rest of it to another goroutine.
func (f *Future[T]) launch(ctx context.Context, k *call, fn func(context.Context) (T, error), fallback func(context.Context, error) (T, error)) {
	if err := k.command.err; err != nil {
		f.abort(err)
		return
	}
	k.admit(ctx)
	go func() {
		var function sync.WaitGroup
		function.Add(1)
		defer func() {
			// Whether a function is interrupted at its timeout is for the command's settings to say.
			if k.abandoned {
				function.Wait()
			}
			f.cancel()
		}()
		f.settleWith(k.command, func() (T, error) {
			return complete(ctx, k, func(ctx context.Context) (T, error) {
				defer function.Done()
				return fn(ctx)
			}, fallback)
		})
	}()
}

func (f *Future[T]) settleWith(command *Command, produce func() (T, error)) {
	var value T
	var err error
	returned := false
	defer func() {
		var crashed *crash
		if !returned {
			crashed = &crash{recover(), debug.Stack()}
			crashed.report(command, "breaker: panic in a started call, raised again in those who wait for it")
		}
		f.settle(value, err, crashed)
	}()
	value, err = produce()
	returned = true
}

func (f *Future[T]) settle(value T, err error, crashed *crash) {
	if !f.settled.Swap(true) {
		f.value, f.err, f.crash = value, err, crashed
		close(f.done)
	}
}

// Done returns a channel that is closed when [Future.Wait] would not block.
func (f *Future[T]) Done() <-chan struct{} { return f.done }

// Wait returns the call's result, once there is one.
func (f *Future[T]) Wait() (T, error) {
	<-f.done
	if f.crash != nil {
		f.crash.raise()
	}
	return f.value, f.err
}

// Cancel gives up on a call that has not ended, so that Wait returns [context.Canceled].
// A queued call never runs. A running function's context ends only with [InterruptOnCancel].
func (f *Future[T]) Cancel() { f.abort(context.Canceled) }

func (f *Future[T]) abort(err error) {
	var none T
	f.settle(none, err, nil)
	f.cancel()
}
