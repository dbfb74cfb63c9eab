package breaker

import (
	"context"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/fusebox/fusebox/metrics"
)

// runIsolated runs the function on another goroutine and waits for it, the deadline or the
// caller's cancellation, whichever comes first.
func runIsolated[T any](ctx context.Context, k *call, fn func(context.Context) (T, error)) (value T, err error) {
	r := k.command.registry
	t := &task[T]{fn: fn}
	t.command, t.settings = k.command, k.settings
	t.context = deadlineContext{parent: k.functionContext(ctx), registry: r, deadline: k.deadline()}
	t.context.outlasting.Store(callerWaits)
	w := r.workers.start(t, k.began)

	finished := t.await(w, k.began, ctx.Done())
	k.end = r.now()
	if !finished {
		k.abandoned = true
		if made := t.context.outlasting.Swap(callerLeft); made != callerWaits {
			time.AfterFunc(k.deadline()-k.end, made.interrupt)
		}
		return value, nil
	}
	t.context.end(k.end)
	t.cleanUp(w)
	if t.crash != nil {
		k.finish(metrics.Failure, metrics.ErrorReturned)
		t.crash.report(k.command, "breaker: panic in a command, raised again in its caller")
		t.crash.raise()
	}
	return t.value, t.err
}

// task is one run of a function on a worker. It is the call's only allocation.
type task[T any] struct {
	handover
	fn    func(context.Context) (T, error)
	value T
	err   error
}

// handover is the part of a task that settles whether its caller takes the result.
type handover struct {
	context  deadlineContext
	command  *Command
	settings *settings
	crash    *crash
	// The first side to change state wins. If the function finishes first, the caller
	// cleans up; if the caller leaves first, the worker does.
	state atomic.Uint32
}

const (
	taskRunning = iota
	taskFinished
	taskAbandoned
)

func (t *task[T]) run(w *worker) {
	returned := false
	defer func() {
		if !returned {
			t.crash = &crash{value: recover(), stack: debug.Stack()}
		}
		t.finish(w)
	}()
	ctx := t.context.parent
	if t.settings.interrupts() {
		ctx = &t.context
	}
	t.value, t.err = t.fn(ctx)
	returned = true
}

func (h *handover) finish(w *worker) {
	if h.state.CompareAndSwap(taskRunning, taskFinished) {
		w.signal()
		return
	}
	if h.crash != nil {
		h.crash.report(h.command, "breaker: panic after the caller had left")
	}
	h.cleanUp(w)
}

func (h *handover) cleanUp(w *worker) {
	h.settings.pool.release()
	h.command.registry.workers.release(w, h.crash == nil || h.crash.value != nil)
}

// await reports whether the function finished. If not, the task is abandoned.
func (h *handover) await(w *worker, now time.Duration, cancelled <-chan struct{}) bool {
	deadline := h.context.deadline
	for now < deadline {
		if deadline != never {
			w.wakeBy(deadline, now)
		}
		if cancelled == nil {
			<-w.wake
		} else {
			select {
			case <-w.wake:
			case <-cancelled:
				return !h.abandon()
			}
		}
		if h.state.Load() == taskFinished {
			return true
		}
		now = h.command.registry.now()
	}
	return !h.abandon()
}

func (h *handover) abandon() bool { return h.state.CompareAndSwap(taskRunning, taskAbandoned) }
