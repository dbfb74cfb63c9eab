package breaker

import (
	"context"

	"github.com/fusebox/fusebox/metrics"
)

// Do runs fn under the command's protection and returns what it returns. The context that
// fn gets ends at the timeout, or when fn returns.
//
// When the command ends the call itself, the error matches [ErrOpen], [ErrRejected],
// [ErrRateLimited] or [ErrTimeout]. When ctx is cancelled or passes its own deadline, the
// error matches ctx.Err(), and the call counts against nobody. A panic in fn counts as a
// failure and is raised again in the caller; if the caller has already left, it is logged.
func Do[T any](ctx context.Context, command *Command, fn func(context.Context) (T, error)) (T, error) {
	return DoWithFallback(ctx, command, fn, nil)
}

// DoWithFallback is [Do] with a second way to get the result. The fallback runs when fn
// fails or times out, or the call is refused, and is given the reason. It does not run
// after a [BadRequest], a cancellation or a panic.
//
// The fallback runs on the caller's goroutine with the caller's context, and has no
// timeout. If it fails too, the error matches both its error and the reason. A nil
// fallback leaves the call to [SetGroupFallback].
func DoWithFallback[T any](
	ctx context.Context,
	command *Command,
	fn func(context.Context) (T, error),
	fallback func(ctx context.Context, cause error) (T, error),
) (value T, err error) {
	if command.err != nil {
		return value, command.err
	}
	k := call{command: command}
	k.admit(ctx)
	// An open circuit is when calls are most frequent, so it gets the shortest way.
	if k.refusal == metrics.ShortCircuited && fallback != nil && k.settings.fallbackEnabled {
		return runFallback(ctx, &k, metrics.ShortCircuited, (*openError)(command), fallback)
	}
	return complete(ctx, &k, fn, fallback)
}

// complete takes a call from its admission, or its refusal, to its result.
func complete[T any](
	ctx context.Context, k *call, fn func(context.Context) (T, error), fallback func(context.Context, error) (T, error),
) (value T, err error) {
	if k.ticket != nil {
		k.awaitTurn(ctx)
	}
	outcome := k.refusal
	if k.ran {
		if k.settings.inline {
			value, err = runInline(ctx, k, fn)
		} else {
			value, err = runIsolated(ctx, k, fn)
		}
		if err == nil && !k.abandoned && k.end < k.deadline() {
			k.succeed()
			return value, nil
		}
		if outcome, err = k.classify(ctx, err); outcome == metrics.Timeout {
			var zero T
			value = zero
		}
	} else {
		err = k.refusalError(ctx)
	}
	if fallback == nil {
		fallback = groupFallback[T](k)
	}
	if sequel := k.sequelOf(outcome, fallback != nil); sequel != stillToCome {
		k.finish(outcome, sequel)
		return value, err
	}
	return runFallback(ctx, k, outcome, err, fallback)
}

func runInline[T any](ctx context.Context, k *call, fn func(context.Context) (T, error)) (value T, err error) {
	r := k.command.registry
	ctx = k.functionContext(ctx)
	var limited *deadlineContext
	if k.settings.interrupts() {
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
