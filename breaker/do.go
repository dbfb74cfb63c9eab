package breaker

import (
	"context"

	"github.com/fusebox/fusebox/internal/setting"
	"github.com/fusebox/fusebox/metrics"
)

// Do runs fn under the command's protection and returns what it returns.
//
// When the command ends the call itself, the error matches [ErrOpen], [ErrRejected],
// [ErrRateLimited] or [ErrTimeout]. When ctx is cancelled or passes its own deadline, the
// error matches ctx.Err(); the call then counts as a timeout if fn had been running far longer
// than it usually takes, and otherwise against nobody. A panic in fn counts as a failure and is
// raised again in the caller; if the caller has already left, it is logged.
//
// The context that fn gets ends at the timeout, or when fn returns. If fn returns in time with
// something that is still open, such as *sql.Rows, *sql.Tx or *http.Response, the context
// instead lasts as long as ctx. Such a result is closed if it comes too late to be returned.
func Do[T any](ctx context.Context, command *Command, fn func(context.Context) (T, error)) (T, error) {
	return DoWithFallback(ctx, command, fn, nil)
}

// DoWithFallback is [Do] with a second way to get the result. The fallback runs when fn
// fails or times out, or the call is refused, and is given the reason. It does not run
// after a [BadRequest] or a panic, or once ctx has ended.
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
	var c call
	c.begin(ctx, command)
	// Calls come fastest when the circuit is open, since each returns at once, so that case skips
	// complete.
	a := &c.attempt
	if a.outcome == metrics.ShortCircuited && fallback != nil && a.settings.on(setting.FallbackEnabled) {
		command.record(a, fallbackPending)
		return runFallback(ctx, &c, a.openError(), fallback)
	}
	return complete(ctx, &c, fn, fallback)
}

// Run is [Do] for a function that returns only an error.
func Run(ctx context.Context, command *Command, fn func(context.Context) error) error {
	return RunWithFallback(ctx, command, fn, nil)
}

// RunWithFallback is [DoWithFallback] for a function that returns only an error.
func RunWithFallback(
	ctx context.Context, command *Command, fn func(context.Context) error, fallback func(ctx context.Context, cause error) error,
) error {
	var wrapped func(context.Context, error) (struct{}, error)
	if fallback != nil {
		wrapped = func(ctx context.Context, cause error) (struct{}, error) { return struct{}{}, fallback(ctx, cause) }
	}
	_, err := DoWithFallback(ctx, command, func(ctx context.Context) (struct{}, error) { return struct{}{}, fn(ctx) }, wrapped)
	return err
}
