package breaker

import (
	"context"

	"github.com/fusebox/fusebox/metrics"
)

// Do runs fn under the command's protection and returns what it returns. The context that
// fn gets ends at the timeout, or when fn returns.
//
// When the command ends the call itself, the error matches [ErrOpen], [ErrRejected] or
// [ErrTimeout]. When ctx is cancelled or passes its own deadline, the error matches
// ctx.Err(), and the call counts against nobody. A panic in fn counts as a failure and is
// raised again in the caller; if the caller has already left, it is logged.
func Do[T any](ctx context.Context, command *Command, fn func(context.Context) (T, error)) (T, error) {
	return DoWithFallback(ctx, command, fn, nil)
}

// DoWithFallback is [Do] with a second way to get the result. The fallback runs when fn
// fails or times out, or the call is refused, and is given the reason. It does not run
// after a [BadRequest], a cancellation or a panic.
//
// The fallback runs on the caller's goroutine with the caller's context, and has no
// timeout. If it fails too, the error matches both its error and the reason.
func DoWithFallback[T any](
	ctx context.Context,
	command *Command,
	fn func(context.Context) (T, error),
	fallback func(ctx context.Context, cause error) (T, error),
) (value T, err error) {
	if command.err != nil {
		return value, command.err
	}
	k := call{command: command, settings: command.settings.Load(), start: command.registry.now()}
	k.end = k.start
	var outcome metrics.Count
	switch {
	case ctx.Err() != nil:
		outcome, err = metrics.Cancelled, ctx.Err()
	case !k.passCircuit():
		outcome, err = metrics.ShortCircuited, (*openError)(command)
	case !k.takePermit():
		outcome, err = metrics.PoolRejected, (*rejectedError)(command)
		if k.settings.inline {
			outcome = metrics.SemaphoreRejected
		}
	default:
		if k.settings.inline {
			value, err = runInline(ctx, &k, fn)
		} else {
			value, err = runIsolated(ctx, &k, fn)
		}
		if err == nil && !k.abandoned && k.end < k.deadline() {
			k.succeed()
			return value, nil
		}
		if outcome, err = k.classify(ctx, err); outcome == metrics.Timeout {
			var zero T
			value = zero
		}
	}

	switch {
	case outcome == metrics.Cancelled:
		k.finish(outcome, nothingMore)
	case outcome == metrics.BadRequest:
		k.finish(outcome, metrics.ErrorReturned)
	case !k.settings.fallbackEnabled:
		k.finish(outcome, metrics.FallbackDisabled)
	case fallback == nil:
		k.finish(outcome, metrics.FallbackMissing)
	default:
		return runFallback(ctx, &k, outcome, err, fallback)
	}
	return value, err
}

func runInline[T any](ctx context.Context, k *call, fn func(context.Context) (T, error)) (value T, err error) {
	r := k.command.registry
	var limited *deadlineContext
	if k.settings.timeout != 0 {
		limited = &deadlineContext{parent: ctx, registry: r, deadline: k.deadline()}
		ctx = limited
	}
	returned := false
	// Nothing is recovered, so a panic goes on with its stack whole.
	defer func() {
		k.end = r.now()
		if limited != nil {
			limited.end(k.end)
		}
		if !returned {
			k.finish(metrics.Failure, metrics.ErrorReturned)
		}
	}()
	value, err = fn(ctx)
	returned = true
	return value, err
}
