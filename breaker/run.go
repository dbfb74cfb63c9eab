package breaker

import (
	"context"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/breaker/internal/clock"
	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// run runs the function of an attempt that has been admitted, and stops the attempt.
func run[T any](ctx context.Context, k *call, fn func(context.Context) (T, error)) (value T, err error) {
	a := &k.attempt
	if a.settings.pool == nil || (k.heedsContext && a.settings.on(setting.InterruptOnTimeout)) {
		value, err = runInline(ctx, k, fn)
	} else {
		value, err = runIsolated(ctx, k, fn)
	}
	if err == nil {
		err = hiddenError(value)
	}
	if a.context != nil && !a.abandoned {
		switch {
		case a.late:
			a.context.end(a.end)
		case k.permit != nil && (err == nil || holdsResource(value)):
			a.late = !a.context.moveDeadline(never, a.end)
		case a.context.isOutlasted() || holdsResource(value):
			a.late = !a.context.keep(a.end)
		default:
			a.context.end(a.end)
		}
	}
	if a.late {
		var none T
		discard(a.command, value)
		return none, err
	}
	return value, err
}

// functionContext returns the context for the function.
func (k *call) functionContext(ctx context.Context) context.Context {
	a := &k.attempt
	if k.functionParent != nil {
		ctx = k.functionParent
	}
	switch {
	case k.permit != nil:
		k.permit.attach(ctx)
	case a.settings.interrupts():
		a.context = &callContext{parent: ctx, registry: a.command.registry, deadline: a.deadline()}
	default:
		return ctx
	}
	return a.context
}

// crashed records an attempt whose function panicked or ended its goroutine.
func (k *call) crashed() {
	a := &k.attempt
	if a.context != nil {
		a.context.end(a.end)
	}
	a.outcome, a.verdict = metrics.Failure, failed
	k.record(metrics.ErrorReturned)
}

func runInline[T any](ctx context.Context, k *call, fn func(context.Context) (T, error)) (value T, err error) {
	ctx = k.functionContext(ctx)
	returned := false
	// Nothing is recovered, so a panic goes on with its stack whole.
	defer func() {
		k.attempt.stop(k.attempt.command.registry.now())
		k.attempt.leavePool()
		if !returned {
			k.crashed()
		}
	}()
	value, err = fn(ctx)
	returned = true
	return value, err
}

// runIsolated runs the function on a new goroutine and waits for it, the timeout or the caller's
// leaving, whichever comes first. A goroutine is never reused, since a function can leave it
// locked to a thread or labelled for a profile.
func runIsolated[T any](ctx context.Context, k *call, fn func(context.Context) (T, error)) (value T, err error) {
	a := &k.attempt
	t := &task[T]{fn: fn}
	t.command, t.pool, t.wake = a.command, a.settings.pool, make(chan struct{}, 1)
	t.functionContext = k.functionContext(ctx)
	t.ownContext = a.context
	go t.run()

	if !t.await(ctx, a) {
		a.abandoned = true
		a.stop(a.command.registry.now())
		return value, nil
	}
	a.stop(t.end)
	if t.crash != nil {
		k.crashed()
		t.crash.report(a.command, "breaker: panic in a command, raised again in its caller")
		t.crash.raise()
	}
	return t.value, t.err
}

// task is one run of a function on a goroutine of its own.
type task[T any] struct {
	handover
	fn    func(context.Context) (T, error)
	value T
	err   error
}

// handover is the part of a task that settles whether its caller takes the result.
type handover struct {
	command         *Command
	pool            *pool
	functionContext context.Context
	ownContext      *callContext
	end             time.Duration
	crash           *crash
	wake            chan struct{}
	// claimed is set by whichever comes first, the function's return or the caller's leaving.
	// The other side cleans up.
	claimed atomic.Bool
}

func (t *task[T]) run() {
	returned := false
	defer func() {
		if !returned {
			t.crash = &crash{value: recover(), stack: debug.Stack()}
		}
		if !t.finish() {
			discard(t.command, t.value)
		}
	}()
	t.value, t.err = t.fn(t.functionContext)
	returned = true
}

// finish reports whether the caller is still there to take the result.
func (h *handover) finish() bool {
	h.end = h.command.registry.now()
	h.pool.release()
	if !h.claimed.Swap(true) {
		h.Ring()
		return true
	}
	if h.crash != nil {
		h.crash.report(h.command, "breaker: panic after the caller had left")
	}
	if h.ownContext != nil {
		h.ownContext.end(h.end)
	}
	return false
}

// Ring wakes the caller, to look at the task and the clock.
func (h *handover) Ring() {
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

// await reports whether the function finished. If not, the task is abandoned.
func (h *handover) await(ctx context.Context, a *attempt) bool {
	for now := a.began; now < a.due(); now = h.command.registry.now() {
		var timeout *clock.Alarm
		if due := a.due(); due != never {
			timeout = h.command.registry.clock.Set(now, due-now, h)
		}
		stillWanted := h.sleep(ctx.Done())
		timeout.Stop()
		if !stillWanted || h.claimed.Load() {
			break
		}
	}
	return h.claimed.Swap(true)
}

func (h *handover) sleep(callerLeft <-chan struct{}) bool {
	if callerLeft == nil {
		<-h.wake
		return true
	}
	select {
	case <-h.wake:
		return true
	case <-callerLeft:
		return false
	}
}
